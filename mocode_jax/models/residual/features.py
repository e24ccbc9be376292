"""What the network is given: standardised features of signals, and their principal components."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from msgspec import Meta

from mocode_jax.models.residual.filterbank import Filterbank
from mocode_jax.models.residual.signals import Signals
from mocode_jax.models.residual.symmetries import symmetries
from mocode_jax.settings.fields import Role, Section, Weight

LIMIT = 8.0
"""Standardised values are clipped here."""
POWER_ITERATIONS = 6


class AugmentationConfig(Section, frozen=True):
    gain: Annotated[float, Meta(ge=0, le=5), Role.TRACED] = 0.2
    offset: Weight = 0.2
    """Deviations of each signal's random log gain and offset, in standard units."""
    dropout: Annotated[float, Meta(ge=0, lt=1), Role.TRACED] = 0.2
    symmetries: Annotated[bool, Role.TRAINING] = True


class Scaler(NamedTuple):
    mean: Float[Array, " size"]
    scale: Float[Array, " size"]

    @classmethod
    def fit(cls, x: Float[Array, "batch time size"], valid: Bool[Array, "batch time"], least: float) -> "Scaler":
        """What varies by less than `least`, or than rounding does, is not blown up."""
        mean, deviation = x.mean((0, 1), where=valid[..., None]), x.std((0, 1), where=valid[..., None])
        return cls(mean, jnp.maximum(deviation, least + 1e-5 * jnp.abs(mean)))

    def __call__(self, x: Float[Array, "time size"]) -> Float[Array, "time size"]:
        return jnp.clip((x - self.mean[None]) / self.scale[None], -LIMIT, LIMIT)


class FeatureStatistics(NamedTuple):
    signals: Scaler
    features: Scaler
    axes: Float[Array, "features components"]
    """Principal axes, scaled so that the components' variances sum to 1."""


@dataclass(frozen=True)
class FeatureExtractor:
    """It takes the frames of whole tokens, after `history` earlier frames."""

    signals: Signals
    filterbank: Filterbank

    @property
    def history(self) -> int:
        return self.filterbank.taps + 1 - self.filterbank.stride

    def fit(
        self,
        frames: Float[Array, "batch time channels"],
        valid: Bool[Array, "batch tokens"],
        size: int,
        key: PRNGKeyArray,
    ) -> FeatureStatistics:
        signals = jax.vmap(lambda x: self.signals(self.signals.in_units(x)))(frames)
        of_signals = Scaler.fit(signals[:, self.filterbank.taps - 1 :: self.filterbank.stride], valid, 1e-12)
        features = jax.vmap(lambda x: self.filterbank(of_signals(x)))(signals)
        of_features = Scaler.fit(features, valid, 0.02)
        rows = jax.lax.collapse(jax.vmap(of_features.__call__)(features) * valid[..., None], 0, 2) / jnp.sqrt(
            valid.sum()
        )
        return FeatureStatistics(of_signals, of_features, principal_axes(rows, size, key))

    def __call__(
        self, statistics: FeatureStatistics, frames: Float[Array, "time channels"]
    ) -> Float[Array, "tokens features"]:
        return statistics.features(self.filterbank(statistics.signals(self.signals(self.signals.in_units(frames)))))

    def augmented(
        self,
        statistics: FeatureStatistics,
        config: AugmentationConfig,
        frames: Float[Array, "time channels"],
        key: PRNGKeyArray,
    ) -> Float[Array, "tokens features"]:
        """The features of another body or sensor that does the same."""
        symmetry_key, sensor_key, dropout_key = jax.random.split(key, 3)
        x, (orders, signs) = self.signals.in_units(frames), symmetries(self.signals.bodies, self.signals.channels)
        if config.symmetries and len(orders) > 1:
            chosen = jax.random.randint(symmetry_key, (), 0, len(orders))
            x = x[:, jnp.asarray(orders)[chosen]] * jnp.asarray(signs)[chosen][None]
        x = statistics.signals(self.signals(x))
        gain, offset = jax.random.normal(sensor_key, (2, 1, x.shape[1]))
        features = statistics.features(self.filterbank(x * jnp.exp(config.gain * gain) + config.offset * offset))
        kept = jax.random.uniform(dropout_key, (1, features.shape[1])) >= config.dropout
        return features * kept / (1 - config.dropout)


def principal_axes(rows: Float[Array, "rows features"], size: int, key: PRNGKeyArray) -> Float[Array, "features size"]:
    """By subspace iteration, which never forms the covariance. Axes beyond the rank are zero."""
    axes = jax.random.normal(key, (rows.shape[1], min(size + 16, rows.shape[1])))
    axes = jax.lax.fori_loop(0, POWER_ITERATIONS, lambda _, axes: jnp.linalg.qr(((rows @ axes).T @ rows).T)[0], axes)
    variances, turn = jnp.linalg.eigh((projected := rows @ axes).T @ projected)
    axes = (axes @ turn)[:, ::-1][:, :size] * jax.lax.rsqrt(variances[-size:].sum() + 1e-6)
    return jnp.pad(axes, ((0, 0), (0, size - axes.shape[1])))
