"""Data of the right shape for any preset, with no download."""

import numpy as np

from mocode_jax.data.dataset import Dataset
from mocode_jax.data.recording import KINECT_TORSO, Layout, Recording, clip_recording
from mocode_jax.data.stats import dataset_stats
from mocode_jax.datasets.loading import load_dataset
from mocode_jax.training.experiment import Experiment


def stand_in(config):
    rng, frames = np.random.default_rng(0), config.train.frames
    if config.data.name == "t20":
        dataset = load_dataset(config.data, frames)
    elif config.data.clips:
        clips = rng.standard_normal((2 * config.train.batch, frames, 60), np.float32)
        dataset = Dataset([clip_recording("", x, Layout(1, 20, 3, KINECT_TORSO), 30, 0) for x in clips], [])
    else:
        noise, names = rng.standard_normal((16, 4 * frames, 36), np.float32), tuple(map(str, range(36)))
        dataset = Dataset([Recording("", x, np.ones(len(x), bool), names, 60) for x in noise], [])
    return Experiment.of(config, dataset, dataset_stats(dataset))
