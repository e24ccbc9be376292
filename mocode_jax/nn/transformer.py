"""Layers of windowed causal self-attention (§3.2)."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float

from mocode_jax.nn.layers import Dense, relu
from mocode_jax.ops import sinusoids, windowed_causal_attention

KVCache = tuple[Float[Array, "*batch past heads dim"], Float[Array, "*batch past heads dim"]]
"""One layer's keys and values for the last `window - 1` frames."""


class TransformerOutput(NamedTuple):
    """A stack's results. Under `jit`, those that go unused cost nothing."""

    outputs: Float[Array, "*batch time width"]
    kv_cache: list[Any]
    """A `KVCache` for each layer. Pass it with the next chunk to continue the same recordings."""
    weights: list[Float[Array, "*batch time heads window"]]


class TransformerLayer(nn.Module):
    """Pre-norm attention, then a feed-forward network four times as wide."""

    heads: int
    window: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "*batch time width"], kv_cache: KVCache | None
    ) -> tuple[Float[Array, "*batch time width"], KVCache, Float[Array, "*batch time heads window"]]:
        *lead, time, width = x.shape
        dim = width // self.heads
        rows = x.reshape(-1, width)  # XLA's CPU kernels are much faster on two axes

        project = Dense(3 * width, norm=True, name="qkv")
        q, k, v = (part.reshape(*lead, time, self.heads, dim) for part in jnp.split(project(rows), 3, axis=1))
        # Positions are added to the keys' input. The projection is linear, so it is applied to them once.
        lag_keys = sinusoids(self.window, width) @ project.get_variable("params", "kernel")[:, width : 2 * width]
        lag_keys = lag_keys.reshape(self.window, self.heads, dim).astype(x.dtype)
        kv_cache = kv_cache or (jnp.zeros((*lead, self.window - 1, self.heads, dim), x.dtype),) * 2
        attended, weights = windowed_causal_attention(
            q, k, v, self.window, lag_keys=lag_keys, history=kv_cache, return_weights=True
        )
        rows += Dense(width, name="out_proj")(attended.reshape(rows.shape))

        hidden = relu(Dense(4 * width, norm=True, name="mlp_in")(rows))
        rows += Dense(width, name="mlp_out")(hidden)
        k, v = (jnp.concatenate(pair, -3)[..., time:, :, :] for pair in zip(kv_cache, (k, v), strict=True))
        return rows.reshape(x.shape), (k, v), weights


class Transformer(nn.Module):
    """A stack whose receptive field is exactly `layers × (window − 1) + 1` frames."""

    layers: int
    heads: int
    window: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "*batch time width"], kv_cache: list[KVCache] | None = None
    ) -> TransformerOutput:
        caches, weights = [], []
        for i in range(self.layers):
            layer = TransformerLayer(self.heads, self.window, name=f"layer_{i}")
            x, layer_cache, layer_weights = layer(x, kv_cache[i] if kv_cache else None)
            caches.append(layer_cache)
            weights.append(layer_weights)
        return TransformerOutput(x, caches, weights)
