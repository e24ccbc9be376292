"""What a config and its training data determine: the method, its batches and its starting point."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from mocode_jax.batch import Batch
from mocode_jax.configs.schema import Config
from mocode_jax.data.clips import Clips, clip_batch
from mocode_jax.data.crops import Crops
from mocode_jax.data.recording import Dataset
from mocode_jax.data.summary import Summary
from mocode_jax.models.method import AxisName, Metrics, Variables
from mocode_jax.training.methods import build_method
from mocode_jax.training.step import State, make_optimizer, train_step

START_FRAMES, START_EXAMPLES = 32_768, 128
"""The most data that a model may look at to initialise itself."""


class Experiment:
    """It holds no mutable state, and keeps no hold on the held-out recordings."""

    def __init__(self, config: Config, dataset: Dataset, summary: Summary) -> None:
        self.config, self.method = config, build_method(config, summary)
        frames, seed = config.train.frames, config.seed
        self._examples = (
            Clips(dataset.train, summary.layout, frames, seed)
            if summary.layout
            else Crops(dataset.train, summary, frames, seed)
        )
        self.draw, self._optimizer = dataset.draw, make_optimizer(config.train)
        self._start_key, self._train_key, self._data_key = jax.random.split(jax.random.key(seed), 3)

    def untrained(self) -> Variables:
        size = min(math.ceil(START_FRAMES / self.config.train.frames), START_EXAMPLES)
        return jax.jit(self.method.start)(self._examples.batch(0, size), self._start_key)

    def start(self) -> State:
        variables = self.untrained()
        return State(jnp.zeros((), jnp.int32), variables, jax.jit(self._optimizer.init)(variables.params))

    def batch(self, step: int) -> Batch:
        """The global batch of a step, counted from 1. It is left empty where the step draws its own data."""
        size = self.config.train.batch
        return clip_batch(np.zeros((size, 0, 0), np.float32)) if self.draw else self._examples.batch(step, size)

    def step(self, state: State, batch: Batch, axis: AxisName = ()) -> tuple[State, Metrics]:
        if self.draw:
            keys = batch.example_keys(jax.random.fold_in(self._data_key, state.step))
            inputs = jax.vmap(self.draw)(keys)
            batch = batch._replace(inputs=inputs, valid=jnp.ones(inputs.shape[:2], bool))
        return train_step(self.method, self._optimizer, self._train_key, state, batch, axis)
