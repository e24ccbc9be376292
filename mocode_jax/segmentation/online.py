"""Decoding a `LinearHmm` as the frames arrive, by fixed-lag smoothing."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, Scalar

from mocode_jax.ops.precision import full_precision
from mocode_jax.segmentation.linear_hmm import LinearHmm


class OnlineState(NamedTuple):
    """The newest frame comes last."""

    features: Float[Array, "window width"]
    """Zero in a frame that is not valid."""
    valid: Float[Array, " window"]
    exists: Bool[Array, " delay+2"]
    """False before the recording and after it."""
    scores: Float[Array, "lag states"]
    best: Float[Array, " states"]
    """The score of the best path into each state, at the frame that was answered last."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class OnlineHmm:
    """A frame is scored once its spans have arrived, and is answered `lag` frames after that.

    The answer is that of `max_marginals` on the frames that have been scored by then.
    """

    spans: Float[Array, "spans window"]
    """1 where a span holds a frame."""
    kernel: Float[Array, "spans*width states"]
    bias: Float[Array, " states"]
    transitions: Float[Array, "states states"]
    ahead: int = field(metadata={"static": True})
    """How many frames the spans look ahead."""
    lag: int = field(metadata={"static": True})

    @classmethod
    def of(cls, hmm: LinearHmm, delay: int) -> "OnlineHmm":
        """`hmm` may look at most `delay` frames ahead."""
        offsets, ahead = np.arange(hmm.edges[0], hmm.edges[-1]), int(hmm.edges[-1]) - 1
        spans = (hmm.edges[:-1, None] <= offsets) & (offsets < hmm.edges[1:, None])
        arrays = spans, hmm.kernel.reshape(-1, len(hmm.bias)), hmm.bias, hmm.transitions
        masks, kernel, bias, transitions = (jnp.asarray(x.astype(np.float32)) for x in arrays)
        return cls(masks, kernel, bias, transitions, ahead, delay - ahead)

    @property
    def delay(self) -> int:
        return self.ahead + self.lag

    def init(self) -> OnlineState:
        (spans, window), (size, states) = self.spans.shape, self.kernel.shape
        features, valid, scores, best = (
            np.zeros(shape, np.float32) for shape in ((window, size // spans), window, (self.lag, states), states)
        )
        return jax.device_put(OnlineState(features, valid, np.zeros(self.delay + 2, bool), scores, best))  # type: ignore[arg-type]

    @full_precision
    def step(
        self, state: OnlineState, vector: Float[Array, " width"], valid: Scalar, exists: Scalar
    ) -> tuple[OnlineState, Float[Array, " classes"]]:
        """Takes a frame, and gives the probability of each class `delay` frames before it."""
        features, known = _shift(state.features, jnp.where(valid, vector, 0)), _shift(state.valid, valid)
        means = self.spans @ features / jnp.maximum(self.spans @ known, 1)[:, None]
        score = known[-1 - self.ahead] * (means.ravel() @ self.kernel + self.bias)
        scores, exists = jnp.concatenate([state.scores, score[None]]), _shift(state.exists, exists)
        arriving = (state.best[:, None] + self.transitions).max(0) - state.best.max()
        best = total = jnp.where(exists[0], arriving, 0) + scores[0]

        def backward(later: Array, frame: tuple[Array, Array]) -> tuple[Array, None]:
            return jnp.where(frame[1], (self.transitions + (frame[0] + later)[None]).max(1), 0), None

        if self.lag:
            total += jax.lax.scan(backward, 0 * best, (scores[1:], exists[2 : 2 + self.lag]), reverse=True)[0]
        return OnlineState(features, known, exists, scores[1:], best), jax.nn.softmax(total.reshape(-1, 2).max(1))


@jax.jit
def decode_codes(
    hmm: OnlineHmm,
    codebooks: Float[Array, "levels codes width"],
    state: OnlineState,
    codes: Int[Array, "time *levels"],
    valid: Bool[Array, " time"],
    exists: Bool[Array, " time"],
) -> tuple[OnlineState, Float[Array, "time classes"]]:
    """`OnlineHmm.step` on the sum of each frame's code vectors."""
    vectors = codebooks[jnp.arange(len(codebooks))[None], codes.reshape(len(codes), -1)].sum(1)
    return jax.lax.scan(lambda state, frame: hmm.step(state, *frame), state, (vectors, valid, exists))


def _shift(queue: Array, newest: Array) -> Array:
    return jnp.concatenate([queue[1:], jnp.asarray(newest, queue.dtype)[None]])
