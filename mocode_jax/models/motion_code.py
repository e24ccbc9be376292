"""MotionCode (Abe, Sagawa, Ayusawa and Takano, 2023): one discrete code for every frame."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, Scalar
from msgspec import Meta
from msgspec.structs import asdict

from mocode_jax.batch import Batch
from mocode_jax.models.base import CodeMethod, Metrics, Variables, weigh
from mocode_jax.models.causal import (
    CausalAutoencoder,
    TransformerConfig,
    over_frames,
    over_pairs,
    position_error,
    run,
    velocity_error,
)
from mocode_jax.nn.codebook import Codebook
from mocode_jax.ops import nearest_codes, quantize, run_starts, segment_means, total_variation
from mocode_jax.ops.collectives import ALONE, Axis
from mocode_jax.settings.fields import Auto, Count, DataSize, Role, Section, Weight
from mocode_jax.settings.registry import register_model
from mocode_jax.settings.sections import TrainConfig

if TYPE_CHECKING:
    from mocode_jax.data.stats import DatasetStats


class Weights(Section, frozen=True):
    """The weight of each loss term."""

    position: Weight = 1.0
    velocity: Weight = 1.0
    commitment: Weight = 0.25
    codebook: Weight = 1.0
    variation: Weight = 0.1
    code_position: Weight = 0.0
    """Not in the paper: Eq. 4 on the decoding of the codes, which otherwise learns velocities alone."""


class RestrictionConfig(Section, frozen=True):
    enabled: Annotated[bool, Role.TRAINING] = True
    subjects: Annotated[Count, Role.TRAINING] = 2
    coverage: Annotated[float, Meta(gt=0, le=1), Role.TRACED] = 0.99


def _codes(size: DataSize) -> int:
    return max(32, min(2 ** round(2 + math.log2(size.frames) / 2), 512))


class CodeConfig(TransformerConfig, frozen=True):
    codes: Annotated[int, Meta(ge=2, le=65_536), Auto(_codes)] = 512
    codebook_start: Annotated[Literal["data", "uniform"], Role.TRAINING] = "data"
    revive_after: Annotated[int, Meta(ge=0, le=1_000_000_000), Role.TRAINING] = 100
    by_subject: Annotated[bool, Role.TRAINING] = True

    def codebook(self, stats: "DatasetStats", *restriction: Any) -> Codebook:
        return Codebook(self.codes, self.codebook_start == "data", self.revive_after, stats.subjects, *restriction)


@register_model("motion_code")
class MotionCodeConfig(CodeConfig, frozen=True):
    loss: Weights = Weights()
    restriction: RestrictionConfig = RestrictionConfig()

    def build(self, stats: "DatasetStats", train: TrainConfig) -> "MotionCode":
        epoch_steps = math.ceil(stats.frames / (train.batch * train.frames)) if self.restriction.enabled else 0
        codebook = self.codebook(stats, self.restriction.subjects, epoch_steps, self.restriction.coverage)
        return MotionCode(*self.networks(stats, train), codebook, self.loss, self.by_subject)


class Aux(NamedTuple):
    latents: Float[Array, "batch time width"]
    codes: Int[Array, "batch time"]
    """Unrestricted, as inference would assign them."""
    batch: Batch
    """The frames that they are of."""


@dataclass(frozen=True)
class MotionCode(CausalAutoencoder, CodeMethod):
    """The model and its objective. A frame is encoded as its code."""

    # Only training reads these. Models that differ in nothing else then share their compiled encoding.
    codebook: Codebook = field(compare=False)
    weights: Weights = field(compare=False)
    by_subject: bool = field(default=True, compare=False)

    @property
    def groups_by_subject(self) -> bool:
        return self.by_subject

    def init(self, batch: Batch, key: PRNGKeyArray) -> Variables:
        encoder_key, decoder_key, codebook_key = jax.random.split(key, 3)
        encoded, encoder = self.encoder.init_with_output(encoder_key, batch.inputs, batch.valid)
        decoder = self.decoder.init(decoder_key, encoded.outputs)
        vectors, statistics = self.codebook.init(encoded.outputs, batch, codebook_key)
        params = {"encoder": encoder["params"], "decoder": decoder["params"], "codebook": vectors}
        return Variables(params, statistics)

    def loss(
        self, variables: Variables, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Scalar, tuple[Metrics, Aux]]:
        """Eq. 2–8, each term a mean over valid frames and dimensions."""
        params, valid = variables.params, jnp.asarray(batch.valid)
        latents = run(self.encoder, params["encoder"], batch.inputs, valid).outputs
        allowed = self.codebook.allowed(variables.statistics, batch, key)
        vectors, codes = quantize(latents, params["codebook"], allowed)
        both = jnp.stack([vectors, segment_means(latents, codes, valid)])
        from_codes, from_means = run(self.decoder, params["decoder"], both).outputs

        terms = {
            "position": position_error(from_means, batch, axis),  # Eq. 4
            "velocity": velocity_error(from_codes, batch, axis),  # Eq. 5
            **latent_terms(latents, vectors, params["codebook"][codes], batch, axis),
            "code_position": position_error(from_codes, batch, axis),
        }
        loss, metrics = weigh(terms, asdict(self.weights))
        aux = Aux(latents, codes if allowed is None else nearest_codes(latents, params["codebook"]), batch)
        return loss, (metrics, aux)

    def post_update(
        self, variables: Variables, aux: Aux, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Variables, Metrics]:
        params, valid = variables.params, jnp.asarray(aux.batch.valid)
        vectors, statistics, metrics = self.codebook.update(
            params["codebook"], variables.statistics, aux.latents, aux.codes, aux.batch, key, axis
        )
        frames, runs = axis.sum((valid.sum(), (run_starts(aux.codes, valid) & valid).sum()))
        return Variables({**params, "codebook": vectors}, statistics), {**metrics, "run_length": frames / runs}

    def represent(self, variables: Variables, latents: Float[Array, "*time width"]) -> Int[Array, "*time"]:
        return nearest_codes(latents, variables.params["codebook"])

    def code_vectors(self, variables: Variables) -> Float[Array, "codes width"]:
        return variables.params["codebook"]

    def vectors(self, variables: Variables, representation: Any) -> Any:
        return variables.params["codebook"][representation]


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
