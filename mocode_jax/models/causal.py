"""What MotionCode and its continuous counterpart share: reconstruction errors, and use on whole recordings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Scalar

from mocode_jax.batch import Batch
from mocode_jax.models.autoencoder import Decoder, Encoder
from mocode_jax.models.axis import Axis
from mocode_jax.models.chunks import CHUNK, causal_chunks, joined
from mocode_jax.models.method import Tree, Variables, global_mean
from mocode_jax.models.transformer import Attended, History
from mocode_jax.ops import attention_rollout, received_weights, strongest_lags
from mocode_jax.ops.precision import full_precision


class Rollout(NamedTuple):
    """The decoder's attention over one recording (Eq. 9)."""

    lags: Int[np.ndarray, " time"]
    """How far back each frame's top-1 lies; 0 if it has none."""
    received: Float[np.ndarray, " time"]
    """The weight that later frames give each frame."""


@dataclass(frozen=True)
class CausalAutoencoder(ABC):
    """Frames to a representation and back. Recordings are normalised, and are taken a chunk at a time."""

    encoder: Encoder
    decoder: Decoder

    @abstractmethod
    def represent(self, params: Tree, latents: Float[Array, "time width"]) -> Array:
        """What a frame is encoded as."""

    @abstractmethod
    def vectors(self, params: Tree, representation: Any) -> Any:
        """What the decoder is given for it."""

    def encode(
        self, variables: Variables, inputs: Float[np.ndarray, "time channels"], valid: Bool[np.ndarray, " time"]
    ) -> np.ndarray:
        chunks = causal_chunks(partial(self.encode_chunk, variables), self.no_history(self.encoder), inputs, valid)
        return joined(chunks, len(inputs))

    def latents(
        self, variables: Variables, inputs: Float[np.ndarray, "time channels"], valid: Bool[np.ndarray, " time"]
    ) -> Float[np.ndarray, "time width"]:
        chunks = causal_chunks(partial(self._latents_chunk, variables), self.no_history(self.encoder), inputs, valid)
        return joined(chunks, len(inputs))

    def decode(self, variables: Variables, representation: np.ndarray) -> Float[np.ndarray, "time outputs"]:
        chunks = causal_chunks(partial(self._decode_chunk, variables), self.no_history(self.decoder), representation)
        return joined(chunks, len(representation))

    def rollout(self, variables: Variables, representation: np.ndarray, valid: Bool[np.ndarray, " time"]) -> Rollout:
        past, time = self.decoder.window - 1, len(valid)
        reach, products = self.decoder.layers * past, range(self.decoder.layers)
        carry = self.no_history(self.decoder), [np.zeros((past, i * past + 1), np.float32) for i in products]
        lags, received = [], np.zeros(reach + time + CHUNK, np.float32)
        chunks = causal_chunks(partial(self._rollout_chunk, variables), carry, representation, valid)
        for i, (lag, weights) in enumerate(chunks):
            lags.append(lag)
            received[i * CHUNK : (i + 1) * CHUNK + reach] += weights
        return Rollout(joined(lags, time), received[reach : reach + time])

    def no_history(self, stack: Encoder | Decoder) -> list[Any]:
        """What a stack remembers before a recording."""
        return stack.no_history(self.encoder.width)

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def encode_chunk(
        self,
        variables: Variables,
        history: list[History],
        inputs: Float[Array, "time channels"],
        valid: Bool[Array, " time"],
    ) -> tuple[Array, list[History]]:
        latents, history = self._latents_chunk(variables, history, inputs, valid)
        return self.represent(variables.params, latents), history

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def _latents_chunk(
        self,
        variables: Variables,
        history: list[History],
        inputs: Float[Array, "time channels"],
        valid: Bool[Array, " time"],
    ) -> tuple[Float[Array, "time width"], list[History]]:
        return apply(self.encoder, variables.params["encoder"], inputs, valid, history)[:2]

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def _decode_chunk(
        self, variables: Variables, history: list[History], representation: Array
    ) -> tuple[Float[Array, "time outputs"], list[History]]:
        params = variables.params
        return apply(self.decoder, params["decoder"], self.vectors(params, representation), history)[:2]

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def _rollout_chunk(
        self,
        variables: Variables,
        carry: tuple[list[History], list[Array]],
        representation: Array,
        valid: Bool[Array, " time"],
    ) -> tuple[tuple[Array, Array], tuple[list[History], list[Array]]]:
        params = variables.params
        decoded = apply(self.decoder, params["decoder"], self.vectors(params, representation), carry[0])
        band, products = attention_rollout([layer.mean(1) for layer in decoded.weights], carry[1])
        band = jnp.where(valid[:, None], band, 0)
        return (strongest_lags(band), received_weights(band)), (decoded.history, products)


def apply(module: Encoder | Decoder, params: Tree, *arguments: Any, method: str | None = None) -> Attended:
    return cast(Attended, module.apply({"params": params}, *arguments, method=method))


def over_frames(values: Float[Array, "batch time width"], batch: Batch, axis: Axis) -> Scalar:
    return global_mean(values, jnp.asarray(batch.valid)[..., None], axis)


def over_pairs(values: Float[Array, "batch time-1 width"], batch: Batch, axis: Axis) -> Scalar:
    return global_mean(values, jnp.asarray(batch.valid[:, 1:] & batch.valid[:, :-1])[..., None], axis)


def position_error(decoded: Float[Array, "batch time outputs"], batch: Batch, axis: Axis) -> Scalar:
    """Eq. 4."""
    return over_frames(jnp.square(_residual(decoded, batch)), batch, axis)


def velocity_error(decoded: Float[Array, "batch time outputs"], batch: Batch, axis: Axis) -> Scalar:
    """Eq. 5."""
    return over_pairs(jnp.square(jnp.diff(_residual(decoded, batch), axis=1)), batch, axis)


def _residual(decoded: Float[Array, "batch time outputs"], batch: Batch) -> Float[Array, "batch time outputs"]:
    return decoded - jnp.where(batch.valid[..., None], batch.inputs if batch.targets is None else batch.targets, 0)
