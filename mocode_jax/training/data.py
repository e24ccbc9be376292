"""The data of a run, loaded the same way every time; and the settings that it decides."""

import logging
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from mocode_jax.config import Config, resolve
from mocode_jax.data.dataset import Dataset, Purpose
from mocode_jax.data.stats import DatasetStats, dataset_stats, with_checks
from mocode_jax.datasets.loading import fold_names, load_dataset
from mocode_jax.errors import MocodeError
from mocode_jax.training.fine_tuning import inherited_preparation
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)


def open_data(config: Config, workdir: Workdir, purpose: Purpose = "train") -> tuple[Dataset, DatasetStats]:
    """A run keeps the preprocessing and normalisation that it began with, or those of the run that it starts from."""
    trained = workdir.trained_on()
    fitted = trained.preparation if trained else None
    parent = Workdir(config.train.init).stats() if config.train.init and not trained else None
    inherited = inherited_preparation(parent, config) if parent else None
    dataset = load_dataset(config.data, config.train.frames, fitted, purpose, inherited)
    if job := config.data.pretraining(config.train):
        dataset = job.features(workdir.path / job.name, dataset)
    stats = dataset_stats(dataset, config.model.supervision)
    workdir.check_data(stats)
    return dataset, trained or with_checks(replace(stats, inputs=parent.inputs) if parent else stats, dataset.train)


def resolve_auto(
    settings: Mapping[str, Any], origin: str, dataset: Dataset, stats: DatasetStats, devices: int = 1
) -> Config:
    """The config, now that the data is known."""
    size = stats.size(len(dataset.train), devices)
    train = (config := resolve(settings, origin, size)).train
    if size.clips and size.clips < train.batch and not dataset.draw:
        raise MocodeError(f"train.batch={train.batch} is more than the {size.clips} training clips.")
    method = config.model.build(stats, train)
    if train.frames < (field := (method.receptive_field or 0) * method.stride):
        log.warning("train.frames=%d is less than the model's receptive field of %d frames", train.frames, field)
    return config


def fold_directories(config: Config, workdir: Workdir) -> dict[str, list[Workdir]]:
    """By scheme. Once a fold has begun, recordings that came later make no new ones."""
    fitted = stats.preparation if (stats := workdir.first_fold_stats()) else None
    schemes = fold_names(config.data, config.train.frames, fitted)
    return {scheme: [Workdir(workdir.folds / name) for name in names] for scheme, names in schemes.items()}
