"""MCAE and its multi-point form MCAE-MP (Xu, Shen, Wong and Kankanhalli, 2021). The network is `nn.MCAE`."""

from typing import TYPE_CHECKING, Annotated, Literal

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float
from msgspec import Meta
from msgspec.structs import asdict

from mocode_jax.models.base import Variables
from mocode_jax.models.contrastive.augmentation import Warp
from mocode_jax.models.contrastive.two_views import ContrastiveConfig, TwoViews
from mocode_jax.nn.capsules import MCAE
from mocode_jax.settings.fields import Positive, Role, Section, Share, Weight
from mocode_jax.settings.registry import register_model
from mocode_jax.settings.sections import TrainConfig

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from mocode_jax.data.stats import DatasetStats


class McaeWeights(Section, frozen=True):
    snippet: Weight = 10.0
    segment: Weight = 5.0
    smoothness: Weight = 0.5
    sparsity: Weight = 0.05
    contrast: Weight = 1.0
    track_contrast: Annotated[Weight, Role.STATIC_ZERO] = 0.0


class WarpConfig(Section, frozen=True):
    enabled: Annotated[bool, Role.TRAINING] = False
    shear: Annotated[Share, Role.TRACED] = 0.3
    crop: Annotated[Share, Role.TRACED] = 0.0
    reverse: Annotated[Share, Role.TRACED] = 0.0


@register_model("mcae")
class McaeConfig(ContrastiveConfig, frozen=True):
    snippet_length: Annotated[int, Meta(ge=2, le=256)] = 8
    snippet_capsules: Annotated[int, Meta(ge=1, le=1024)] = 8
    segment_capsules: Annotated[int, Meta(ge=1, le=4096)] = 80
    pose_limit: Positive = 1.5
    segment_encoder: Literal["lstm", "pooled"] = "lstm"
    canonical: bool = False
    noise: Weight = 2.0
    loss: McaeWeights = McaeWeights()
    warp: WarpConfig = WarpConfig()

    def check(self, train: TrainConfig) -> None:
        super().check(train)
        if train.frames % (length := self.snippet_length):
            raise ValueError(f"train.frames={train.frames} must be a multiple of model.snippet_length={length}")

    def build(self, stats: "DatasetStats", train: TrainConfig) -> "Mcae":
        layout, pooled, weights = stats.clip_layout, self.segment_encoder == "pooled", asdict(self.loss)
        sizes = train.frames, self.snippet_length, self.snippet_capsules, self.segment_capsules
        network = MCAE(*sizes, self.pose_limit, jnp.dtype(train.dtype), pooled)
        if isinstance(self.loss.track_contrast, float) and not self.loss.track_contrast:  # it is costly
            del weights["track_contrast"]
        warp = Warp(self.warp.shear, self.warp.crop, self.warp.reverse) if self.warp.enabled else None
        return Mcae(network, layout[:3], weights, warp, self.canonical, layout.torso, self.noise, 0.5 * pooled)


class Mcae(TwoViews):
    def figures(self, variables: Variables, inputs: Float[np.ndarray, "batch time channels"]) -> "dict[str, Figure]":
        from mocode_jax.models.mcae.figures import capsule_figures  # Matplotlib is slow to import

        return capsule_figures(self, variables, inputs)
