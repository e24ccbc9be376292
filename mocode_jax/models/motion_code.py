"""MotionCode (Abe, Sagawa, Ayusawa and Takano, 2023): one discrete code for every frame."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, Scalar

from mocode_jax.batch import Batch
from mocode_jax.models.axis import ALONE, Axis
from mocode_jax.models.causal import CausalAutoencoder, apply, over_frames, over_pairs, position_error, velocity_error
from mocode_jax.models.codebook import Codebook
from mocode_jax.models.method import Metrics, Tree, Variables, weigh
from mocode_jax.ops import nearest_codes, quantize, run_starts, segment_means, total_variation


class Weights(NamedTuple):
    """The weight of each loss term."""

    position: float = 1.0
    velocity: float = 1.0
    commitment: float = 0.25
    codebook: float = 1.0
    variation: float = 0.1
    code_position: float = 0.0
    """Not in the paper: Eq. 4 on the decoding of the codes, which otherwise learns velocities alone."""


class Seen(NamedTuple):
    latents: Float[Array, "batch time width"]
    codes: Int[Array, "batch time"]
    """Unrestricted, as inference would assign them."""
    batch: Batch
    """The frames that they are of."""


@dataclass(frozen=True)
class MotionCode(CausalAutoencoder):
    """The model and its objective, as a `Method`. A frame is encoded as its code."""

    # Only training reads these. Models that differ in nothing else then share their compiled encoding.
    codebook: Codebook = field(compare=False)
    weights: Weights = field(compare=False)

    def start(self, batch: Batch, key: PRNGKeyArray) -> Variables:
        encoder_key, decoder_key, codebook_key = jax.random.split(key, 3)
        encoded, encoder = self.encoder.init_with_output(encoder_key, batch.inputs, batch.valid)
        decoder = self.decoder.init(decoder_key, encoded.outputs)
        vectors, statistics = self.codebook.start(encoded.outputs, batch, codebook_key)
        params = {"encoder": encoder["params"], "decoder": decoder["params"], "codebook": vectors}
        return Variables(params, statistics)

    def loss(
        self, variables: Variables, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Scalar, tuple[Metrics, Seen]]:
        """Eq. 2–8, each term a mean over valid frames and dimensions."""
        params, valid = variables.params, jnp.asarray(batch.valid)
        latents = apply(self.encoder, params["encoder"], batch.inputs, valid).outputs
        allowed = self.codebook.allowed(variables.statistics, batch, key)
        vectors, codes = quantize(latents, params["codebook"], allowed)
        both = jnp.stack([vectors, segment_means(latents, codes, valid)])
        from_codes, from_means = apply(self.decoder, params["decoder"], both).outputs

        terms = {
            "position": position_error(from_means, batch, axis),  # Eq. 4
            "velocity": velocity_error(from_codes, batch, axis),  # Eq. 5
            **latent_terms(latents, vectors, params["codebook"][codes], batch, axis),
            "code_position": position_error(from_codes, batch, axis),
        }
        loss, metrics = weigh(terms, self.weights._asdict())
        seen = Seen(latents, codes if allowed is None else nearest_codes(latents, params["codebook"]), batch)
        return loss, (metrics, seen)

    def maintain(
        self, variables: Variables, seen: Seen, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Variables, Metrics]:
        params, valid = variables.params, jnp.asarray(seen.batch.valid)
        vectors, statistics, metrics = self.codebook.maintain(
            params["codebook"], variables.statistics, seen.latents, seen.codes, seen.batch, key, axis
        )
        frames, runs = axis.sum((valid.sum(), (run_starts(seen.codes, valid) & valid).sum()))
        return Variables({**params, "codebook": vectors}, statistics), {**metrics, "run_length": frames / runs}

    def represent(self, params: Tree, latents: Float[Array, "time width"]) -> Int[Array, " time"]:
        return nearest_codes(latents, params["codebook"])

    def vectors(self, params: Tree, representation: Any) -> Any:
        return params["codebook"][representation]


def latent_terms(
    latents: Float[Array, "batch time width"],
    vectors: Float[Array, "batch time width"],
    chosen: Float[Array, "batch time width"],
    batch: Batch,
    axis: Axis,
) -> Metrics:
    """`vectors` and `chosen` are equal, but the gradient of one goes to the latents and of the other to the codes."""
    frozen = jax.lax.stop_gradient
    return {
        "commitment": over_frames(jnp.square(latents - frozen(chosen)), batch, axis),  # Eq. 7
        "codebook": over_frames(jnp.square(chosen - frozen(latents)), batch, axis),  # Eq. 7
        "variation": over_pairs(total_variation(vectors), batch, axis),  # Eq. 8
    }
