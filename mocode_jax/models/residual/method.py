"""The objective of residual codes, and their use on whole recordings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Scalar
from msgspec.structs import asdict

from mocode_jax.batch import Batch, Sampling
from mocode_jax.models.base import CodeMethod, Inputs, Metrics, Valid, Variables, weigh
from mocode_jax.models.causal import CausalAutoencoder, over_frames, position_error, run
from mocode_jax.models.chunks import causal_chunks, joined
from mocode_jax.models.residual.contrast import ContrastConfig, contrastive_terms
from mocode_jax.models.residual.features import AugmentationConfig, FeatureExtractor
from mocode_jax.models.residual.networks import FeatureEncoder, PatchDecoder
from mocode_jax.models.residual.statistics import Levels, Statistics
from mocode_jax.nn.residual_codebooks import ResidualCodebooks
from mocode_jax.ops import residual_quantize, run_starts
from mocode_jax.ops.collectives import ALONE, Axis
from mocode_jax.ops.matmul import matmul
from mocode_jax.ops.precision import full_precision
from mocode_jax.settings.fields import Section, Weight

TRAINED_SHARE = 1 / 5
"""Of each crop. What comes before only fills the filters."""
frozen = jax.lax.stop_gradient


class ResidualWeights(Section, frozen=True):
    infonce: Weight = 1.0
    neighbours: Weight = 0.3
    features: Weight = 1.0
    position: Weight = 1.0


class Aux(NamedTuple):
    latents: Float[Array, "batch time width"]
    latent_codes: Int[Array, "batch time latent_levels"]
    residuals: Float[Array, "batch time patch"]
    motion_codes: Int[Array, "batch time motion_levels"]
    batch: Batch


@dataclass(frozen=True)
class ResidualCodes(CausalAutoencoder, CodeMethod):
    """A token's latent is a contrastive embedding of its features, beside their principal components.

    The embedding tells apart what lasts, however faint. The components keep plain differences large, and keep what
    the augmentation teaches the embedding to ignore, such as left and right.
    """

    encoder: FeatureEncoder  # type: ignore[assignment]
    decoder: PatchDecoder  # type: ignore[assignment]
    extractor: FeatureExtractor
    levels: Levels
    linear_share: float
    weights: ResidualWeights = field(compare=False)
    contrast: ContrastConfig = field(compare=False)
    augmentation: AugmentationConfig = field(compare=False)
    by_subject: bool = field(compare=False)

    @property
    def stride(self) -> int:
        return self.extractor.filterbank.stride

    @property
    def receptive_field(self) -> int:
        return super().receptive_field + -(-self.extractor.history // self.stride)

    @property
    def sampling(self) -> Sampling:
        return Sampling(1 - TRAINED_SHARE, self.contrast.sets, self.contrast.pooled, self.by_subject, 512)

    @property
    def groups_by_subject(self) -> bool:
        return self.by_subject

    def init(self, batch: Batch, key: PRNGKeyArray) -> Variables:
        keys, (frames, batch) = jax.random.split(key, 5), self._split(batch)
        fitted = self.extractor.fit(frames, jnp.asarray(batch.valid), self.encoder.components, keys[0])
        features = jax.vmap(partial(self.extractor, fitted))(frames)
        encoded, encoder = self.encoder.init_with_output(keys[1], features)
        latents, patches = self._join(encoded.outputs, features @ fitted.axes), jnp.asarray(batch.inputs)
        decoder = self.decoder.init(keys[2], jnp.concatenate([latents, patches], axis=-1)[:1])
        linear = jnp.zeros((self.encoder.width, patches.shape[-1]))
        of_latents = ResidualCodebooks.fit(latents, batch, self.levels.latent, self.levels.codes, keys[3])
        of_motion = ResidualCodebooks.fit(patches, batch, self.levels.motion, self.levels.codes, keys[4])
        params = {"encoder": encoder["params"], "decoder": decoder["params"], "linear": linear}
        return Variables(params, Statistics(fitted, of_latents, of_motion).tree())

    def loss(
        self, variables: Variables, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Scalar, tuple[Metrics, Aux]]:
        fitted, (frames, batch), keys = Statistics.of(variables).features, self._split(batch), jax.random.split(key)
        plain = jax.vmap(partial(self.extractor, fitted))(frames)
        varied = jax.vmap(partial(self.extractor.augmented, fitted, self.augmentation))(
            frames, batch.example_keys(keys[0])
        )
        outputs = run(self.encoder, variables.params["encoder"], jnp.stack([plain, varied])).outputs
        embeddings, estimates = jnp.split(outputs, [self.encoder.width - self.encoder.components], axis=-1)
        components = plain @ fitted.axes
        latents = frozen(self._join(outputs[0], components))

        halves = jnp.concatenate(
            [half.mean(1) for half in jnp.array_split(latents, min(2, latents.shape[1]), axis=1)], axis=1
        )
        error, aux = self._reconstruction(variables, latents, batch, keys[1], axis)
        terms = contrastive_terms(embeddings, halves, batch, self.contrast, axis) | {
            "features": over_frames(jnp.square(estimates[0] - self.encoder.components**0.5 * components), batch, axis),
            "position": error,
        }
        loss, metrics = weigh(terms, asdict(self.weights))
        return loss, (metrics, aux)

    def _reconstruction(
        self,
        variables: Variables,
        latents: Float[Array, "batch time width"],
        batch: Batch,
        key: PRNGKeyArray,
        axis: Axis,
    ) -> tuple[Scalar, Aux]:
        """The errors of the linear map and of the decoder. Half of the crops give that all levels, the others fewer."""
        statistics, crops = Statistics.of(variables), jnp.arange(len(latents))
        sums, latent_codes = residual_quantize(latents, statistics.latent.vectors)
        residuals = batch.inputs - self._linear(variables, sums[-1])
        details, motion_codes = residual_quantize(frozen(residuals), statistics.motion.vectors)

        last = jax.vmap(lambda key: jax.random.randint(key, (), 0, 2 * self.token_levels))(batch.example_keys(key))
        vectors = sums[jnp.minimum(last, len(sums) - 1), crops]
        detail = details[jnp.clip(last - len(sums), 0, len(details) - 1), crops] * (last >= len(sums))[:, None, None]
        estimate = frozen(self._linear(variables, vectors)) + detail
        decoded = run(self.decoder, variables.params["decoder"], jnp.concatenate([vectors, estimate], axis=-1)).outputs
        error = over_frames(jnp.square(residuals), batch, axis) + position_error(decoded, batch, axis)
        return error, Aux(latents, latent_codes, residuals, motion_codes, batch)

    def post_update(
        self, variables: Variables, aux: Aux, batch: Batch, key: PRNGKeyArray, axis: Axis = ALONE
    ) -> tuple[Variables, Metrics]:
        statistics, keys = Statistics.of(variables), jax.random.split(key)
        statistics = statistics._replace(
            latent=statistics.latent.update(aux.latents, aux.latent_codes, aux.batch, keys[0], axis),
            motion=statistics.motion.update(aux.residuals, aux.motion_codes, aux.batch, keys[1], axis),
        )
        share, valid = statistics.latent.counts[0] / statistics.latent.counts[0].sum(), jnp.asarray(aux.batch.valid)
        tokens, runs = axis.sum((valid.sum(), (run_starts(aux.latent_codes[..., 0], valid) & valid).sum()))
        metrics = {
            "perplexity": jnp.exp(jax.scipy.special.entr(share).sum()),
            "run_length": self.stride * tokens / jnp.maximum(runs, 1),
        }
        return variables._replace(statistics=statistics.tree()), metrics

    def apply(
        self, variables: Variables, inputs: Float[Array, "batch time patch"], valid: Bool[Array, "batch time"]
    ) -> Array:
        return jax.vmap(partial(self.encode_chunk, variables, self.init_cache()))(inputs, valid)[0]

    def init_cache(self) -> list[Any]:
        """The latest frames, and whether there have been any; then the keys and values."""
        frames = np.zeros((self.extractor.history, self.extractor.signals.channels), np.float32)
        return [(frames, np.zeros((), bool)), *super().init_cache()]

    def represent(self, variables: Variables, latents: Float[Array, "*time width"]) -> Int[Array, "*time levels"]:
        return residual_quantize(latents, Statistics.of(variables).latent.vectors)[1]

    def vectors(self, variables: Variables, representation: Any) -> Any:
        """Codes of the first level, or of any number of levels."""
        statistics, codes = Statistics.of(variables), representation.reshape(len(representation), -1)
        codes = jnp.pad(
            codes, ((0, 0), (0, self.levels.latent + self.levels.motion - codes.shape[1])), constant_values=-1
        )
        latents = statistics.latent.lookup(codes[:, : self.levels.latent])
        estimate = self._linear(variables, latents) + statistics.motion.lookup(codes[:, self.levels.latent :])
        return jnp.concatenate([latents, estimate], axis=1)

    def code_vectors(self, variables: Variables) -> Float[Array, "levels codes width"]:
        return Statistics.of(variables).latent.vectors

    @property
    def token_levels(self) -> int:
        return self.levels.latent + self.levels.motion

    def tokenize(self, variables: Variables, inputs: Inputs, valid: Valid) -> Int[np.ndarray, "time levels"]:
        return joined(
            causal_chunks(partial(self._tokens_chunk, variables), self.init_cache(), inputs, valid), len(inputs)
        )

    def baseline(self, variables: Variables) -> Callable[..., Any]:
        """The principal components alone."""
        step, cache = partial(self._components_chunk, variables), self.init_cache()[0]
        return lambda inputs, valid: joined(causal_chunks(step, cache, inputs), len(inputs))

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def latents_chunk(
        self, variables: Variables, kv_cache: list[Any], inputs: Float[Array, "time patch"], valid: Bool[Array, " time"]
    ) -> tuple[Float[Array, "time width"], list[Any]]:
        """Missing frames need no mask: preprocessing has filled them with the last values seen."""
        features, history = self._features(variables, kv_cache[0], inputs)
        encoded = run(self.encoder, variables.params["encoder"], features, kv_cache[1:])
        components = features @ Statistics.of(variables).features.axes
        return self._join(encoded.outputs, components), [history, *encoded.kv_cache]

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def _tokens_chunk(
        self, variables: Variables, kv_cache: list[Any], inputs: Array, valid: Array
    ) -> tuple[Array, Any]:
        codes, kv_cache = self.encode_chunk(variables, kv_cache, inputs, valid)
        residuals = inputs - self.vectors(variables, codes)[:, self.encoder.width :]
        return jnp.concatenate(
            [codes, residual_quantize(residuals, Statistics.of(variables).motion.vectors)[1]], 1
        ), kv_cache

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def _components_chunk(self, variables: Variables, history: Any, inputs: Array) -> tuple[Array, Any]:
        features, history = self._features(variables, history, inputs)
        return features @ Statistics.of(variables).features.axes, history

    def _features(self, variables: Variables, history: Any, inputs: Float[Array, "time patch"]) -> tuple[Array, Any]:
        """Before a recording, its first frame is taken to have lasted."""
        (earlier, begun), frames = history, inputs.reshape(-1, self.extractor.signals.channels)
        frames = jnp.concatenate([jnp.where(begun, earlier, frames[:1]), frames])
        return self.extractor(Statistics.of(variables).features, frames), (frames[-len(earlier) :], jnp.ones((), bool))

    def _split(self, batch: Batch) -> tuple[Float[Array, "batch frames channels"], Batch]:
        """The frames that the trained part of each crop depends on, and that part."""
        size = batch.inputs.shape[1] - self.sampling.lead_in(batch.inputs.shape[1])
        frames = jnp.asarray(batch.inputs).reshape(len(batch.inputs), -1, self.extractor.signals.channels)
        needed = self.extractor.history + size * self.stride
        frames = jnp.pad(frames, ((0, 0), (max(0, needed - frames.shape[1]), 0), (0, 0)), "edge")[:, -needed:]
        return frames, jax.tree.map(lambda x: x[:, -size:] if x.ndim > 1 else x, batch)

    def _join(
        self, outputs: Float[Array, "*time width"], components: Float[Array, "*time size"]
    ) -> Float[Array, "*time width"]:
        embedding = outputs[..., : -self.encoder.components]
        return jnp.concatenate([(1 - self.linear_share) ** 0.5 * embedding, self.linear_share**0.5 * components], -1)

    def _linear(self, variables: Variables, latents: Float[Array, "*time width"]) -> Float[Array, "*time patch"]:
        """A latent has a length of about 1, so the weights are scaled up to learn as fast as others."""
        rows = matmul(latents.reshape(-1, self.encoder.width), 4 * variables.params["linear"])
        return rows.reshape(*latents.shape[:-1], -1)
