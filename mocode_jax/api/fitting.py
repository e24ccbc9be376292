"""Training on arrays or files with one call."""

import dataclasses
import math
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mocode_jax.api.training import train_settings
from mocode_jax.config import read_settings, resolve
from mocode_jax.errors import MocodeError
from mocode_jax.inference.loading import load
from mocode_jax.inference.model import Model
from mocode_jax.io.arrays import roughness, write_table
from mocode_jax.io.failures import naming
from mocode_jax.io.hints import Hints
from mocode_jax.io.reading import given_table, read
from mocode_jax.io.table import Table, unusable_names
from mocode_jax.paths import Place, absolute_path, is_remote
from mocode_jax.settings.files import Overrides
from mocode_jax.training.workdir import Workdir

SHORTEST, USUAL_POINTS, MOST_POINTS = 16, 64, 1000
"""The frames of the shortest recording; and the points of most skeletons, and of any."""


def fit(
    data: Any,
    rate: float | None = None,
    *,
    channels: Sequence[str] | None = None,
    config: str | Path = "recordings",
    workdir: Place | None = None,
    overrides: Overrides = None,
) -> Model:
    """Train on a folder, or on one or several files, arrays or data frames.

    Args:
        data: Several come as a list, or as a dictionary by name. With `config="clips"`, one array holds many clips.
        rate: Rows per second, where the data does not say.
        channels: The names of arrays' columns.
        workdir: Without one, a temporary directory lasts as long as the model; `model.save` copies it.
        overrides: Settings such as `{"train.steps": 500}`.
    """
    settings = read_settings(config, overrides)
    clips = resolve(settings, str(config)).data.clips
    if rate is not None and not clips:
        settings["data.rate"] = rate
    if (section := resolve(settings, str(config)).data).name not in ("recordings", "clips"):
        raise MocodeError(f"{config} brings its own data. Give config as recordings, clips, or a file like those.")
    if section.is_cross_validated:
        raise MocodeError("`fit` gives one model. To cross-validate, use `mc.train`; or give one fold as data.fold.")
    hints = section.hints()
    directory = Workdir(workdir) if workdir else Workdir.temporary()
    if isinstance(data, str | os.PathLike):
        settings["data.source"] = os.fspath(data)
    else:
        settings["data.source"] = _store(_tables(data, clips, channels, hints), directory)
    train_settings(settings, str(config), directory)
    return dataclasses.replace(load(directory.path), workdir=directory)  # a temporary one lasts as long as this object


def _tables(data: Any, clips: bool, channels: Sequence[str] | None, hints: Hints) -> list[Table]:
    if (
        not clips
        and isinstance(data, list)
        and data
        and all(isinstance(row, list | float | int) and np.ndim(row) < 2 for row in data)
    ):
        data = np.array(data)
    if isinstance(data, pd.DataFrame | Table) or (
        hasattr(data, "shape") and not clips and not _is_batch(data, channels)
    ):
        data = [data]
    named = data.items() if isinstance(data, Mapping) else ((f"recording_{i}", x) for i, x in enumerate(data))
    tables = [
        table
        for name, x in named
        for table in (
            read(x, **hints._asdict())
            if isinstance(x, str | os.PathLike)
            else [given_table(x, str(name), hints, channels=channels)]
        )
    ]
    if not tables:
        raise MocodeError("There is no recording to fit to.")
    return tables


def _is_batch(array: Any, channels: Sequence[str] | None) -> bool:
    """`[recordings, time, ...]`, as against `[time, points, axes]` or `[time, animals, points, axes]`."""
    if array.ndim < 3:
        return False
    (first, second), width = array.shape[:2], math.prod(array.shape[2:])
    if channels is not None and len(channels) in (width, second * width):
        return len(channels) < second * width
    if array.ndim == 3 and second < SHORTEST and width > USUAL_POINTS:
        raise MocodeError(
            f"An array of {list(array.shape)} seems to have time last. Give [recordings, time, channels]."
        )
    if second < SHORTEST <= first and (array.shape[-1] in (2, 3) or roughness(np.asarray(array)) < 0.25):
        return False
    if first < SHORTEST <= second:
        return True
    steps = roughness(np.asarray(array))
    if array.ndim == 3 and array.shape[2] in (2, 3):
        if second > MOST_POINTS:
            return True
        if second <= USUAL_POINTS and steps < 0.25:
            return False
    elif steps > 0.25:
        return True
    raise MocodeError(
        f"An array of {list(array.shape)} may be one recording of {first} frames, or {first} recordings of {second}. "
        "Give [array] for one, or list(array) for several."
    )


def _store(tables: Sequence[Table], directory: Workdir) -> str:
    """In the work directory, where `probe` and `report` will find them. Other recordings there are never replaced."""
    if is_remote(directory.path):
        raise MocodeError("Recordings in memory need a workdir on a disk. For a bucket, give a folder of files.")
    if wrong := unusable_names(tables):
        raise MocodeError(f"{wrong[0]!r} names two recordings, or is no file name. Give a dictionary with other names.")
    target = absolute_path(directory.recordings)
    with naming(target.parent, "created"):
        target.parent.mkdir(parents=True, exist_ok=True)
    with naming(target, "written"), tempfile.TemporaryDirectory(prefix=".", dir=target.parent) as scratch:
        (draft := Path(scratch, "recordings")).mkdir()
        for table in tables:
            write_table(draft / f"{table.name}.npz", table)
        if not target.exists():
            draft.rename(target)
        elif not _same_arrays(draft, target):
            raise MocodeError(f"{target} holds other recordings. Choose another workdir.")
    return str(target)


def _same_arrays(first: Path, second: Path) -> bool:
    def content(folder: Path) -> dict[tuple[str, str], bytes]:
        return {(file.name, key): x.tobytes() for file in folder.glob("*.npz") for key, x in np.load(file).items()}

    return content(first) == content(second)
