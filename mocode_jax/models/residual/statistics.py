"""What residual codes keep beside their parameters: the features' scales and axes, and the codebooks."""

from typing import Any, NamedTuple

from mocode_jax.models.base import Variables
from mocode_jax.models.residual.features import FeatureStatistics, Scaler
from mocode_jax.nn.residual_codebooks import ResidualCodebooks


class Levels(NamedTuple):
    codes: int
    latent: int
    """The first levels quantise the encoder's latent."""
    motion: int
    """The others quantise what a linear map of that leaves of the patch."""


class Statistics(NamedTuple):
    """`Variables.statistics`, which is stored as plain dictionaries."""

    features: FeatureStatistics
    latent: ResidualCodebooks
    motion: ResidualCodebooks

    @classmethod
    def of(cls, variables: Variables) -> "Statistics":
        own = variables.statistics
        features = FeatureStatistics(Scaler(**own["signals"]), Scaler(**own["features"]), own["axes"])
        return cls(features, ResidualCodebooks(**own["latent"]), ResidualCodebooks(**own["motion"]))

    def tree(self) -> dict[str, Any]:
        signals, features, axes = self.features
        parts: dict[str, Any] = {"signals": signals, "features": features, "latent": self.latent, "motion": self.motion}
        return {"axes": axes, **{name: part._asdict() for name, part in parts.items()}}
