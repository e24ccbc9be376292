"""A model with its own loss: a causal Transformer that learns by forecasting the motion.

python train.py --config examples/forecaster.toml
python probe.py --workdir runs/forecaster
"""

from dataclasses import dataclass

import flax.linen as nn
import jax
import jax.numpy as jnp

import mocode_jax as mc
from mocode_jax.settings import Count, Frames, Weight


@dataclass(frozen=True)
class Forecaster(mc.FrameMethod):
    """Each field is a key under `model`."""

    width: Count = 32
    window: Frames = 16  # `Frames` may be given in seconds
    horizon: Frames = 8
    smoothness: Weight = 0.1  # trials that differ only in a `Weight` train as one program

    @property
    def encoder(self):
        return mc.nn.Encoder(self.width, layers=2, heads=2, window=self.window)

    @property
    def receptive_field(self):
        return 2 * self.window

    def init(self, batch, key):
        first, second = jax.random.split(key)
        encoded, encoder = self.encoder.init_with_output(first, batch.inputs, batch.valid)
        head = nn.Dense(batch.inputs.shape[-1]).init(second, encoded.outputs)
        return mc.Variables(params={"encoder": encoder, "head": head}, statistics={})

    def apply(self, variables, inputs, valid):
        """What `probe`, `report` and `model.embed` read: `[batch, time, width]`."""
        return self.encoder.apply(variables.params["encoder"], inputs, valid).outputs

    def loss(self, variables, batch, key, axis):
        """`batch` is one device's share. `global_mean` averages over the valid frames of all devices."""
        features, ahead = self.apply(variables, batch.inputs, batch.valid), self.horizon
        forecast = nn.Dense(batch.inputs.shape[-1]).apply(variables.params["head"], features[:, :-ahead])
        valid = (batch.valid[:, :-ahead] & batch.valid[:, ahead:])[..., None]
        error = mc.global_mean(jnp.square(forecast - batch.inputs[:, ahead:]), valid, axis)
        change = mc.global_mean(jnp.square(features[:, ahead:] - features[:, :-ahead]), valid, axis)
        return error + self.smoothness * change, ({"error": error, "change": change}, None)
