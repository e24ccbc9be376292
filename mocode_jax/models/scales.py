"""Describing each frame at three time scales, so that a faint, slow change stands out beside loud, fast ones."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from mocode_jax.models.autoencoder import Encoder
from mocode_jax.models.transformer import Attended
from mocode_jax.ops import leaky_sums

Memory = tuple[Float[Array, "*batch 5 channels+1"], Float[Array, "*batch channels+1"]]
"""The running sums, and the last frame. The extra channel says whether a frame is valid."""


def describe(
    inputs: Float[Array, "*batch time channels"],
    valid: Bool[Array, "*batch time"],
    scale: int,
    settling: float,
    memory: Memory | None = None,
) -> tuple[Float[Array, "*batch time 3*channels+1"], Memory]:
    """Causal features of standardised channels. Means forget over `scale` frames, a quarter of that, or four times.

    A channel's *activity* is its mean absolute change, and the *overall* activity is their geometric mean.
    The features are each channel's deviation from its mean, in units of its own activity; that mean; its
    drift from the slow mean; and the logarithm of the overall activity. Drift is in units of the overall activity
    over `settling × scale` frames, so it is large only where all has been still for that long.
    """
    frames = jnp.moveaxis(jnp.concatenate([inputs, jnp.ones_like(inputs[..., :1])], -1), -2, 0)
    frames = jnp.where(jnp.moveaxis(valid, -1, 0)[..., None], frames, 0)
    sums, last = memory or (jnp.zeros((*frames.shape[1:-1], 5, frames.shape[-1])), jnp.zeros(frames.shape[1:]))
    before = jnp.concatenate([last[None], frames[:-1]])
    changes = (jnp.abs(frames - before) * before[..., -1:] * frames[..., -1:]).at[..., -1].set(frames[..., -1])

    decay = jnp.exp(-1 / (scale * jnp.array([0.25, 1, 4, 1, settling]))).reshape(*[1] * (sums.ndim - 2), 5, 1)
    sums = leaky_sums(jnp.stack([frames, frames, frames, changes, changes], -2), decay, jnp.asarray(sums))
    fast, mean, slow, activity, lasting = jnp.moveaxis(sums[..., :-1] / jnp.maximum(sums[..., -1:], 1e-12), -2, 0)
    overall, lasting = (jnp.log(x + 1e-3).mean(-1, keepdims=True) for x in (activity, lasting))
    deviation, drift = (frames[..., :-1] - mean) / (activity + 0.05) / 2, (fast - slow) * jnp.exp(-lasting) / 4
    features = [deviation, 2 * mean, drift / jnp.sqrt(1 + jnp.abs(drift) / 2), overall + 3]
    return jnp.moveaxis(jnp.concatenate(features, -1), 0, -2), (sums[-1], frames[-1])


def levelled(features: Float[Array, "*batch features"]) -> Float[Array, "*batch features"]:
    """With deviations pressed towards ±1. They keep their timing, and lose what a sensor's gain or clipping did."""
    deviation, rest = jnp.split(features, [features.shape[-1] // 3], axis=-1)
    return jnp.concatenate([deviation * jax.lax.rsqrt(jnp.square(deviation) + 0.3**2), rest], axis=-1)


def salience(channels: int) -> Float[np.ndarray, " 3*channels+1"]:
    """What each feature is multiplied by before distances are taken. No kind gains from having more channels."""
    return np.sqrt(np.r_[np.repeat([5.3, 0.6, 2.5], channels) / channels, 1 / 9]).astype(np.float32)


class ScaledEncoder(Encoder):
    """An encoder of `describe`'s features. Its history begins with their memory."""

    channels: int = 1
    scale: int = 8
    settling: float = 1.0

    def __call__(
        self,
        inputs: Float[Array, "*batch time channels"],
        valid: Bool[Array, "*batch time"],
        history: list[tuple[Array, Array]] | None = None,
    ) -> Attended:
        features, memory = self.describe(inputs, valid, history[0] if history else None)
        encoded = self.of_features(features, valid, history[1:] if history else None)
        return encoded._replace(history=[memory, *encoded.history])

    def of_features(self, *arguments: object) -> Attended:
        return super().__call__(*arguments)  # type: ignore[arg-type]

    @nn.nowrap
    def describe(self, inputs: Array, valid: Array, memory: Memory | None = None) -> tuple[Array, Memory]:
        return describe(inputs, valid, self.scale, self.settling, memory)

    @nn.nowrap
    def no_history(self, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        memory = np.zeros((5, self.channels + 1), np.float32), np.zeros(self.channels + 1, np.float32)
        return [memory, *super().no_history(width)]
