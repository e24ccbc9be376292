"""From a config to recordings."""

from mocode_jax.configs import schema
from mocode_jax.data.gait import load_gait
from mocode_jax.data.recording import Dataset
from mocode_jax.data.t20 import load_t20
from mocode_jax.errors import MocodeError


def load_dataset(config: schema.Config) -> Dataset:
    dataset = _load(config)
    if not dataset.train:
        raise MocodeError(
            f"With data.split={config.data.split}, the source has nothing to train on. "
            "Point data.source at the whole dataset."
        )
    if config.data.clips and len(dataset.train) < config.train.batch and not dataset.draw:
        raise MocodeError(f"train.batch={config.train.batch} is more than the {len(dataset.train)} training clips.")
    return dataset


def _load(config: schema.Config) -> Dataset:
    """The builders are imported late, because only downloaded datasets need TFDS."""
    match data := config.data:
        case schema.GaitConfig():
            return load_gait(data)
        case schema.T20Config():
            return load_t20(data, config.train.frames)
        case schema.HugadbConfig():
            from mocode_jax.data.hugadb import load_hugadb

            return load_hugadb(data)
        case schema.NwuclaConfig():
            from mocode_jax.data.nwucla import load_nwucla

            return load_nwucla(data)
        case schema.NtuConfig():
            from mocode_jax.data.ntu import load_ntu

            return load_ntu(data)
