"""From the `[data]` section of a config to recordings."""

from mocode_jax.configs.schema import GaitConfig, HugadbConfig
from mocode_jax.data.gait import load_gait
from mocode_jax.data.recording import Dataset


def load_dataset(config: GaitConfig | HugadbConfig) -> Dataset:
    match config:
        case GaitConfig():
            return load_gait(config)
        case HugadbConfig():
            from mocode_jax.data.hugadb import load_hugadb  # only downloaded datasets need TFDS

            return load_hugadb(config)
