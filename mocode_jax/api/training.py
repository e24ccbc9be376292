"""Training one run, or each fold of one."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import jax

from mocode_jax.api.loading import Overrides, Place, fold_directories, load
from mocode_jax.configs import schema
from mocode_jax.configs.extent import is_deferred
from mocode_jax.configs.loading import flatten, read_settings, resolve
from mocode_jax.data.catalog import is_cross_validated
from mocode_jax.data.recording import Dataset
from mocode_jax.data.summary import Summary
from mocode_jax.errors import MocodeError
from mocode_jax.trained.codes import CodeModel
from mocode_jax.trained.groups import training_codes
from mocode_jax.trained.model import Model
from mocode_jax.training import hosts, loop
from mocode_jax.training.data import open_data
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.workdir import Workdir, extent_of

log = logging.getLogger(__name__)


@hosts.together()
def train(config: str | Path, workdir: Place, overrides: Overrides = None) -> Model | dict[str, Model]:
    """Train a preset or a TOML file in `workdir`, or resume it there. Cross-validation gives a model for each fold."""
    folds = train_settings(read_settings(config, overrides), str(config), Workdir(workdir))
    return {fold.path.name: load(fold.path) for fold in folds} if folds else load(workdir)


@hosts.together()
def train_settings(settings: Mapping[str, Any], origin: str, directory: Workdir) -> list[Workdir]:
    """Returns the directories of the folds, if there are any."""
    config, undecided = resolve(settings, origin), [key for key, value in settings.items() if is_deferred(key, value)]
    if "train.batch" not in undecided:  # these mistakes show before the data, which may take a while
        Devices(config.train.batch)
    directory.check_config(config, undecided)
    settings = {**settings, **directory.stored_paths(config)}
    config = resolve(settings, origin)
    if is_cross_validated(config):
        folds = [fold for scheme in fold_directories(directory, config).values() for fold in scheme]
        for fold in folds:
            train_settings({**settings, "data.fold": fold.path.name}, origin, fold)
            if fold is folds[0] and hosts.is_writer():  # only now are the settings known to be right, and settled
                with directory.claim(
                    resolve(flatten(fold.config()) | {"data.fold": flatten(config)["data.fold"]}, origin), None
                ):
                    pass
        return folds

    dataset, summary = open_data(config, directory)
    if "train.batch" in undecided and directory.trained_on():  # the devices may have changed since
        settings["train.batch"] = directory.config().train.batch
    config = settle(settings, origin, dataset, summary, jax.device_count())
    devices = Devices(config.train.batch)
    hosts.check_agreement(config, summary)
    with directory.claim(config, summary) if hosts.is_writer() else nullcontext():
        count = len(dataset.train)
        data = f"{count:,} recording{'s' * (count > 1)}, {summary.frames:,} frames,"
        data = "fresh examples" if dataset.draw else data
        log.info("%s: %s on %s", directory.path, data, devices)
        (failure,) = loop.run(Experiment(config, dataset, summary), [loop.Trial(config, directory)], devices)
        if failure:
            raise MocodeError(f"{failure} Try a lower train.learning_rate, in another --workdir.")
        own = isinstance(config.data, schema.RecordingsConfig) and hosts.is_writer()
        if own and isinstance(model := load(directory.path), CodeModel):  # users' files get moved and deleted
            training_codes(model, dataset.train)
    return []


def settle(
    settings: Mapping[str, Any], origin: str, dataset: Dataset, summary: Summary, devices: int = 1
) -> schema.Config:
    """The config, now that the data is known."""
    clips = len(dataset.train) if summary.layout else 0
    config = resolve(settings, origin, extent_of(summary, clips)._replace(devices=devices))
    model, train = config.model, config.train
    if clips and clips < train.batch and not dataset.draw:
        raise MocodeError(f"train.batch={train.batch} is more than the {clips} training clips.")
    if isinstance(model, schema.TransformerSection) and train.frames < (
        field := model.encoder_layers * (model.encoder_window - 1) + 1
    ):
        log.warning("train.frames=%d is less than the encoder's receptive field of %d frames", train.frames, field)
    return config
