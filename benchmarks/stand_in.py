"""Data of the right shape for any preset, with no download."""

import numpy as np

from mocode_jax.data.recording import KINECT_TORSO, Dataset, Layout, Recording, clip_recording
from mocode_jax.data.summary import summarize
from mocode_jax.data.t20 import load_t20
from mocode_jax.training.experiment import Experiment


def stand_in(config):
    rng, frames = np.random.default_rng(0), config.train.frames
    if config.data.__struct_config__.tag == "t20":
        dataset = load_t20(config.data, frames)
    elif config.data.clips:
        clips = rng.standard_normal((2 * config.train.batch, 40, 60), np.float32)
        dataset = Dataset([clip_recording("", x, Layout(1, 20, 3, KINECT_TORSO), 30, 0) for x in clips], [])
    else:
        noise, names = rng.standard_normal((16, 4 * frames, 36), np.float32), tuple(map(str, range(36)))
        dataset = Dataset([Recording("", x, np.ones(len(x), bool), names, 60) for x in noise], [])
    return Experiment(config, dataset, summarize(dataset))
