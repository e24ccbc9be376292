"""MotionCode (Abe, Sagawa, Ayusawa and Takano, 2023): one discrete code for every frame."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, Scalar

from mocode_jax.batch import Batch
from mocode_jax.models.autoencoder import Decoder, Encoder
from mocode_jax.models.codebook import Codebook
from mocode_jax.models.method import AxisName, Metrics, Tree, Variables, global_mean, weigh
from mocode_jax.models.transformer import Attended, History
from mocode_jax.ops import nearest_codes, quantize, run_starts, segment_means, total_variation

CHUNK = 1024
"""Frames encoded per call. One shape serves recordings of every length."""


class Weights(NamedTuple):
    """The weight of each loss term."""

    position: float = 1.0
    velocity: float = 1.0
    commitment: float = 0.25
    codebook: float = 1.0
    variation: float = 0.1


class Seen(NamedTuple):
    latents: Float[Array, "batch time width"]
    codes: Int[Array, "batch time"]
    """Unrestricted, as inference would assign them."""


@dataclass(frozen=True)
class MotionCode:
    """The model and its objective, as a `Method`."""

    encoder: Encoder
    decoder: Decoder
    codebook: Codebook
    weights: Weights

    def start(self, batch: Batch, key: PRNGKeyArray) -> Variables:
        encoder_key, decoder_key, codebook_key = jax.random.split(key, 3)
        encoded, encoder = self.encoder.init_with_output(encoder_key, batch.inputs, batch.valid)
        decoder = self.decoder.init(decoder_key, encoded.outputs)
        vectors, statistics = self.codebook.start(encoded.outputs, batch, codebook_key)
        params = {"encoder": encoder["params"], "decoder": decoder["params"], "codebook": vectors}
        return Variables(params, statistics)

    def loss(
        self, variables: Variables, batch: Batch, key: PRNGKeyArray, axis: AxisName = ()
    ) -> tuple[Scalar, tuple[Metrics, Seen]]:
        """Eq. 2–8, each term a mean over valid frames and dimensions."""
        params, valid = variables.params, jnp.asarray(batch.valid)
        latents = _apply(self.encoder, params["encoder"], batch.inputs, valid).outputs
        allowed = self.codebook.allowed(variables.statistics, batch, key)
        vectors, codes = quantize(latents, params["codebook"], allowed)
        both = jnp.stack([vectors, segment_means(latents, codes, valid)])
        from_codes, from_means = _apply(self.decoder, params["decoder"], both).outputs

        targets = jnp.where(valid[..., None], batch.inputs if batch.targets is None else batch.targets, 0)
        chosen, frozen = params["codebook"][codes], jax.lax.stop_gradient
        over_frames = partial(global_mean, valid=valid[..., None], axis=axis)
        over_pairs = partial(global_mean, valid=(valid[:, 1:] & valid[:, :-1])[..., None], axis=axis)
        terms = {
            "position": over_frames(jnp.square(from_means - targets)),  # Eq. 4
            "velocity": over_pairs(jnp.square(jnp.diff(from_codes - targets, axis=1))),  # Eq. 5
            "commitment": over_frames(jnp.square(latents - frozen(chosen))),  # Eq. 7
            "codebook": over_frames(jnp.square(chosen - frozen(latents))),  # Eq. 7
            "variation": over_pairs(total_variation(vectors)),  # Eq. 8
        }
        loss, metrics = weigh(terms, self.weights._asdict())
        seen = Seen(latents, codes if allowed is None else nearest_codes(latents, params["codebook"]))
        return loss, (metrics, seen)

    def maintain(
        self, variables: Variables, seen: Seen, batch: Batch, key: PRNGKeyArray, axis: AxisName = ()
    ) -> tuple[Variables, Metrics]:
        params, valid = variables.params, jnp.asarray(batch.valid)
        vectors, statistics, metrics = self.codebook.maintain(
            params["codebook"], variables.statistics, seen.latents, seen.codes, batch, key, axis
        )
        frames, runs = jax.lax.psum((valid.sum(), (run_starts(seen.codes, valid) & valid).sum()), axis)
        return Variables({**params, "codebook": vectors}, statistics), {**metrics, "run_length": frames / runs}

    def encode(
        self, variables: Variables, inputs: Float[np.ndarray, "time channels"], valid: Bool[np.ndarray, " time"]
    ) -> Int[np.ndarray, " time"]:
        """The codes of one normalised recording, a chunk at a time."""
        encoder, chunks = self.encoder, []
        empty = np.zeros((encoder.window - 1, encoder.heads, encoder.width // encoder.heads), encoder.dtype)
        history = [(empty, empty)] * encoder.layers
        for start in range(0, len(inputs), CHUNK):
            x, present = inputs[start : start + CHUNK], valid[start : start + CHUNK]
            padding = (0, CHUNK - len(x))
            codes, history = self._encode_chunk(
                variables, np.pad(x, (padding, (0, 0))), np.pad(present, padding), history
            )
            chunks.append(codes)
        return np.concatenate(jax.device_get(chunks))[: len(inputs)]

    @partial(jax.jit, static_argnums=0)
    def _encode_chunk(
        self,
        variables: Variables,
        inputs: Float[Array, "time channels"],
        valid: Bool[Array, " time"],
        history: list[History],
    ) -> tuple[Int[Array, " time"], list[History]]:
        encoded = _apply(self.encoder, variables.params["encoder"], inputs, valid, history)
        return nearest_codes(encoded.outputs, variables.params["codebook"]), encoded.history


def _apply(module: Encoder | Decoder, params: Tree, *arguments: Any) -> Attended:
    return cast(Attended, module.apply({"params": params}, *arguments))
