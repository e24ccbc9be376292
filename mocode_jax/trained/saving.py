"""Writing a model to a new work directory."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import jax
import numpy as np
import optax
from etils import epath

from mocode_jax.errors import MocodeError
from mocode_jax.training.checkpoints import open_checkpoints
from mocode_jax.training.step import first_state
from mocode_jax.training.storage import location, write_whole

if TYPE_CHECKING:
    from mocode_jax.trained.model import Model


def save_model(model: "Model", place: str | os.PathLike[str]) -> None:
    source, target = model.workdir, location(place)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise MocodeError(f"{target} is not empty. Choose a new folder.")
    steps = [int(folder.name) for folder in source.checkpoints.iterdir() if folder.name.isdecimal()]
    as_stored = not model.changed and max(steps, default=0) == model.step
    derived = source.groups, source.probe, source.predictions, source.figures, source.report, source.outcome
    skipped = () if as_stored else (source.checkpoints, *derived)
    with tempfile.TemporaryDirectory() as scratch:
        files = dict(_files(source.path, skipped))
        if not as_stored:
            _write_checkpoint(model, epath.Path(scratch) / source.checkpoints.name)
            files |= dict(_files(epath.Path(scratch), ()))
        try:
            for name in sorted(files, key=lambda name: name == "config.json"):  # last, since it makes a folder a run
                write_whole(target / name, files[name].read_bytes())
        except BaseException:
            with suppress(OSError):
                target.rmtree()
            raise


def _write_checkpoint(model: "Model", directory: epath.Path) -> None:
    """The optimiser starts afresh, at the model's place in the schedule."""
    state, step = first_state(model.variables, model.config.train), np.int32(model.step)
    state = state._replace(step=step, optimizer=optax.tree.set(state.optimizer, count=step))  # type: ignore[arg-type]
    with open_checkpoints(directory, writing=True) as checkpoints:
        checkpoints.save(jax.tree.map(np.asarray, state))


def _files(folder: epath.Path, skipped: tuple[epath.Path, ...]) -> Iterator[tuple[str, epath.Path]]:
    for path in folder.iterdir():
        if path not in skipped and path.name not in (".lock", ".lease"):
            inside = _files(path, ()) if path.is_dir() else [("", path)]
            yield from ((f"{path.name}/{name}".rstrip("/"), file) for name, file in inside)
