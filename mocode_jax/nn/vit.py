"""The Vision Transformer (Dosovitskiy et al., 2021)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8


class ViT(nn.Module):
    """Images to the class token's last state. The defaults are ViT-Base's. Pixels are from 0 to 255."""

    size: int = 224
    patch: int = 16
    width: int = 768
    hidden: int = 3072
    layers: int = 12
    heads: int = 12
    epsilon: float = 1e-12
    dtype: DTypeLike = jnp.float32
    pixel_mean: tuple[float, ...] = (127.5, 127.5, 127.5)
    pixel_std: tuple[float, ...] = (127.5, 127.5, 127.5)

    @nn.compact
    def __call__(self, images: UInt8[Array, "batch size size 3"]) -> Float[Array, "batch width"]:
        batch, side = len(images), self.size // self.patch
        mean, std = np.array([self.pixel_mean, self.pixel_std], np.float32).reshape(2, 1, 1, 1, 3)
        pixels = (images / std - mean / std).reshape(batch, side, self.patch, side, self.patch, 3)
        patches = pixels.transpose(0, 1, 3, 5, 2, 4).reshape(batch * side**2, -1)
        x = nn.Dense(self.width, dtype=self.dtype, name="patches")(patches).reshape(batch, -1, self.width)
        token = self.param("token", nn.initializers.zeros, (1, 1, self.width))
        positions = self.param("positions", nn.initializers.zeros, (1, side**2 + 1, self.width))
        rows = (jnp.concatenate([token.repeat(batch, 0), x], axis=1) + positions).reshape(-1, self.width)

        for i in range(self.layers):

            def dense(features: int, name: str, i: int = i) -> nn.Dense:
                return nn.Dense(features, dtype=self.dtype, name=f"{name}_{i}")

            x = self._norm(f"before_{i}")(rows)
            q, k, v = (dense(self.width, name)(x).reshape(batch, side**2 + 1, self.heads, -1) for name in "qkv")
            rows += dense(self.width, "out_proj")(jax.nn.dot_product_attention(q, k, v).reshape(rows.shape))
            x = nn.gelu(dense(self.hidden, "mlp_in")(self._norm(f"after_{i}")(rows)), approximate=False)
            rows += dense(self.width, "mlp_out")(x)
        return self._norm("last")(rows[:: side**2 + 1])

    @nn.nowrap
    def _norm(self, name: str) -> nn.LayerNorm:
        return nn.LayerNorm(self.epsilon, use_fast_variance=False, name=name)
