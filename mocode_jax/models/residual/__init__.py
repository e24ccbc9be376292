"""Our general recipe: codes in levels. The first say what is being done, and the rest carry the motion's detail."""

import math
from typing import TYPE_CHECKING, Annotated

import jax.numpy as jnp
from msgspec import Meta

from mocode_jax.models.causal import TransformerConfig
from mocode_jax.models.residual.contrast import ContrastConfig
from mocode_jax.models.residual.features import AugmentationConfig, FeatureExtractor
from mocode_jax.models.residual.filterbank import Filterbank, FilterConfig
from mocode_jax.models.residual.method import ResidualCodes, ResidualWeights
from mocode_jax.models.residual.networks import FeatureEncoder, PatchDecoder
from mocode_jax.models.residual.signals import Signals
from mocode_jax.models.residual.statistics import Levels
from mocode_jax.settings.fields import Auto, DataSize, Frames, Role
from mocode_jax.settings.registry import register_model
from mocode_jax.settings.sections import TrainConfig

if TYPE_CHECKING:
    from mocode_jax.data.stats import DatasetStats

TOKEN_RATE, MOST_LEVELS = 10, 16


def _stride(size: DataSize) -> int:
    return max(1, round(size.rate / TOKEN_RATE))


def _codes(size: DataSize) -> int:
    return max(32, min(2 ** round(1.5 + math.log2(size.frames / _stride(size)) / 2), 256))


@register_model("residual")
class ResidualConfig(TransformerConfig, frozen=True):
    width: Annotated[int, Meta(ge=2, le=8192)] = 64
    heads: Annotated[int, Meta(ge=1, le=128)] = 2
    encoder_layers: Annotated[int, Meta(ge=1, le=128)] = 1
    decoder_layers: Annotated[int, Meta(ge=1, le=128)] = 1
    encoder_window: Frames = 4
    decoder_window: Frames = 4
    stride: Annotated[int, Meta(ge=1, le=1000), Auto(_stride)] = 1
    hidden: Annotated[int, Meta(ge=1, le=65_536)] = 192
    codes: Annotated[int, Meta(ge=2, le=65_536), Auto(_codes)] = 256
    latent_levels: Annotated[int, Meta(ge=1, le=MOST_LEVELS - 1)] = 4
    bitrate: Annotated[float, Meta(gt=0, le=1e9)] = 1000.0
    linear_share: Annotated[float, Meta(ge=0, le=1)] = 0.35
    by_subject: Annotated[bool, Role.TRAINING] = True
    filters: FilterConfig = FilterConfig()
    contrast: ContrastConfig = ContrastConfig()
    augmentation: AugmentationConfig = AugmentationConfig()
    loss: ResidualWeights = ResidualWeights()

    def build(self, stats: "DatasetStats", train: TrainConfig) -> ResidualCodes:
        stride, dtype = self.stride, jnp.dtype(train.dtype)
        windows = [max(1, round(frames / stride)) for frames in (self.encoder_window, self.decoder_window)]
        targets = stride * len(stats.targets.mean) if stats.targets else 0
        encoder = FeatureEncoder(
            self.width, self.encoder_layers, self.heads, windows[0], dtype, self.hidden, self.width // 2
        )
        decoder = PatchDecoder(self.width, self.decoder_layers, self.heads, windows[1], dtype, targets)
        signals = Signals(stats.preprocessing.parts, stats.preprocessing.channels, stats.rate, stats.inputs)
        extractor = FeatureExtractor(signals, Filterbank(self.filters, stride))
        affordable = int(self.bitrate * stride / stats.rate / math.log2(self.codes) + 1e-6)
        levels = Levels(self.codes, self.latent_levels, max(1, min(affordable, MOST_LEVELS) - self.latent_levels))
        training = self.loss, self.contrast, self.augmentation, self.by_subject
        return ResidualCodes(encoder, decoder, extractor, levels, self.linear_share, *training)
