"""From a config and training recordings to the method, its batches and its starting point."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import msgspec

from mocode_jax.batch import Batch
from mocode_jax.configs.schema import Config
from mocode_jax.data.crops import Crops
from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import form_sets
from mocode_jax.data.summary import Summary
from mocode_jax.models.autoencoder import Decoder, Encoder
from mocode_jax.models.codebook import Codebook
from mocode_jax.models.method import AxisName, Metrics, Variables
from mocode_jax.models.motion_code import MotionCode, Weights
from mocode_jax.training.step import State, make_optimizer, train_step

START_FRAMES = 32_768
"""About how much data a model may look at to initialise itself."""


def build_method(config: Config, summary: Summary, groups: int = 1) -> MotionCode:
    model, dtype = config.model, jnp.dtype(config.train.dtype)
    epoch_steps = math.ceil(summary.frames / (config.train.batch * config.train.frames))
    outputs = len((summary.targets or summary.inputs).mean)
    return MotionCode(
        Encoder(model.width, model.encoder_layers, model.heads, model.encoder_window, dtype),
        Decoder(outputs, model.decoder_layers, model.heads, model.decoder_window, dtype),
        Codebook(
            size=model.codes,
            from_data=model.codebook_start == "data",
            revive_after=model.revive_after,
            groups=groups,
            epoch_steps=epoch_steps if model.restriction.enabled else 0,
            coverage=model.restriction.coverage,
        ),
        Weights(**msgspec.structs.asdict(model.loss)),
    )


class Experiment:
    """Everything that the config and the training recordings determine. It holds no mutable state."""

    def __init__(self, config: Config, recordings: Sequence[Recording], summary: Summary) -> None:
        self.config = config
        groups = form_sets(recordings, config.model.restriction.subjects, config.seed)
        self.method = build_method(config, summary, groups=int(groups.max()) + 1)
        self._crops = Crops(recordings, summary, groups, config.train.frames, config.seed)
        self._optimizer = make_optimizer(config.train)
        self._start_key, self._train_key = jax.random.split(jax.random.key(config.seed))

    def untrained(self) -> Variables:
        sample = self._crops.batch(0, size=math.ceil(START_FRAMES / self.config.train.frames))
        return jax.jit(self.method.start)(sample, self._start_key)

    def start(self) -> State:
        variables = self.untrained()
        return State(jnp.zeros((), jnp.int32), variables, jax.jit(self._optimizer.init)(variables.params))

    def batch(self, step: int) -> Batch:
        """The global batch of a step. Steps count from 1."""
        return self._crops.batch(step, self.config.train.batch)

    def step(self, state: State, batch: Batch, axis: AxisName = ()) -> tuple[State, Metrics]:
        return train_step(self.method, self._optimizer, self._train_key, state, batch, axis)
