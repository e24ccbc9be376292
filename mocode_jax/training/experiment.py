"""What a config and its training data determine: the method, its batches and its starting point."""

import math
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import PRNGKeyArray

from mocode_jax.batch import Batch
from mocode_jax.configs.numbers import Numbers, with_numbers
from mocode_jax.configs.schema import Config, MultiscaleConfig
from mocode_jax.data.clips import Clips, clip_batch
from mocode_jax.data.crops import Crops
from mocode_jax.data.recording import Dataset
from mocode_jax.data.summary import SUPERVISION, Summary
from mocode_jax.models.axis import ALONE, Axis
from mocode_jax.models.method import Metrics
from mocode_jax.training.methods import build_method
from mocode_jax.training.step import State, first_state, make_optimizer, train_step

START_FRAMES, START_EXAMPLES = 32_768, 128
"""The most data that a model may look at to initialise itself."""


class Trainable(Protocol):
    """What the loop needs. One of these serves all trials that differ only in numbers."""

    def start(self, seed: int) -> State: ...

    def batch(self, seed: int, step: int, share: slice) -> Batch:
        """A share of the global batch of a step, counted from 1."""

    def step(self, state: State, batch: Batch, numbers: Numbers, axis: Axis) -> tuple[State, Metrics]: ...


class Experiment:
    """It holds no mutable state, and keeps no hold on the held-out recordings."""

    def __init__(self, config: Config, dataset: Dataset, summary: Summary) -> None:
        self.config, self.method, self._summary = config, build_method(config, summary), summary
        labels = SUPERVISION.get(config.model.supervision)
        by_subject = isinstance(config.model, MultiscaleConfig) and config.model.by_subject
        self._examples = (
            Clips(dataset.train, summary.layout, config.train.frames)
            if summary.layout
            else Crops(dataset.train, summary, config.train.frames, labels, by_subject)
        )
        self._draw = dataset.draw
        self._start = jax.jit(
            lambda batch, seed: first_state(self.method.start(batch, _keys(seed)[0]), config.train),
            compiler_options={"xla_backend_optimization_level": 0} if jax.default_backend() == "cpu" else None,
        )  # it runs once, so compiling it well would cost more than it saves

    def start(self, seed: int) -> State:
        size = min(math.ceil(START_FRAMES / self.config.train.frames), START_EXAMPLES)
        return self._start(self._examples.batch(seed, 0, size), seed)

    def batch(self, seed: int, step: int, share: slice = slice(None)) -> Batch:
        """It is left empty where the step draws its own data."""
        size = self.config.train.batch
        if self._draw:
            return clip_batch(np.zeros((size, 0, 0), np.float32)[share], range(size)[share])
        return self._examples.batch(seed, step, size, share)

    def step(self, state: State, batch: Batch, numbers: Numbers, axis: Axis = ALONE) -> tuple[State, Metrics]:
        config = with_numbers(self.config, numbers)
        _, train_key, data_key = _keys(config.seed)
        if self._draw:
            inputs = jax.vmap(self._draw)(batch.example_keys(jax.random.fold_in(data_key, state.step)))
            batch = batch._replace(inputs=inputs, valid=jnp.ones(inputs.shape[:2], bool))
        method, optimizer = build_method(config, self._summary), make_optimizer(config.train)
        return train_step(method, optimizer, train_key, state, batch, axis)


def _keys(seed: int) -> PRNGKeyArray:
    """For the first weights, for the steps' noise, and for generated data."""
    return jax.random.split(jax.random.key(seed), 3)
