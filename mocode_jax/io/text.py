"""CSV and other text files: plain tables, DeepLabCut's, and single files of HuGaDB and JIGSAWS."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mocode_jax.errors import MocodeError
from mocode_jax.io import hugadb, jigsaws
from mocode_jax.io.columns import TIME, named_role, role_key, table_from_frame
from mocode_jax.io.delimited import read_delimited
from mocode_jax.io.hints import Hints
from mocode_jax.io.keypoints import deeplabcut_tables
from mocode_jax.io.table import Table, channel_key

_UNITS = re.compile(
    r"|[(\[].*|([cmuµnk]?(s|m|t|v|n|nm|g|hz|pa)|deg|rad|bpm|a\.?u\.?|%|-|°c?|(milli)?(sec|second|met[er]{2}|volt)s?"
    r"|(degree|radian|newton|pixel|count)s?)(/s.{0,3})?",
    re.IGNORECASE,
)
_DEEPLABCUT = ("scorer", "individuals", "bodyparts", "coords")


def read_text(path: Path, hints: Hints) -> list[Table]:
    if name := re.fullmatch(hugadb.STEM, path.stem, re.IGNORECASE):
        values, activities = hugadb.read_hugadb(path.read_bytes())
        labels, subject = np.array(hugadb.CLASSES, object)[activities], {"subject": str(int(name["subject"]))}
        return [Table(path.stem, values.astype(np.float32), hugadb.CHANNELS, None, hugadb.RATE, labels, subject)]
    if path.suffix.lower() == ".txt" and (trial := jigsaws.TRIAL.fullmatch(path.stem)):
        values, subject = jigsaws.read_kinematics(path.read_bytes()), {"subject": trial["subject"].upper()}
        return [Table(path.stem, values, jigsaws.CHANNELS, None, jigsaws.RATE, None, subject)]

    def precise(above: list[list[str]], width: int) -> list[int]:
        header, given = _header(above, width), [int(hints.time_column) - 1] if hints.time_column.isdecimal() else []
        return [i for i, name in enumerate(header) if named_role(name, hints)] if header else [0, *given]

    above, frame, empty_rows = read_delimited(path, precise)
    width = frame.shape[1]
    levels = {row[0].lower(): [*row, *[""] * width][1:width] for row in above if row[0].lower() in _DEEPLABCUT}
    if {"bodyparts", "coords"} <= set(levels):
        animals = levels.get("individuals", [""] * (width - 1))
        columns = list(zip(animals, levels["bodyparts"], levels["coords"], strict=True))
        numeric = [i for i in range(width - 1) if frame[i + 1].dtype.kind == "f"]
        return deeplabcut_tables(
            path.stem, [columns[i] for i in numeric], frame.iloc[:, 1:].iloc[:, numeric].to_numpy()
        )

    notes: tuple[str, ...] = ()
    if header := _header(above, width):
        frame.columns = header
    else:
        frame = frame.loc[:, frame.notna().any() | (frame.columns < width - 1)]  # a separator may end each line
        frame.columns, notes = _placeholder_names(frame, hints)
    named = any(name and not name.isdigit() for name in header or ())
    table = table_from_frame(frame, path.stem, hints, named=named)
    table = replace(table, notes=(*table.notes, *notes))
    if not empty_rows:
        return [table]
    # A spreadsheet has an empty row or two for the eye. pandas writes a gap so, which without times must be kept.
    if table.times is None and np.any(np.subtract(empty_rows[2:], empty_rows[:-2]) == 2):
        table = table_from_frame(frame.reindex(frame.index.union(empty_rows)), path.stem, hints, named=named)
        return [replace(table, notes=(*table.notes, "rows of empty cells count as missing frames"))]
    return [replace(table, notes=(*table.notes, "rows of empty cells were left out; NaN marks a missing frame"))]


def _header(above: list[list[str]], width: int) -> list[str] | None:
    """The last line that gives each column a name of its own. R leaves out the first, that of the row names."""
    if any(row[0].lower() in _DEEPLABCUT for row in above):
        return None
    lines = [row[:width] if len(row) >= width else ["", *row] for row in above if len(row) >= width - (width > 2)]
    lines = [row for row in lines if sum(map(bool, row)) + (not row[0]) > width / 2]
    units = [""] * width
    if len(lines) > 1 and np.mean([bool(_UNITS.fullmatch(cell)) for cell in lines[-1]]) > 0.6:
        units = lines.pop()
    for row in reversed(lines):
        if len({channel_key(cell) for cell in row if cell}) == sum(map(bool, row)):
            timed = (unit and TIME.fullmatch(role_key(name)) for name, unit in zip(row, units, strict=True))
            return [f"{name} ({unit})" if own else name for name, unit, own in zip(row, units, timed, strict=True)]
    if not lines:
        return None
    twice = next(cell for cell in lines[-1] if cell and [*map(channel_key, lines[-1])].count(channel_key(cell)) > 1)
    raise MocodeError(f"two columns are called {twice}. Give each column a name of its own, in one line.")


def _placeholder_names(frame: pd.DataFrame, hints: Hints) -> tuple[list[str], tuple[str, ...]]:
    """For columns without a header; and a note for the user. A first column that rises may be a marker."""
    numeric = [dtype.kind in "iuf" for dtype in frame.dtypes]
    names, first = [f"channel_{i}" if i or numeric[0] else "" for i in frame.columns], frame[0].to_numpy()
    if not numeric[0] and 0 < (wrong := pd.to_numeric(frame[0].dropna(), errors="coerce").isna()).mean() < 0.5:
        line = wrong.idxmax()
        raise MocodeError(f"line {line} has {frame[0][line][:20]!r} where a number belongs. Mend it, or write NaN.")
    if hints.time_column.isdecimal() and 0 < int(hints.time_column) <= len(names) and sum(numeric) != hints.width:
        names[int(hints.time_column) - 1] = "time"
    elif len(names) > 1 and numeric[0] and len(first) > 20 and _steady(np.diff(first)):
        if not (sum(numeric) == hints.width + 1 if hints.width else _is_clock(first, hints.rate)):
            return names, (
                "its first column rises steadily and is a channel. If it is the time, add data.time_column=1",
            )
        names[0] = "time"
    return names, ()


def _steady(steps: np.ndarray) -> bool:
    return bool((steps >= 0).all() and np.mean(np.abs(steps - np.median(steps)) < 0.25 * np.median(steps)) > 0.8)


def _is_clock(column: np.ndarray, rate: float | None) -> bool:
    """Whether it is each row's number, or its time at the given rate; without one, from 0 at a whole rate."""
    rows, step = np.arange(len(column)), (column[-1] - column[0]) / (len(column) - 1)
    if np.abs(column - column[0] - step * rows).max() > step / 4:
        return False
    if step == 1 and column[0] in (0, 1):
        return True
    if rate:
        return bool(np.isclose(step * rate, [1, 1e3, 1e6, 1e9], rtol=0.002).any())
    return bool(column[0] == 0 and step <= 0.5 and np.isclose(1 / step, round(1 / step), rtol=0, atol=0.05))
