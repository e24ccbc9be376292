"""Opening a work directory."""

import dataclasses
import logging

import jax

from mocode_jax.config import Config, keys_for, resolve
from mocode_jax.data.dataset import Dataset
from mocode_jax.data.stats import DatasetStats
from mocode_jax.errors import MocodeError
from mocode_jax.inference.clips import ClipModel
from mocode_jax.inference.codes import CodeModel
from mocode_jax.inference.frames import FrameModel
from mocode_jax.inference.model import Model
from mocode_jax.models.base import Variables
from mocode_jax.paths import Place
from mocode_jax.settings.fields import Role
from mocode_jax.settings.files import Overrides
from mocode_jax.settings.registry import DATASETS, register_dataset
from mocode_jax.settings.trust import module_location, remember
from mocode_jax.training.checkpoints import newest_variables
from mocode_jax.training.data import fold_directories, open_data
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)

BY_OUTPUT: dict[str, type[Model]] = {"frames": FrameModel, "codes": CodeModel, "clips": ClipModel}


def load(workdir: Place) -> Model:
    """The model at the newest undamaged checkpoint. Only a model of one's own needs more than `workdir`: its code."""
    directory = Workdir(workdir)
    config = _without_loader(directory) or directory.config()
    if config.data.is_cross_validated:
        raise MocodeError(
            f"{directory.path} has a model for each fold. Give one of the directories in {directory.folds}."
        )
    step, variables, checksum = newest_variables(directory)
    if step < config.train.steps:
        log.warning("Training of %s is unfinished: this is step %d of %d", directory.path, step, config.train.steps)
    return build_model(config, directory.stats(), jax.device_put(variables), step, directory, checksum)


def build_model(
    config: Config, stats: DatasetStats, variables: Variables, step: int, workdir: Workdir, checksum: int = 0
) -> Model:
    method = config.model.build(stats, config.train)
    return BY_OUTPUT[method.output](
        config, stats, method, variables, step, workdir, checksum, (*jax.tree.leaves(variables),)
    )


def trust(workdir: Place) -> dict[str, str]:
    """Let a run, or a sweep's, import the model and the dataset that it names. Returns where each was found."""
    directory, found = Workdir(workdir), {}
    for run in [*map(Workdir, directory.path.glob("trials/*"))] or [directory]:
        for key in run.untrusted(settings := run.settings()):
            if not (place := module_location(name := settings[key])):
                raise MocodeError(run.refusal(key, settings))
            found[name] = place
            remember(directory.path, name)
    return found


def overridden(directory: Workdir, overrides: Overrides) -> Config:
    """A run's config. Only settings that training did not depend on may be overridden."""
    trained, stats = directory.config().select(), directory.trained_on() or directory.first_fold_stats()
    config = resolve({**trained, **(overrides or {})}, str(directory.path), stats.size() if stats else None)
    for key, value in config.select(without=Role.PROBE).items():
        if value != trained.get(key):
            raise MocodeError(f"{key} was fixed by training. Train with {key}={value} in another --workdir.")
    return config


def reopen(directory: Workdir, overrides: Overrides, *, tables: bool = False) -> tuple[Model, Dataset]:
    """A run's model with its data. Its `tables` take memory, and are kept only on request."""
    config, model = overridden(directory, overrides), load(directory.path)
    dataset = open_data(config, directory, "score")[0]
    return dataclasses.replace(model, config=config), dataset if tables else dataclasses.replace(dataset, tables=())


def trained_folds(directory: Workdir, config: Config) -> dict[str, list[Workdir]]:
    schemes = fold_directories(config, directory)
    if waiting := [fold for scheme in schemes.values() for fold in scheme if not fold.trained_on()]:
        raise MocodeError(
            f"{waiting[0].path} is not trained yet. Run the training command again, or give another fold."
        )
    return schemes


def _without_loader(directory: Workdir) -> Config | None:
    """Using a model takes none of the code that loaded its data. If that is untrusted or absent, a stub stands in."""
    settings = directory.settings()
    loader, untrusted = str(settings.get(DATASETS.key)), directory.untrusted(settings)
    if untrusted != [DATASETS.key] and (untrusted or ":" in loader or DATASETS.is_registered(loader)):
        return None

    def refuse() -> None:
        raise MocodeError(directory.refusal(DATASETS.key, settings))

    register_dataset(name := f"unopened:{directory.path}")(refuse)
    keys = keys_for(own := settings | {DATASETS.key: name})
    return directory.config({key: value for key, value in own.items() if key in keys})
