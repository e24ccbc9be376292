"""MotionCode's encoder and decoder (§3.1). Parameters and results are float32 whatever `dtype` is."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from mocode_jax.nn.layers import EPSILON, Dense
from mocode_jax.nn.transformer import KVCache, Transformer, TransformerOutput


class Stack(nn.Module):
    @nn.nowrap
    def init_cache(self, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        """The keys and values before a recording."""
        empty = np.zeros((self.window - 1, self.heads, width // self.heads), self.dtype)
        return [(empty, empty)] * self.layers


class Encoder(Stack):
    """Frames to latents. The defaults are the paper's."""

    width: int = 256
    layers: int = 6
    heads: int = 4
    window: int = 100
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self,
        inputs: Float[Array, "*batch time channels"],
        valid: Bool[Array, "*batch time"],
        kv_cache: list[KVCache] | None = None,
    ) -> TransformerOutput:
        rows = jnp.where(valid[..., None], inputs, 0).reshape(-1, inputs.shape[-1])
        x = Dense(self.width, name="embed")(rows.astype(self.dtype)).reshape(*valid.shape, self.width)
        stack = Transformer(self.layers, self.heads, self.window, name="stack")(x, kv_cache)
        return stack._replace(outputs=nn.LayerNorm(EPSILON, name="norm")(stack.outputs.astype(jnp.float32)))


class Decoder(Stack):
    """Code vectors, or segment means, to frames. The defaults are the paper's."""

    outputs: int
    layers: int = 6
    heads: int = 4
    window: int = 10
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, vectors: Float[Array, "*batch time width"], kv_cache: list[KVCache] | None = None
    ) -> TransformerOutput:
        stack = Transformer(self.layers, self.heads, self.window, name="stack")(vectors.astype(self.dtype), kv_cache)
        rows = stack.outputs.reshape(-1, vectors.shape[-1]).astype(jnp.float32)
        frames = Dense(self.outputs, norm=True, name="read")(rows)
        return stack._replace(outputs=frames.reshape(*vectors.shape[:-1], self.outputs))
