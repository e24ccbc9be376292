"""Layers of windowed causal self-attention (§3.2)."""

from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from mocode_jax.models.layers import Dense, relu
from mocode_jax.ops import sinusoids, windowed_causal_attention

History = tuple[Float[Array, "*batch past heads dim"], Float[Array, "*batch past heads dim"]]
"""One layer's keys and values for the last `window - 1` frames."""


class Attended(NamedTuple):
    """A stack's results. Under `jit`, those that go unused cost nothing."""

    outputs: Float[Array, "*batch time width"]
    history: list[History]
    """Pass it with the next chunk to continue the same recordings."""
    weights: list[Float[Array, "*batch time heads window"]]


class Layer(nn.Module):
    """Pre-norm attention, then a feed-forward network four times as wide."""

    heads: int
    window: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "*batch time width"], history: History | None
    ) -> tuple[Float[Array, "*batch time width"], History, Float[Array, "*batch time heads window"]]:
        *lead, time, width = x.shape
        dim = width // self.heads
        rows = x.reshape(-1, width)  # XLA's CPU kernels are much faster on two axes

        project = Dense(3 * width, norm=True, name="qkv")
        q, k, v = (part.reshape(*lead, time, self.heads, dim) for part in jnp.split(project(rows), 3, axis=1))
        # Positions are added to the keys' input. The projection is linear, so it is applied to them once.
        lag_keys = sinusoids(self.window, width) @ project.get_variable("params", "kernel")[:, width : 2 * width]
        lag_keys = lag_keys.reshape(self.window, self.heads, dim).astype(x.dtype)
        history = history or (jnp.zeros((*lead, self.window - 1, self.heads, dim), x.dtype),) * 2
        mixed, weights = windowed_causal_attention(
            q, k, v, self.window, lag_keys=lag_keys, history=history, return_weights=True
        )
        rows += Dense(width, name="mix")(mixed.reshape(rows.shape))

        hidden = relu(Dense(4 * width, norm=True, name="expand")(rows))
        rows += Dense(width, name="contract")(hidden)
        k, v = (jnp.concatenate(pair, -3)[..., time:, :, :] for pair in zip(history, (k, v), strict=True))
        return rows.reshape(x.shape), (k, v), weights


class Transformer(nn.Module):
    """A stack whose receptive field is exactly `layers × (window − 1) + 1` frames."""

    layers: int
    heads: int
    window: int

    @nn.compact
    def __call__(self, x: Float[Array, "*batch time width"], history: list[History] | None = None) -> Attended:
        histories, weights = [], []
        for i in range(self.layers):
            layer = Layer(self.heads, self.window, name=f"layer_{i}")
            x, layer_history, layer_weights = layer(x, history[i] if history else None)
            histories.append(layer_history)
            weights.append(layer_weights)
        return Attended(x, histories, weights)
