"""Reading one HuGaDB text file (Chereshnev and Kertész-Farkas, 2017)."""

import re
from typing import Any

import numpy as np
from jaxtyping import Int

from mocode_jax.errors import MocodeError

STEM = r"HuGaDB_v(?P<version>[12])_\w+_(?P<subject>\d{1,4})_\d+"
RATE = 60.0
CHANNELS = tuple(
    f"{sensor}_{place}_{axis}"
    for place in ("rf", "rs", "rt", "lf", "ls", "lt")
    for sensor in ("acc", "gyro")
    for axis in "xyz"
)
CLASSES = (
    "walking",
    "running",
    "going up",
    "going down",
    "sitting",
    "sitting down",
    "standing up",
    "standing",
    "bicycling",
    "up by elevator",
    "down by elevator",
    "sitting in car",
)
"""Activities 1 to 12."""

_SEPARATORS = str.maketrans("\t,;|\"'", "      ")
_WHOLE = re.compile(r"[+-]?[0-9]{1,18}(\.0*)?")
_FIX = "Restore the file from the download."


def read_hugadb(content: bytes) -> tuple[Int[np.ndarray, "time 36"], Int[np.ndarray, " time"]]:
    """The inertial channels, clipped to the sensors' 16 bits, and each frame's index into `CLASSES`."""
    text = content.decode("utf-8-sig", errors="replace")
    lines = enumerate(text.translate(_SEPARATORS).splitlines(), start=1)
    rows = ((number, line) for number, line in lines if line.strip())
    header = next((names for _, line in rows if CHANNELS[0] in (names := line.lower().split())), None)
    if header is None:
        raise MocodeError(f"no line of UTF-8 text names the columns ({CHANNELS[0]}, ...). {_FIX}")
    if unclear := [name for name in (*CHANNELS, "act") if header.count(name) != 1]:
        raise MocodeError(f"the header must name {', '.join(unclear)} exactly once. {_FIX}")
    body = list(rows)
    if not body:
        raise MocodeError(f"there are no frames below the header. {_FIX}")

    table = _table(body, header)
    activity = table[:, header.index("act")]
    if (unknown := np.flatnonzero((activity < 1) | (activity > len(CLASSES)))).size:
        raise MocodeError(f"line {body[unknown[0]][0]} has activity {activity[unknown[0]]:g}, not 1 to 12. {_FIX}")
    if text[-1] == "1" and activity[-2:].tolist() in ([10, 1], [11, 1], [12, 1]):
        raise MocodeError(f"it is cut off in the last value of line {body[-1][0]}. {_FIX}")
    values = table[:, [header.index(name) for name in CHANNELS]]
    return values.clip(-(2**15), 2**15 - 1).astype(np.int16), activity.astype(np.int8) - 1


def _table(body: list[tuple[int, str]], header: list[str]) -> np.ndarray:
    """The rows as numbers. A column that the user added may hold anything, and reads as zeros."""
    columns, ours = len(header), {*CHANNELS, "emg_r", "emg_l", "act"}
    added: dict[int | str, Any] = {i: lambda _: 0 for i, name in enumerate(header) if name not in ours}
    try:
        table = np.loadtxt([line for _, line in body], ndmin=2, comments=None, converters=added)
        if table.shape[1] == columns and np.isfinite(table).all() and (table == table.round()).all():
            return table
    except ValueError:
        pass
    for number, line in body:
        if len(fields := line.split()) != columns:
            problem = "the file is cut off" if number == body[-1][0] and len(fields) < columns else "a row is damaged"
            raise MocodeError(f"{problem}: line {number} has {len(fields)} values for {columns} columns. {_FIX}")
        if wrong := [field for i, field in enumerate(fields) if i not in added and not _WHOLE.fullmatch(field)]:
            raise MocodeError(f"line {number} has {wrong[0][:20]!r} where a whole number belongs. {_FIX}")
    raise MocodeError(f"the rows are not a table of whole numbers. {_FIX}")
