"""Our variant of MotionCode. Its codes keep slow, faint motion, and are much the same whatever a sensor's gain."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Scalar
from msgspec import Meta
from msgspec.structs import asdict

from mocode_jax.batch import Batch
from mocode_jax.models.base import Metrics, Variables, weigh
from mocode_jax.models.causal import over_frames, position_error, run
from mocode_jax.models.chunks import causal_chunks, joined
from mocode_jax.models.motion_code import Aux, CodeConfig, MotionCode, latent_terms
from mocode_jax.models.multiscale.features import FeatureConfig, ScaledEncoder
from mocode_jax.models.multiscale.targets import TargetConfig, neighbour_terms
from mocode_jax.ops import quantize
from mocode_jax.ops.collectives import ALONE, Axis
from mocode_jax.ops.precision import full_precision
from mocode_jax.settings.fields import Frames, Role, Section, Weight
from mocode_jax.settings.registry import register_model
from mocode_jax.settings.sections import TrainConfig

if TYPE_CHECKING:
    from mocode_jax.data.stats import DatasetStats


class MultiscaleWeights(Section, frozen=True):
    features: Weight = 1.0
    position: Weight = 0.02
    similarity: Weight = 0.25
    persistence: Weight = 0.35
    commitment: Weight = 1.0
    codebook: Weight = 1.0
    variation: Weight = 0.3


class AugmentationConfig(Section, frozen=True):
    """Deviations of each channel's random log gain and offset, in units of the standardised inputs."""

    gain: Annotated[float, Meta(ge=0, le=5), Role.TRACED] = 0.5
    offset: Weight = 0.3


@register_model("multiscale")
class MultiscaleConfig(CodeConfig, frozen=True):
    scale: Frames = 8
    settling: Annotated[float, Meta(ge=1, le=1000)] = 1.0
    inputs: FeatureConfig = FeatureConfig()
    targets: TargetConfig = TargetConfig()
    loss: MultiscaleWeights = MultiscaleWeights()
    disturbance: AugmentationConfig = AugmentationConfig()

    def build(self, stats: "DatasetStats", train: TrainConfig) -> "Multiscale":
        (plain, decoder), channels = self.networks(stats, train), len(stats.channels)
        sizes = plain.width, plain.layers, plain.heads, plain.window, plain.dtype
        encoder = ScaledEncoder(*sizes, channels, self.scale, self.settling, self.inputs)
        decoder = decoder.clone(outputs=decoder.outputs + 3 * channels + 1)
        training = self.loss, self.by_subject, self.disturbance, self.targets
        return Multiscale(encoder, decoder, self.codebook(stats), *training)


@dataclass(frozen=True)
class Multiscale(MotionCode):
    """Two copies of a crop get random gains and offsets. The codes of each must give back the crop's own features.

    Those are of `Batch.subject_inputs` if there are any. The encoder is not told the subject, and learns to ignore it.
    """

    encoder: ScaledEncoder
    weights: MultiscaleWeights = field(compare=False)  # type: ignore[assignment]
    augmentation: AugmentationConfig = field(default=AugmentationConfig(), compare=False)
    targets: TargetConfig = field(default=TargetConfig(), compare=False)

    @property
    def standardizes_by_subject(self) -> bool:
        return self.by_subject

    def loss(
        self, variables: Variables, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Scalar, tuple[Metrics, Aux]]:
        params = variables.params
        features, own, batch = jax.vmap(self._views, out_axes=(1, 0, 0))(batch, batch.example_keys(key))
        valid = jnp.broadcast_to(batch.valid, features.shape[:-1])
        latents = run(self.encoder, params["encoder"], features, valid, method="of_features").outputs
        vectors, codes = quantize(latents, params["codebook"])
        decoded = run(self.decoder, params["decoder"], vectors).outputs
        scales = self.targets.scales(self.encoder.channels)[None, None]

        def of_view(latents: Array, vectors: Array, codes: Array, decoded: Array) -> Metrics:
            motion, described = jnp.split(decoded, [self.decoder.outputs - own.shape[-1]], axis=-1)
            return {
                "features": over_frames(jnp.square((described - own) * scales).sum(-1, keepdims=True), batch, axis),
                "position": position_error(motion, batch, axis),
                **latent_terms(latents, vectors, params["codebook"][codes], batch, axis),
            }

        views = [of_view(*(x[i] for x in (latents, vectors, codes, decoded))) for i in range(2)]
        terms = jax.tree.map(lambda first, second: (first + second) / 2, *views)
        terms |= neighbour_terms(latents, own * scales, batch, self.encoder.scale, self.targets, axis)
        loss, metrics = weigh(terms, asdict(self.weights))
        return loss, (metrics, Aux(latents[0], codes[0], batch))

    def decode(self, variables: Variables, codes: np.ndarray) -> Float[np.ndarray, "time outputs"]:
        return super().decode(variables, codes)[:, : -(3 * self.encoder.channels + 1)]

    @property
    def engineered(self) -> Callable[..., Any]:
        return self._features

    def _features(
        self, inputs: Float[np.ndarray, "time channels"], valid: Bool[np.ndarray, " time"]
    ) -> Float[np.ndarray, "time features"]:
        state = self.init_cache()[0]
        return joined(causal_chunks(self._describe_chunk, state, inputs, valid), len(inputs))

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def _describe_chunk(self, state: Any, inputs: Array, valid: Array) -> tuple[Array, Any]:
        return self.encoder.describe(inputs, valid, state)

    def _views(self, crop: Batch, key: PRNGKeyArray) -> tuple[Array, Array, Batch]:
        """For a random part of one crop: the features of two augmented copies, its own features, and itself."""
        (time, channels), (start_key, key) = crop.inputs.shape, jax.random.split(key)
        gain, offset = jax.random.normal(key, (2, 2, 1, channels))
        inputs, own = (
            jnp.asarray(crop.inputs)[None],
            crop.inputs if crop.subject_inputs is None else crop.subject_inputs,
        )
        copies = jnp.concatenate(
            [inputs * jnp.exp(self.augmentation.gain * gain) + self.augmentation.offset * offset, own[None]]
        )
        features, _ = self.encoder.describe(copies, jnp.broadcast_to(crop.valid, (3, time)))

        size, end = max(2, time // self.targets.parts), time - jnp.argmax(crop.valid[::-1])
        start = (jax.random.uniform(start_key) * jnp.maximum(end - size + 1, 0)).astype(jnp.int32)
        cut = partial(jax.lax.dynamic_slice_in_dim, start_index=start, slice_size=size)
        features = cut(features, axis=1)
        return features[:2], self.targets.soft_signs(features[2]), jax.tree.map(lambda x: cut(x) if x.ndim else x, crop)
