"""What MotionCode and its continuous counterpart share: reconstruction errors, and use on whole recordings."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, cast

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Scalar
from msgspec import Meta

from mocode_jax.batch import Batch
from mocode_jax.models.base import FrameMethod, ModelConfig, Rollout, Tree, Variables
from mocode_jax.models.chunks import CHUNK, causal_chunks, joined
from mocode_jax.nn.autoencoder import Decoder, Encoder, Stack
from mocode_jax.nn.transformer import TransformerOutput
from mocode_jax.ops import attention_rollout, received_weights, strongest_lags
from mocode_jax.ops.collectives import Axis, global_mean
from mocode_jax.ops.precision import full_precision
from mocode_jax.settings.fields import Frames
from mocode_jax.settings.sections import TrainConfig

if TYPE_CHECKING:
    from mocode_jax.data.stats import DatasetStats


class TransformerConfig(ModelConfig, frozen=True):
    width: Annotated[int, Meta(ge=2, le=8192)] = 256
    heads: Annotated[int, Meta(ge=1, le=128)] = 4
    encoder_layers: Annotated[int, Meta(ge=1, le=128)] = 6
    decoder_layers: Annotated[int, Meta(ge=1, le=128)] = 6
    encoder_window: Frames = 100
    decoder_window: Frames = 10

    def __post_init__(self) -> None:
        if self.width % self.heads:
            raise ValueError(f"model.width={self.width} must be a multiple of model.heads={self.heads}")

    def networks(self, stats: "DatasetStats", train: TrainConfig) -> tuple[Encoder, Decoder]:
        outputs, dtype = len((stats.targets or stats.inputs).mean), jnp.dtype(train.dtype)
        return (
            Encoder(self.width, self.encoder_layers, self.heads, self.encoder_window, dtype),
            Decoder(outputs, self.decoder_layers, self.heads, self.decoder_window, dtype),
        )


@dataclass(frozen=True)
class CausalAutoencoder(FrameMethod):
    """Frames to a representation and back. Recordings are normalised, and are taken a chunk at a time."""

    encoder: Encoder
    decoder: Decoder

    @abstractmethod
    def represent(self, variables: Variables, latents: Float[Array, "*time width"]) -> Array:
        """What a frame is encoded as."""

    @abstractmethod
    def vectors(self, variables: Variables, representation: Any) -> Any:
        """What the decoder is given for it."""

    @property
    def receptive_field(self) -> int:
        return self.encoder.layers * (self.encoder.window - 1) + 1

    def apply(
        self, variables: Variables, inputs: Float[Array, "batch time channels"], valid: Bool[Array, "batch time"]
    ) -> Array:
        return self.represent(variables, run(self.encoder, variables.params["encoder"], inputs, valid).outputs)

    def encode(
        self, variables: Variables, inputs: Float[np.ndarray, "time channels"], valid: Bool[np.ndarray, " time"]
    ) -> np.ndarray:
        chunks = causal_chunks(partial(self.encode_chunk, variables), self.init_cache(), inputs, valid)
        return joined(chunks, len(inputs))

    def latents(
        self, variables: Variables, inputs: Float[np.ndarray, "time channels"], valid: Bool[np.ndarray, " time"]
    ) -> Float[np.ndarray, "time width"]:
        chunks = causal_chunks(partial(self.latents_chunk, variables), self.init_cache(), inputs, valid)
        return joined(chunks, len(inputs))

    def decode(self, variables: Variables, codes: np.ndarray) -> Float[np.ndarray, "time outputs"]:
        chunks = causal_chunks(
            partial(self._decode_chunk, variables), self.decoder.init_cache(self.encoder.width), codes
        )
        return joined(chunks, len(codes))

    @property
    def rollout(self) -> Callable[..., Rollout]:
        return self._rollout

    def _rollout(self, variables: Variables, representation: np.ndarray, valid: Bool[np.ndarray, " time"]) -> Rollout:
        past, time = self.decoder.window - 1, len(valid)
        reach, products = self.decoder.layers * past, range(self.decoder.layers)
        carry = (
            self.decoder.init_cache(self.encoder.width),
            [np.zeros((past, i * past + 1), np.float32) for i in products],
        )
        lags, received = [], np.zeros(reach + time + CHUNK, np.float32)
        chunks = causal_chunks(partial(self._rollout_chunk, variables), carry, representation, valid)
        for i, (lag, weights) in enumerate(chunks):
            lags.append(lag)
            received[i * CHUNK : (i + 1) * CHUNK + reach] += weights
        return Rollout(joined(lags, time), received[reach : reach + time])

    def init_cache(self) -> list[Any]:
        return self.encoder.init_cache(self.encoder.width)

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def encode_chunk(
        self,
        variables: Variables,
        kv_cache: list[Any],
        inputs: Float[Array, "time channels"],
        valid: Bool[Array, " time"],
    ) -> tuple[Array, list[Any]]:
        latents, kv_cache = self.latents_chunk(variables, kv_cache, inputs, valid)
        return self.represent(variables, latents), kv_cache

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def latents_chunk(
        self,
        variables: Variables,
        kv_cache: list[Any],
        inputs: Float[Array, "time channels"],
        valid: Bool[Array, " time"],
    ) -> tuple[Float[Array, "time width"], list[Any]]:
        return run(self.encoder, variables.params["encoder"], inputs, valid, kv_cache)[:2]

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def _decode_chunk(
        self, variables: Variables, kv_cache: list[Any], representation: Array
    ) -> tuple[Float[Array, "time outputs"], list[Any]]:
        return run(self.decoder, variables.params["decoder"], self.vectors(variables, representation), kv_cache)[:2]

    @partial(jax.jit, static_argnums=0)
    @full_precision
    def _rollout_chunk(
        self,
        variables: Variables,
        carry: tuple[list[Any], list[Array]],
        representation: Array,
        valid: Bool[Array, " time"],
    ) -> tuple[tuple[Array, Array], tuple[list[Any], list[Array]]]:
        decoded = run(self.decoder, variables.params["decoder"], self.vectors(variables, representation), carry[0])
        band, products = attention_rollout([layer.mean(1) for layer in decoded.weights], carry[1])
        band = jnp.where(valid[:, None], band, 0)
        return (strongest_lags(band), received_weights(band)), (decoded.kv_cache, products)


def run(module: Stack, params: Tree, *arguments: Any, method: str | None = None) -> TransformerOutput:
    return cast(TransformerOutput, module.apply({"params": params}, *arguments, method=method))


def over_frames(values: Float[Array, "batch time width"], batch: Batch, axis: Axis) -> Scalar:
    return global_mean(values, jnp.asarray(batch.valid)[..., None], axis)


def over_pairs(values: Float[Array, "batch pairs width"], batch: Batch, axis: Axis) -> Scalar:
    return global_mean(values, jnp.asarray(batch.valid[:, 1:] & batch.valid[:, :-1])[..., None], axis)


def position_error(decoded: Float[Array, "batch time outputs"], batch: Batch, axis: Axis) -> Scalar:
    """Eq. 4."""
    return over_frames(jnp.square(_residual(decoded, batch)), batch, axis)


def velocity_error(decoded: Float[Array, "batch time outputs"], batch: Batch, axis: Axis) -> Scalar:
    """Eq. 5."""
    return over_pairs(jnp.square(jnp.diff(_residual(decoded, batch), axis=1)), batch, axis)


def _residual(decoded: Float[Array, "batch time outputs"], batch: Batch) -> Float[Array, "batch time outputs"]:
    return decoded - jnp.where(batch.valid[..., None], batch.inputs if batch.targets is None else batch.targets, 0)
