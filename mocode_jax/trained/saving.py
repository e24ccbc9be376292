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
from mocode_jax.training.checkpoints import checksum_of, open_checkpoints
from mocode_jax.training.step import first_state
from mocode_jax.training.storage import location, write_whole
from mocode_jax.training.workdir import Workdir

if TYPE_CHECKING:
    from mocode_jax.trained.model import Model


def save_model(model: "Model", place: str | os.PathLike[str]) -> None:
    source, target = model.workdir, location(place)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise MocodeError(f"{target} is not empty. Choose a new folder.")
    same_run = source.trained_on() == model.summary and source.config().seed == model.config.seed
    as_stored = same_run and not model.changed and _newest_checksum(source) == model.checksum
    derived = source.groups, source.probe, source.predictions, source.figures, source.report, source.outcome
    files = dict(_files(source.path, () if as_stored else (source.checkpoints, *derived))) if same_run else {}
    with tempfile.TemporaryDirectory() as scratch:
        if not as_stored:
            with (fresh := Workdir(scratch)).claim(model.config, model.summary):
                _write_checkpoint(model, fresh.checkpoints)
            files = dict(_files(fresh.path, ())) | files
        try:
            for name in sorted(files, key=lambda name: name == "config.json"):  # last, since it makes a folder a run
                write_whole(target / name, files[name].read_bytes())
        except BaseException:
            with suppress(OSError):
                target.rmtree()
            raise


def _newest_checksum(workdir: Workdir) -> int | None:
    """Training may have gone on since the model was loaded."""
    with open_checkpoints(workdir.checkpoints) as checkpoints:
        return checksum_of(found[1]._asdict()) if (found := checkpoints.variables()) else None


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
