"""Describing each frame at three time scales, so that a faint, slow change stands out beside loud, fast ones."""

from typing import Annotated

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float
from msgspec import Meta

from mocode_jax.nn.autoencoder import Encoder
from mocode_jax.nn.transformer import TransformerOutput
from mocode_jax.ops import exponential_moving_average
from mocode_jax.settings.fields import Section

State = tuple[Float[Array, "*batch 5 weighted"], Float[Array, "*batch weighted"]]
"""The running sums, and the last frame. The extra channel says whether a frame is valid."""
Gain = Annotated[float, Meta(gt=0, le=1e6)]


class FeatureConfig(Section, frozen=True):
    """Runs in work directory formats 1 and 2 do not store these, and get the defaults. Tune them in a preset."""

    fast: Gain = 0.25
    slow: Gain = 4.0
    """The time constants of the fast and the slow mean, as multiples of the middle one's."""
    deviation_floor: Gain = 0.05
    activity_floor: Gain = 1e-3
    """What is added to a channel's activity before dividing by it, and before taking its logarithm."""
    deviation_gain: Gain = 0.5
    mean_gain: Gain = 2.0
    drift_gain: Gain = 0.25
    drift_knee: Gain = 2.0
    """Drift beyond this grows as its square root."""
    activity_offset: Annotated[float, Meta(ge=-1e6, le=1e6)] = 3.0


def describe(
    inputs: Float[Array, "*batch time channels"],
    valid: Bool[Array, "*batch time"],
    scale: int,
    settling: float,
    config: FeatureConfig,
    state: State | None = None,
) -> tuple[Float[Array, "*batch time 3*channels+1"], State]:
    """Causal features of standardised channels, from exponential moving averages. The middle one has `scale` frames.

    A channel's *activity* is its mean absolute change, and the *overall* activity is their geometric mean.
    The features are each channel's deviation from its mean, in units of its own activity; that mean; its
    drift from the slow mean; and the logarithm of the overall activity. Drift is in units of the overall activity
    over `settling × scale` frames, so it is large only where all has been still for that long.
    """
    frames = jnp.moveaxis(jnp.concatenate([inputs, jnp.ones_like(inputs[..., :1])], -1), -2, 0)
    frames = jnp.where(jnp.moveaxis(valid, -1, 0)[..., None], frames, 0)
    sums, last = state or (jnp.zeros((*frames.shape[1:-1], 5, frames.shape[-1])), jnp.zeros(frames.shape[1:]))
    before = jnp.concatenate([last[None], frames[:-1]])
    changes = (jnp.abs(frames - before) * before[..., -1:] * frames[..., -1:]).at[..., -1].set(frames[..., -1])

    spans = scale * jnp.array([config.fast, 1, config.slow, 1, settling])
    decay = jnp.exp(-1 / spans).reshape(*[1] * (sums.ndim - 2), 5, 1)
    series = jnp.stack([frames, frames, frames, changes, changes], -2)
    averages, sums = exponential_moving_average(series, decay, jnp.asarray(sums))
    fast, mean, slow, activity, lasting = jnp.moveaxis(averages, -2, 0)

    overall, lasting = (jnp.log(x + config.activity_floor).mean(-1, keepdims=True) for x in (activity, lasting))
    deviation = (frames[..., :-1] - mean) / (activity + config.deviation_floor) * config.deviation_gain
    drift = (fast - slow) * jnp.exp(-lasting) * config.drift_gain
    drift /= jnp.sqrt(1 + jnp.abs(drift) / config.drift_knee)
    features = [deviation, config.mean_gain * mean, drift, overall + config.activity_offset]
    return jnp.moveaxis(jnp.concatenate(features, -1), 0, -2), (sums, frames[-1])


class ScaledEncoder(Encoder):
    """An encoder of `describe`'s features. Its cache begins with their state."""

    channels: int = 1
    scale: int = 8
    settling: float = 1.0
    config: FeatureConfig = FeatureConfig()

    def __call__(
        self,
        inputs: Float[Array, "*batch time channels"],
        valid: Bool[Array, "*batch time"],
        kv_cache: list[tuple[Array, Array]] | None = None,
    ) -> TransformerOutput:
        features, state = self.describe(inputs, valid, kv_cache[0] if kv_cache else None)
        encoded = self.of_features(features, valid, kv_cache[1:] if kv_cache else None)
        return encoded._replace(kv_cache=[state, *encoded.kv_cache])

    def of_features(self, *arguments: object) -> TransformerOutput:
        return super().__call__(*arguments)  # type: ignore[arg-type]

    @nn.nowrap
    def describe(self, inputs: Array, valid: Array, state: State | None = None) -> tuple[Array, State]:
        return describe(inputs, valid, self.scale, self.settling, self.config, state)

    @nn.nowrap
    def init_cache(self, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
        state = np.zeros((5, self.channels + 1), np.float32), np.zeros(self.channels + 1, np.float32)
        return [state, *super().init_cache(width)]
