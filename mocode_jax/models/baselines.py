"""The encoders that MCAE is compared with. They have no decoder, and learn from contrast alone."""

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float

from mocode_jax.models.tracks import BatchNorm, BiLSTM, HalvingConv, Linear, Training


class LstmEncoder(nn.Module):
    features: int
    dtype: DTypeLike = jnp.float32
    noise_size = 0

    @nn.compact
    def __call__(
        self, tracks: Float[Array, "2 frames planes tracks"], training: Training | None
    ) -> tuple[Float[Array, "features planes tracks"], dict[str, Array]]:
        summary = BiLSTM(256, name="lstm")(tracks.astype(self.dtype))
        return nn.leaky_relu(Linear(self.features, name="read")(summary)).astype(jnp.float32), {}


class ConvEncoder(nn.Module):
    features: int
    dtype: DTypeLike = jnp.float32
    noise_size = 0

    @nn.compact
    def __call__(
        self, tracks: Float[Array, "2 frames planes tracks"], training: Training | None
    ) -> tuple[Float[Array, "features planes tracks"], dict[str, Array]]:
        x = nn.leaky_relu(HalvingConv(48, name="conv_0")(tracks.astype(self.dtype)))
        for i, width in enumerate((96, 192, 384), start=1):
            x = nn.leaky_relu(BatchNorm(name=f"norm_{i}")(HalvingConv(width, name=f"conv_{i}")(x), training))
        return HalvingConv(self.features, name="conv_4")(x).mean(1, dtype=jnp.float32), {}
