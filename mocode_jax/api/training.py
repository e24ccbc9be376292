"""Training one run, or each fold of one."""

import logging
from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import jax

from mocode_jax.config import needing_data, read_settings, resolve
from mocode_jax.errors import MocodeError
from mocode_jax.inference.groups import training_codes
from mocode_jax.inference.loading import load
from mocode_jax.inference.model import Model
from mocode_jax.paths import Place
from mocode_jax.settings.files import Overrides
from mocode_jax.training import hosts, loop
from mocode_jax.training.data import fold_directories, open_data, resolve_auto
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.fine_tuning import warm_start, with_inherited
from mocode_jax.training.pretraining import pretrain
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)


@hosts.together()
def train(config: str | Path, workdir: Place, overrides: Overrides = None) -> Model | dict[str, Model]:
    """Train a preset or a TOML file in `workdir`, or resume it there. Cross-validation gives a model for each fold."""
    folds = train_settings(read_settings(config, overrides), str(config), Workdir(workdir))
    return {fold.path.name: load(fold.path) for fold in folds} if folds else load(workdir)


@hosts.together()
def train_settings(settings: Mapping[str, Any], origin: str, directory: Workdir) -> list[Workdir]:
    """Returns the directories of the folds, if there are any."""
    config = resolve(settings, origin)
    if "train.batch" not in needing_data(settings):  # these mistakes show before the data, which may take a while
        Devices(config.train.batch)
    settings = with_inherited({**settings, **directory.stored_paths(config)}, origin, directory)
    config, undecided = resolve(settings, origin), needing_data(settings)
    directory.check_config(config, undecided)
    if config.data.is_cross_validated:
        folds = [fold for scheme in fold_directories(config, directory).values() for fold in scheme]
        for fold in folds:  # none is changed unless all can be
            fold.check_config(resolve({**settings, "data.fold": fold.path.name}, origin), undecided)
        for fold in folds:
            train_settings({**settings, "data.fold": fold.path.name}, origin, fold)
            if fold is folds[0] and hosts.is_writer():  # only now are the settings known to be right, and resolved
                with directory.claim(resolve(fold.config().select() | {"data.fold": config.data.fold}, origin), None):
                    pass
        return folds
    pretrain(config, directory)
    dataset, stats = open_data(config, directory)
    if "train.batch" in undecided and directory.trained_on():  # the devices may have changed since
        settings["train.batch"] = directory.config().train.batch
    config = resolve_auto(settings, origin, dataset, stats, jax.device_count())
    devices = Devices(config.train.batch)
    hosts.check_agreement(config, stats)
    with directory.claim(config, stats) if hosts.is_writer() else nullcontext():
        count = len(dataset.train)
        data = "fresh examples" if dataset.draw else f"{count:,} recording{'s' * (count > 1)}, {stats.frames:,} frames,"
        log.info("%s: %s on %s", directory.path, data, devices)
        trial = loop.Trial(config, directory, warm_start(config))
        if failure := loop.run(Experiment.of(config, dataset, stats), [trial], devices)[0]:
            raise MocodeError(f"{failure} Try a lower train.learning_rate, in another --workdir.")
        if config.data.custom and hosts.is_writer() and (coder := load(directory.path).coder):
            training_codes(coder, dataset.train)  # users' files get moved and deleted
    return []
