"""What a config and its training data determine: the method, its batches and its starting point."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from mocode_jax.batch import Batch
from mocode_jax.config import Config
from mocode_jax.data.clips import Clips, clip_batch
from mocode_jax.data.crops import Crops
from mocode_jax.data.dataset import Dataset
from mocode_jax.data.stats import SUPERVISION, DatasetStats
from mocode_jax.datasets.base import Examples
from mocode_jax.models.base import Method, Metrics
from mocode_jax.ops.collectives import ALONE, Axis
from mocode_jax.training.hparams import Hparams, with_hparams
from mocode_jax.training.optimizers import make_optimizer
from mocode_jax.training.step import State, first_state, train_step

START_FRAMES, START_EXAMPLES, START_VALUES = 32_768, 128, 2**23
"""The most data that a model looks at to initialise itself; and the most that it may ask for."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """What the loop needs. One of these serves all trials that differ only in hyperparameters."""

    config: Config
    build: Callable[[Config], Method]
    examples: Examples
    draw: Callable[[PRNGKeyArray], Array] | None = None

    @classmethod
    def of(cls, config: Config, dataset: Dataset, stats: DatasetStats) -> "Experiment":
        """It keeps no hold on the held-out recordings."""

        def build(config: Config) -> Method:
            return config.model.build(stats, config.train)

        if stats.layout:
            return cls(config, build, Clips(dataset.train), dataset.draw)
        labels, method = SUPERVISION.get(config.model.supervision), build(config)
        wishes = method.standardizes_by_subject, method.stride, method.sampling
        return cls(config, build, Crops(dataset.train, stats, config.train.frames, labels, *wishes))

    @cached_property
    def method(self) -> Method:
        return self.build(self.config)

    def init(self, seed: int) -> State:
        size = min(math.ceil(START_FRAMES / self.config.train.frames), START_EXAMPLES)
        if isinstance(self.examples, Crops):
            most = START_VALUES // self.examples.batch(seed, 0, 1).inputs.size
            size = max(size, min(self.method.sampling.first_examples, most))
            return self._init(self.examples.batch(seed, 0, size, mixed=True), seed)
        return self._init(self.examples.batch(seed, 0, size), seed)

    @cached_property
    def _init(self) -> Callable[[Batch, int], State]:
        return jax.jit(
            lambda batch, seed: first_state(self.method.init(batch, _keys(seed)[0]), self.config.train),
            compiler_options={"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else None,
        )  # it runs once, so compiling it well would cost more than it saves

    def batch(self, seed: int, step: int, share: slice = slice(None)) -> Batch:
        """A share of the batch of a step, counted from 1. It is left empty where the step draws its own data."""
        size = self.config.train.batch
        if self.draw:
            return clip_batch(np.zeros((size, 0, 0), np.float32)[share], range(size)[share])
        return self.examples.batch(seed, step, size, share)

    def step(self, state: State, batch: Batch, hparams: Hparams, axis: Axis = ALONE) -> tuple[State, Metrics]:
        config = with_hparams(self.config, hparams)
        _, train_key, data_key = _keys(config.seed)
        if self.draw:
            inputs = jax.vmap(self.draw)(batch.example_keys(jax.random.fold_in(data_key, state.step)))
            batch = batch._replace(inputs=inputs, valid=jnp.ones(inputs.shape[:2], bool))
        return train_step(self.build(config), make_optimizer(config.train), train_key, state, batch, axis)


def _keys(seed: int) -> PRNGKeyArray:
    """For the first weights, for the steps' noise, and for generated data."""
    return jax.random.split(jax.random.key(seed), 3)
