"""Writing a model to a new work directory."""

import os
import tempfile
from contextlib import suppress
from typing import TYPE_CHECKING

import jax
import numpy as np
import optax
from etils import epath

from mocode_jax.errors import MocodeError
from mocode_jax.io.storage import files_under, location, write_whole
from mocode_jax.training.checkpoints import open_checkpoints
from mocode_jax.training.step import first_state
from mocode_jax.training.workdir import Workdir

if TYPE_CHECKING:
    from mocode_jax.inference.model import Model


def save_model(model: "Model", place: str | os.PathLike[str]) -> None:
    source, target = model.workdir, location(place)
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise MocodeError(f"{target} is not empty. Choose a new folder.")
    same_run = source.trained_on() == model.stats and source.settings()["seed"] == model.config.seed
    as_stored = same_run and not model.changed and _newest_checksum(source) == model.checksum
    derived: tuple[epath.Path, ...] = (
        source.groups,
        source.probe,
        source.predictions,
        source.figures,
        source.report,
        source.outcome,
    )
    derived += source.predictions_archive, source.classifier, source.delayed, source.names, source.snapshots
    files = dict(files_under(source.path, () if as_stored else (source.checkpoints, *derived))) if same_run else {}
    with tempfile.TemporaryDirectory() as scratch:
        if not as_stored:
            with (fresh := Workdir(scratch)).claim(model.config, model.stats):
                _write_checkpoint(model, fresh.checkpoints)
            files = dict(files_under(fresh.path)) | files
        try:
            for name in sorted(files, key=lambda name: name == "config.json"):  # last, since it makes a folder a run
                write_whole(target / name, files[name].read_bytes())
        except BaseException:
            with suppress(OSError):
                target.rmtree()
            raise
    Workdir(target).remember_trust(model.config)


def _newest_checksum(workdir: Workdir) -> int | None:
    """Training may have gone on since the model was loaded."""
    with open_checkpoints(workdir.checkpoints) as checkpoints:
        return found[2] if (found := checkpoints.variables()) else None


def _write_checkpoint(model: "Model", directory: epath.Path) -> None:
    """The optimiser starts afresh, at the model's place in the schedule."""
    state, step = first_state(model.variables, model.config.train), np.int32(model.step)
    state = state._replace(step=step, optimizer=optax.tree.set(state.optimizer, count=step))  # type: ignore[arg-type]
    with open_checkpoints(directory, writing=True) as checkpoints:
        checkpoints.save(jax.tree.map(np.asarray, state))
