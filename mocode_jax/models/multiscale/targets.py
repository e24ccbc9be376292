"""What multiscale codes are trained to give back, and which frames they are to keep together."""

from typing import Annotated

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float
from msgspec import Meta

from mocode_jax.batch import Batch
from mocode_jax.models.base import Metrics
from mocode_jax.ops.collectives import ALONE, Axis, global_mean
from mocode_jax.settings.fields import Role, Section, Weight

Constant = Annotated[float, Meta(gt=0, le=1e6), Role.TRACED]


class TargetConfig(Section, frozen=True):
    """Runs in work directory formats 1 and 2 do not store these, and get the defaults. Tune them in a preset."""

    parts: Annotated[int, Meta(ge=1, le=1000), Role.TRAINING] = 4
    """The network trains on one such part of each crop. What comes before it only fills the moving averages."""
    softness: Constant = 0.3
    deviation: Weight = 5.3
    mean: Weight = 0.6
    drift: Weight = 2.5
    activity: Weight = 1 / 9
    bandwidth: Constant = 0.3
    temperature: Constant = 0.25

    def soft_signs(self, features: Float[Array, "*batch features"]) -> Float[Array, "*batch features"]:
        """With deviations pressed towards ±1. They keep their timing, and lose what a sensor's gain or clipping did."""
        deviation, rest = jnp.split(features, [features.shape[-1] // 3], axis=-1)
        return jnp.concatenate([deviation * jax.lax.rsqrt(jnp.square(deviation) + self.softness**2), rest], axis=-1)

    def scales(self, channels: int) -> Float[Array, " features"]:
        """What each feature is multiplied by before distances are taken. No kind gains from having more channels."""
        weights = jnp.array([self.deviation, self.mean, self.drift]).repeat(channels) / channels
        return jnp.sqrt(jnp.append(weights, self.activity))


def neighbour_terms(
    latents: Float[Array, "2 batch time width"],
    features: Float[Array, "batch time features"],
    batch: Batch,
    reach: int,
    config: TargetConfig,
    axis: Axis = ALONE,
) -> Metrics:
    """Cross-entropies between ways of picking a neighbour for each frame, from the valid frames of all devices.

        found[i, j] ∝ exp(cos(first copy's latent i, second copy's latent j) / temperature)
        `similarity` wants[i, j] ∝ exp(−‖fᵢ − fⱼ‖² / bandwidth)
        `persistence` wants[i, j] ∝ 1 if j is within `reach` frames of i, in the same crop

    Unlike InfoNCE they leave alike frames together, so stillness is not spread over the codebook.
    Only every second frame takes part, since the next says much the same.
    """
    crops, times = jnp.meshgrid(batch.example_index, jnp.arange(features.shape[1]), indexing="ij")
    first, second, features, valid, crops, times = (
        jax.lax.collapse(jnp.asarray(x)[:, ::2], 0, 2) for x in (*latents, features, batch.valid, crops, times)
    )
    first, second = (x * jax.lax.rsqrt(jnp.square(x).sum(1, keepdims=True) + 1e-12) for x in (first, second))
    others, counted = axis.gather(features), axis.gather(valid)[None]
    logits = first @ axis.gather(second).T / config.temperature
    total = jnp.log(jnp.where(counted, jnp.exp(logits), 0).sum(1) + 1e-12)  # cosines are bounded: no shift is needed

    nearness = 2 * jnp.matmul(features, others.T, precision="highest") - jnp.square(others).sum(1)[None]
    close = counted & (crops[:, None] == axis.gather(crops)[None])
    close &= jnp.abs(times[:, None] - axis.gather(times)[None]) <= reach
    wanted = {
        "similarity": jax.nn.softmax(jnp.where(counted, nearness / config.bandwidth, -1e30)),
        "persistence": close / jnp.maximum(close.sum(1, keepdims=True), 1),
    }
    return {name: global_mean(total - (shares * logits).sum(1), valid, axis) for name, shares in wanted.items()}
