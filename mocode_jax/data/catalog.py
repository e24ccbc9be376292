"""From a config to recordings. Loaders are imported late, because only some need TFDS or pandas."""

import hashlib
from dataclasses import replace

import numpy as np

from mocode_jax.configs import schema
from mocode_jax.data.gait import load_gait
from mocode_jax.data.recording import Dataset, Purpose
from mocode_jax.data.splits import with_few_labels
from mocode_jax.data.summary import Preparation
from mocode_jax.data.t20 import load_t20
from mocode_jax.errors import MocodeError


def load_dataset(config: schema.Config, fitted: Preparation | None = None, purpose: Purpose = "train") -> Dataset:
    """`fitted` is what an earlier loading for the same run decided."""
    dataset = _load(config, fitted, purpose)
    if not dataset.train:
        raise MocodeError(
            f"With data.split={config.data.split}, the source has nothing to train on. "
            "Point data.source at the whole dataset."
        )
    if not config.data.clips or isinstance(config.data, schema.OwnSection):  # benchmarks' clips are read on demand
        dataset = replace(dataset, basis=_basis(dataset))
    share = config.data.labelled
    return replace(dataset, train=with_few_labels(dataset.train, share)) if share < 1 else dataset


def is_cross_validated(config: schema.Config) -> bool:
    return isinstance(config.data, schema.JigsawsConfig) and "-" not in config.data.fold


def folds(config: schema.Config) -> dict[str, list[str]]:
    """The values of `data.fold` in each scheme that a cross-validated config asks for."""
    from mocode_jax.data.jigsaws import jigsaws_folds

    assert isinstance(config.data, schema.JigsawsConfig)
    return jigsaws_folds(config.data)


def _basis(dataset: Dataset) -> str:
    digest = hashlib.sha256(
        repr((dataset.classes, dataset.recording_classes, len(dataset.train), dataset.basis)).encode()
    )
    for recording in (*dataset.train, *dataset.held_out):
        digest.update(f"{recording.label} {recording.attributes.get('subject')}".encode())
        digest.update(recording.truth.astype(np.int32).data)
    for recording in dataset.held_out:  # another machine may round the last bits of a value differently
        digest.update(f"{recording.name} {np.abs(recording.values).sum(dtype=float):.6g}".encode())
    return digest.hexdigest()[:24]


def _load(config: schema.Config, fitted: Preparation | None, purpose: Purpose) -> Dataset:
    match data := config.data:
        case schema.GaitConfig():
            return load_gait(data)
        case schema.T20Config():
            return load_t20(data, config.train.frames)
        case schema.HugadbConfig():
            from mocode_jax.data.hugadb import load_hugadb

            return load_hugadb(data)
        case schema.JigsawsConfig():
            from mocode_jax.data.jigsaws import load_jigsaws

            return load_jigsaws(data, fitted)
        case schema.NwuclaConfig():
            from mocode_jax.data.nwucla import load_nwucla

            return load_nwucla(data)
        case schema.NtuConfig():
            from mocode_jax.data.ntu import load_ntu

            return load_ntu(data)
        case schema.RecordingsConfig() | schema.ClipsConfig():
            from mocode_jax.data.own import load_own

            return load_own(data, config.train.frames, fitted, purpose)
