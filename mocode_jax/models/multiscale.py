"""Our variant of MotionCode. Its codes keep slow, faint motion, and are much the same whatever a sensor's gain."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray, Scalar

from mocode_jax.batch import Batch
from mocode_jax.models.axis import ALONE, Axis
from mocode_jax.models.causal import apply, over_frames, position_error
from mocode_jax.models.chunks import causal_chunks, joined
from mocode_jax.models.method import Metrics, Variables, global_mean, weigh
from mocode_jax.models.motion_code import MotionCode, Seen, latent_terms
from mocode_jax.models.scales import ScaledEncoder, levelled, salience
from mocode_jax.ops import quantize
from mocode_jax.ops.precision import full_precision

KEPT = 4
"""The network trains on one such part of each crop. What comes before it only fills the running means."""
BANDWIDTH, TEMPERATURE = 0.3, 0.25


@dataclass(frozen=True)
class Multiscale(MotionCode):
    """Two copies of a crop get random gains and offsets. The codes of each must give back the crop's own features.

    Those are of `Batch.relative` where there is one. The encoder is not told the subject, and learns to discount it.

    Attributes:
        gain, offset: Deviations of each channel's log gain and offset, in units of the standardised inputs.
    """

    encoder: ScaledEncoder
    weights: Mapping[str, float] = field(compare=False)  # type: ignore[assignment]
    gain: float = field(compare=False)
    offset: float = field(compare=False)

    def loss(
        self, variables: Variables, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Scalar, tuple[Metrics, Seen]]:
        params = variables.params
        features, own, batch = jax.vmap(self._views, out_axes=(1, 0, 0))(batch, batch.example_keys(key))
        valid = jnp.broadcast_to(batch.valid, features.shape[:-1])
        latents = apply(self.encoder, params["encoder"], features, valid, method="of_features").outputs
        vectors, codes = quantize(latents, params["codebook"])
        decoded = apply(self.decoder, params["decoder"], vectors).outputs
        scales = salience(self.encoder.channels)[None, None]

        def of_view(latents: Array, vectors: Array, codes: Array, decoded: Array) -> Metrics:
            motion, described = jnp.split(decoded, [self.decoder.outputs - own.shape[-1]], axis=-1)
            return {
                "features": over_frames(jnp.square((described - own) * scales).sum(-1, keepdims=True), batch, axis),
                "position": position_error(motion, batch, axis),
                **latent_terms(latents, vectors, params["codebook"][codes], batch, axis),
            }

        views = [of_view(*(x[i] for x in (latents, vectors, codes, decoded))) for i in range(2)]
        terms = jax.tree.map(lambda first, second: (first + second) / 2, *views)
        terms |= neighbour_terms(latents, own * scales, batch, self.encoder.scale, axis)
        loss, metrics = weigh(terms, self.weights)
        return loss, (metrics, Seen(latents[0], codes[0], batch))

    def decode(self, variables: Variables, representation: np.ndarray) -> Float[np.ndarray, "time outputs"]:
        return super().decode(variables, representation)[:, : -len(salience(self.encoder.channels))]

    def engineered(
        self, inputs: Float[np.ndarray, "time channels"], valid: Bool[np.ndarray, " time"]
    ) -> Float[np.ndarray, "time features"]:
        """What the encoder is given before anything is learned: a baseline."""
        memory = self.no_history(self.encoder)[0]
        return joined(causal_chunks(self._describe_chunk, memory, inputs, valid), len(inputs))

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def _describe_chunk(self, memory: Any, inputs: Array, valid: Array) -> tuple[Array, Any]:
        return self.encoder.describe(inputs, valid, memory)

    def _views(self, crop: Batch, key: PRNGKeyArray) -> tuple[Array, Array, Batch]:
        """For a random part of one crop: the features of two disturbed copies, its own features, and itself."""
        (time, channels), (start_key, key) = crop.inputs.shape, jax.random.split(key)
        gain, offset = jax.random.normal(key, (2, 2, 1, channels))
        inputs, own = jnp.asarray(crop.inputs)[None], crop.inputs if crop.relative is None else crop.relative
        copies = jnp.concatenate([inputs * jnp.exp(self.gain * gain) + self.offset * offset, own[None]])
        features, _ = self.encoder.describe(copies, jnp.broadcast_to(crop.valid, (3, time)))

        size, end = max(2, time // KEPT), time - jnp.argmax(crop.valid[::-1])
        start = (jax.random.uniform(start_key) * jnp.maximum(end - size + 1, 0)).astype(jnp.int32)
        cut = partial(jax.lax.dynamic_slice_in_dim, start_index=start, slice_size=size)
        features = cut(features, axis=1)
        return features[:2], levelled(features[2]), jax.tree.map(lambda x: cut(x) if x.ndim else x, crop)


def neighbour_terms(
    latents: Float[Array, "2 batch time width"],
    features: Float[Array, "batch time features"],
    batch: Batch,
    reach: int,
    axis: Axis = ALONE,
) -> Metrics:
    """Cross-entropies between ways of picking a neighbour for each frame, from the valid frames of all devices.

        found[i, j] ∝ exp(cos(first copy's latent i, second copy's latent j) / TEMPERATURE)
        `similarity` wants[i, j] ∝ exp(−‖fᵢ − fⱼ‖² / BANDWIDTH)
        `persistence` wants[i, j] ∝ 1 if j is within `reach` frames of i, in the same crop

    Unlike plain contrast they leave alike frames together, so stillness is not spread over the codebook.
    Only every second frame takes part, since the next says much the same.
    """
    crops, times = jnp.meshgrid(batch.place, jnp.arange(features.shape[1]), indexing="ij")
    first, second, features, valid, crops, times = (
        jax.lax.collapse(jnp.asarray(x)[:, ::2], 0, 2) for x in (*latents, features, batch.valid, crops, times)
    )
    first, second = (x * jax.lax.rsqrt(jnp.square(x).sum(1, keepdims=True) + 1e-12) for x in (first, second))
    others, counted = axis.gather(features), axis.gather(valid)[None]
    logits = first @ axis.gather(second).T / TEMPERATURE
    total = jnp.log(jnp.where(counted, jnp.exp(logits), 0).sum(1) + 1e-12)  # cosines are bounded: no shift is needed

    nearness = 2 * jnp.matmul(features, others.T, precision="highest") - jnp.square(others).sum(1)[None]
    close = counted & (crops[:, None] == axis.gather(crops)[None])
    close &= jnp.abs(times[:, None] - axis.gather(times)[None]) <= reach
    wanted = {
        "similarity": jax.nn.softmax(jnp.where(counted, nearness / BANDWIDTH, -1e30)),
        "persistence": close / jnp.maximum(close.sum(1, keepdims=True), 1),
    }
    return {name: global_mean(total - (shares * logits).sum(1), valid, axis) for name, shares in wanted.items()}
