"""Arrays, in memory or in NumPy's files."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from mocode_jax.errors import MocodeError
from mocode_jax.io.columns import LABEL, SUBJECT, as_text, named_role, role_key, table_from_frame
from mocode_jax.io.hints import Hints
from mocode_jax.io.table import Table, listed

RATE_KEYS, NAME_KEYS = ("rate", "fps", "fs", "hz", "sample_rate", "sampling_rate"), ("channels", "columns", "names")


def array_table(
    name: str, array: ArrayLike, channels: Sequence[str] | None = None, hints: Hints | None = None
) -> Table:
    """`[time]`, `[time, channels]` or `[time, points, axes]`."""
    array = np.ma.filled(array, np.nan) if np.ma.isMaskedArray(array) else np.asarray(array)
    if array.dtype.kind not in "iufb" or not array.ndim or not array.size:
        raise MocodeError(
            f"expected numbers as [time, channels] with at least one frame, got {array.dtype} {list(array.shape)}."
        )
    if (
        channels is not None
        and array.shape[1:] == (len(channels),)
        and any(named_role(str(x), hints or Hints()) for x in channels)
    ):
        return table_from_frame(pd.DataFrame(array, columns=list(channels)), name, hints or Hints())
    axes = array.shape[-1] if array.ndim > 2 and array.shape[-1] in (2, 3) else 0
    values = array.reshape(len(array), -1).astype(np.float32, copy=False)
    return Table(name, values, None if channels is None else tuple(map(str, channels)), axes=axes)


def roughness(array: np.ndarray) -> float:
    """The usual step along the first axis, over that along the second. Time has the smaller steps."""
    part = np.ma.masked_invalid(array[:256, :256].astype(float)) if array.dtype.kind in "iufb" else None
    if part is None or min(part.shape[:2]) < 2:
        return 1.0
    first, second = (np.ma.filled(np.ma.median(np.abs(np.diff(part, axis=axis))), 0) + 1e-30 for axis in (0, 1))
    return float(first / second)


def load_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        loaded = np.load(path, allow_pickle=False)
        return {"": loaded} if isinstance(loaded, np.ndarray) else {key: loaded[key] for key in loaded}
    except ValueError as error:
        if "pickle" not in str(error):
            raise
        raise MocodeError(
            "it is not a plain array, and pickles are never loaded. Save numbers with numpy.save."
        ) from None


def read_arrays(path: Path, hints: Hints) -> list[Table]:
    """Arrays of one length are columns of one recording, named by their keys. Else each is a recording."""
    arrays = load_arrays(path)
    if "mocode_table" in arrays:
        facts, labels = json.loads(arrays["mocode_table"].item()), arrays.get("labels")
        facts |= {"channels": facts["channels"] and tuple(facts["channels"]), "times": arrays.get("times")}
        return [Table(path.stem, arrays["values"], labels=None if labels is None else labels.astype(object), **facts)]
    rate = next((float(arrays.pop(key).item()) for key in list(arrays) if key.lower() in RATE_KEYS), None)
    names = next((arrays.pop(key).tolist() for key in list(arrays) if key.lower() in NAME_KEYS), None)
    arrays = {key: array for key, array in arrays.items() if array.ndim or not key}
    if len(arrays) == 1 and (array := next(iter(arrays.values()))).dtype.names:
        return [replace(table_from_frame(pd.DataFrame(array), path.stem, hints), rate=rate)]
    if len(arrays) == 1 and array.ndim == 3 and not hints.width and array.shape[1] >= 16 and roughness(array) > 4:
        raise MocodeError(
            f"its array of {list(array.shape)} is smooth along its second axis, so it seems to hold several "
            "recordings. Save each in a file of its own, with time first."
        )
    if len(arrays) == 1:
        return [replace(array_table(path.stem, array, names, hints), rate=rate)]
    if len({len(array) for array in arrays.values()}) > 1:
        if len({array.shape[1:] for array in arrays.values()}) > 1:
            shapes = listed([f"{key} {list(array.shape)}" for key, array in arrays.items()])
            raise MocodeError(
                f"its arrays ({shapes}) share neither length nor channels. Save one recording in each file."
            )
        return [
            replace(array_table(f"{path.stem}_{Path(key).name}", x, names, hints), rate=rate)
            for key, x in arrays.items()
        ]

    wide = {key: array_table(key, array) for key, array in arrays.items() if array.ndim > 1}
    columns = {key: array for key, array in arrays.items() if key not in wide}
    if len(wide) == 1 and "y" in columns and "x" not in columns:  # x and y, as in machine learning
        columns["label"] = columns.pop("y")
    for key, table in wide.items():
        columns |= {f"{key}_{name}": column for name, column in zip(table.names, table.values.T, strict=True)}
    table = table_from_frame(pd.DataFrame(columns), path.stem, hints)
    if len(wide) == 1 and (only := next(iter(wide.values()))).values.shape == table.values.shape:
        table = replace(table, channels=None if names is None else tuple(map(str, names)), axes=only.axes)
    return [replace(table, rate=rate)]


def read_stack(path: Path, least: int = 3) -> list[Table]:
    """Clips as `[clips, time, axes]` or `[clips, time, points, axes]`, perhaps with their labels and subjects.

    There are none if no array has `least` dimensions.
    """
    arrays = load_arrays(path)
    stacks = [array for array in arrays.values() if array.ndim >= least]
    if not stacks:
        return []
    if len(stacks) != 1 or stacks[0].ndim > 4 or stacks[0].shape[-1] not in (2, 3):
        shapes = listed([list(array.shape) for array in arrays.values()])
        raise MocodeError(f"expected one array as [clips, time, 2] or [clips, time, points, 3], got {shapes}.")
    facts = {
        role: as_text(pd.Series(array))
        for key, array in arrays.items()
        for role, pattern in (("label", LABEL), ("subject", SUBJECT))
        if array.shape == stacks[0].shape[:1] and pattern.fullmatch("label" if key == "y" else role_key(key))
    }
    return [
        replace(array_table(f"{path.stem}_{i}", clip), attributes={role: x[i] for role, x in facts.items() if x[i]})
        for i, clip in enumerate(stacks[0])
    ]


def write_table(path: Path, table: Table) -> None:
    """As an `.npz` file from which `read_arrays` gives the same table."""
    facts = {
        "keypoints": table.keypoints,
        "up": table.up,
        "axes": table.axes,
        "rate": table.rate,
        "attributes": dict(table.attributes),
    }
    arrays = {
        "values": table.values,
        "times": table.times,
        "labels": None if table.labels is None else table.labels.astype(str),
    }
    described = json.dumps({**facts, "channels": table.channels})
    np.savez(path, allow_pickle=False, mocode_table=described, **{key: x for key, x in arrays.items() if x is not None})
