"""The continuous counterpart of MotionCode that the paper's Fig. 3 compares it with."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray, Scalar
from msgspec.structs import asdict

from mocode_jax.batch import Batch
from mocode_jax.models.base import Metrics, Tree, Variables, weigh
from mocode_jax.models.causal import (
    CausalAutoencoder,
    TransformerConfig,
    over_frames,
    position_error,
    run,
    velocity_error,
)
from mocode_jax.nn.layers import Dense
from mocode_jax.ops.collectives import ALONE, Axis
from mocode_jax.settings.fields import Section, Weight
from mocode_jax.settings.registry import register_model
from mocode_jax.settings.sections import TrainConfig

if TYPE_CHECKING:
    from mocode_jax.data.stats import DatasetStats


class VaeWeights(Section, frozen=True):
    position: Weight = 1.0
    velocity: Weight = 1.0
    divergence: Weight = 0.1


@register_model("vae")
class VaeConfig(TransformerConfig, frozen=True):
    loss: VaeWeights = VaeWeights()

    def build(self, stats: "DatasetStats", train: TrainConfig) -> "VAE":
        return VAE(*self.networks(stats, train), asdict(self.loss))


@dataclass(frozen=True)
class VAE(CausalAutoencoder):
    """The same encoder and decoder with a Gaussian between them. A frame is encoded as its mean."""

    weights: Mapping[str, float | Scalar] = field(compare=False)
    """Of `position`, `velocity` and `divergence`."""

    def init(self, batch: Batch, key: PRNGKeyArray) -> Variables:
        encoder_key, decoder_key, posterior_key = jax.random.split(key, 3)
        encoded, encoder = self.encoder.init_with_output(encoder_key, batch.inputs, batch.valid)
        decoder = self.decoder.init(decoder_key, encoded.outputs)
        posterior = Dense(2 * self.encoder.width).init(posterior_key, encoded.outputs[0])
        parts = {"encoder": encoder, "decoder": decoder, "posterior": posterior}
        return Variables({name: part["params"] for name, part in parts.items()}, {})

    def loss(
        self, variables: Variables, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Scalar, tuple[Metrics, None]]:
        params = variables.params
        latents = run(self.encoder, params["encoder"], batch.inputs, batch.valid).outputs
        mean, log_variance = self.posterior(params, latents)
        noise = jax.vmap(lambda key: jax.random.normal(key, mean.shape[1:]))(batch.example_keys(key))
        decoded = run(self.decoder, params["decoder"], mean + jnp.exp(log_variance / 2) * noise).outputs
        terms = {
            "position": position_error(decoded, batch, axis),
            "velocity": velocity_error(decoded, batch, axis),
            "divergence": over_frames((jnp.square(mean) + jnp.expm1(log_variance) - log_variance) / 2, batch, axis),
        }
        loss, metrics = weigh(terms, self.weights)
        return loss, (metrics, None)

    def posterior(self, params: Tree, latents: Float[Array, "*batch width"]) -> list[Float[Array, "*batch width"]]:
        """The mean and the logarithm of the variance."""
        width = self.encoder.width
        both: Any = Dense(2 * width).apply({"params": params["posterior"]}, latents.reshape(-1, width))
        return [part.reshape(latents.shape) for part in jnp.split(both, 2, axis=1)]

    def represent(self, variables: Variables, latents: Float[Array, "*time width"]) -> Float[Array, "*time width"]:
        return self.posterior(variables.params, latents)[0]

    def vectors(self, variables: Variables, representation: Any) -> Any:
        return representation
