"""Opening a work directory."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from typing import Any

import jax

from mocode_jax.configs.loading import PATH_KEYS, PROBE_KEYS, flatten, resolve
from mocode_jax.configs.schema import CodeSection, Config
from mocode_jax.data.catalog import folds, is_cross_validated
from mocode_jax.data.recording import Dataset
from mocode_jax.errors import MocodeError
from mocode_jax.trained.clips import ClipModel
from mocode_jax.trained.codes import CodeModel
from mocode_jax.trained.frames import FrameModel, SupervisedModel
from mocode_jax.trained.model import Model
from mocode_jax.training.checkpoints import checksum_of, open_checkpoints
from mocode_jax.training.data import data_of_run
from mocode_jax.training.methods import build_method
from mocode_jax.training.workdir import Workdir, extent_of

log = logging.getLogger(__name__)

Place = str | os.PathLike[str]
Overrides = Mapping[str, Any] | None


def load(workdir: Place) -> Model:
    """The model at the newest sound checkpoint. It needs nothing outside `workdir`."""
    directory = Workdir(workdir)
    config = directory.config()
    if is_cross_validated(config):
        raise MocodeError(
            f"{directory.path} has a model for each fold. Give one of the directories in {directory.folds}."
        )
    with open_checkpoints(directory.checkpoints) as checkpoints:
        if not (found := checkpoints.variables()):
            raise MocodeError(f"{directory.path} has no checkpoint yet. Run its training command again.")
    step, variables, summary = *found, directory.summary()
    if step < config.train.steps:
        log.warning("Training of %s is unfinished: this is step %d of %d", directory.path, step, config.train.steps)
    method, checksum = build_method(config, summary), checksum_of(variables._asdict())
    return model_class(config)(config, summary, method, jax.device_put(variables), step, directory, checksum)


def model_class(config: Config) -> type[Model]:
    if isinstance(config.model, CodeSection):
        return CodeModel
    return ClipModel if config.model.clips else SupervisedModel if config.model.supervision else FrameModel


def overridden(directory: Workdir, overrides: Overrides) -> Config:
    """A run's config. Only settings that training did not depend on may be overridden."""
    trained, summary = flatten(directory.config()), directory.trained_on()
    config = resolve({**trained, **(overrides or {})}, str(directory.path), extent_of(summary, 0) if summary else None)
    for key, value in flatten(config).items():
        if value != trained.get(key) and not key.startswith((*PATH_KEYS, *PROBE_KEYS)):
            raise MocodeError(f"{key} was fixed by training. Train with {key}={value} in another --workdir.")
    return config


def reopen(directory: Workdir, overrides: Overrides) -> tuple[Model, Dataset]:
    """A run's model with its data."""
    config, model = overridden(directory, overrides), load(directory.path)
    return dataclasses.replace(model, config=config), data_of_run(config, directory)


def trained_folds(directory: Workdir, config: Config) -> dict[str, list[Workdir]]:
    schemes = fold_directories(directory, config)
    if waiting := [fold for scheme in schemes.values() for fold in scheme if not fold.trained_on()]:
        raise MocodeError(
            f"{waiting[0].path} is not trained yet. Run the training command again, or give another fold."
        )
    return schemes


def fold_directories(directory: Workdir, config: Config) -> dict[str, list[Workdir]]:
    return {scheme: [Workdir(directory.folds / fold) for fold in names] for scheme, names in folds(config).items()}
