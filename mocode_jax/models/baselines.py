"""The encoders that MCAE is compared with. They have no decoder, and learn from InfoNCE alone."""

from typing import TYPE_CHECKING, Annotated

import flax.linen as nn
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float
from msgspec import Meta

from mocode_jax.models.contrastive.two_views import ContrastiveConfig, TwoViews
from mocode_jax.nn.tracks import BatchNorm, BiLSTM, HalvingConv, Linear, Training
from mocode_jax.settings.registry import register_model
from mocode_jax.settings.sections import TrainConfig

if TYPE_CHECKING:
    from mocode_jax.data.stats import DatasetStats


@register_model("lstm")
class LstmConfig(ContrastiveConfig, frozen=True):
    features: Annotated[int, Meta(ge=1, le=65_536)] = 2048

    def build(self, stats: "DatasetStats", train: TrainConfig) -> TwoViews:
        return TwoViews(LstmEncoder(self.features, jnp.dtype(train.dtype)), stats.clip_layout[:3], {"contrast": 1.0})


@register_model("conv")
class ConvConfig(ContrastiveConfig, frozen=True):
    features: Annotated[int, Meta(ge=1, le=65_536)] = 1024

    def build(self, stats: "DatasetStats", train: TrainConfig) -> TwoViews:
        return TwoViews(ConvEncoder(self.features, jnp.dtype(train.dtype)), stats.clip_layout[:3], {"contrast": 1.0})


class LstmEncoder(nn.Module):
    features: int
    dtype: DTypeLike = jnp.float32
    noise_size = 0

    @nn.compact
    def __call__(
        self, tracks: Float[Array, "2 frames planes tracks"], training: Training | None
    ) -> tuple[Float[Array, "features planes tracks"], dict[str, Array]]:
        hidden = BiLSTM(256, name="lstm")(tracks.astype(self.dtype))
        return nn.leaky_relu(Linear(self.features, name="read")(hidden)).astype(jnp.float32), {}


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
