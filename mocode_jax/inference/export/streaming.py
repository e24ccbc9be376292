"""A whole stream as one pure function: `rows, state -> codes, probabilities, state`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mocode_jax.inference.codes import CodeModel
from mocode_jax.inference.export.steady import SteadyPreprocessor
from mocode_jax.inference.stream import MISSING
from mocode_jax.segmentation.online import OnlineHmm, decode_codes


class TokenState(NamedTuple):
    """What changes once a token."""

    cache: Any
    decoder: Any
    code: Any
    probabilities: Any


class RowState(NamedTuple):
    preprocessor: Any
    patch: Any
    phase: Any
    """The latest frame's number modulo the stride; −1 before the first."""
    valid: Any
    """Of the frames that the delay spans, the newest last."""
    token: TokenState


def streaming_function(
    model: CodeModel, preprocessor: SteadyPreprocessor, hmm: OnlineHmm | None
) -> tuple[Callable[[Array, Array], dict[str, Array]], int]:
    """The function, and the size of its state: a flat vector, which is all zeros before a recording."""
    method, stride, channels = model.method, model.method.stride, len(model.stats.channels)
    mean, scale = (np.array(x, np.float32) for x in (model.stats.inputs.mean, model.stats.inputs.scale))
    unknown = np.full(len(hmm.bias) // 2 if hmm else 1, np.nan, np.float32)
    first = RowState(
        preprocessor.init(),
        np.zeros((stride, channels), np.float32),
        np.int32(-1),
        np.zeros(1 + stride * (hmm.delay if hmm else 0), bool),
        TokenState(method.init_cache(), hmm and hmm.init(), np.int32(MISSING), unknown),
    )

    def encode(token: TokenState, patch: Array, valid: Array) -> TokenState:
        codes, cache = method.encode_chunk(model.variables, token.cache, patch.reshape(1, -1), valid)
        if not hmm:
            return token._replace(cache=cache, code=codes.ravel()[0])
        decoder, found = decode_codes(hmm, jnp.asarray(model.codebooks), token.decoder, codes, valid, jnp.ones(1, bool))
        return TokenState(cache, decoder, codes.ravel()[0], found[0])

    def step(state: RowState, row: Float[Array, " channels"]) -> tuple[RowState, dict[str, Array]]:
        preprocessed, done = preprocessor.push(state.preprocessor, row)
        frame = ((preprocessed.held - mean) / scale)[None]
        patch = jnp.where(
            state.phase < 0, frame, jnp.where(done, jnp.concatenate([state.patch[1:], frame]), state.patch)
        )
        valid = jnp.where(done, jnp.append(state.valid[1:], preprocessor.is_valid(preprocessed)), state.valid)
        phase = (state.phase + done) % stride
        token = jax.lax.cond(done & (phase == 0), encode, lambda token, *_: token, state.token, patch, valid[-1:])
        outputs = {"codes": jnp.where(valid[-1], token.code, MISSING)}
        if hmm:
            outputs["probabilities"] = jnp.where(valid[0], token.probabilities, np.nan)
            outputs["labels"] = jnp.where(valid[0], token.probabilities.argmax(), len(unknown))
        return RowState(preprocessed, patch, phase, valid, token), outputs

    leaves, structure = jax.tree.flatten(first)

    def packed(state: RowState) -> Float[Array, " size"]:
        return jnp.concatenate([jnp.ones(1), *(jnp.ravel(x).astype(jnp.float32) for x in jax.tree.leaves(state))])

    def stream(rows: Float[Array, "rows channels"], flat: Float[Array, " size"]) -> dict[str, Array]:
        pieces = jnp.split(jnp.where(flat[0] == 0, packed(first), flat)[1:], np.cumsum([x.size for x in leaves[:-1]]))
        state = jax.tree.unflatten(
            structure, [x.reshape(like.shape).astype(like.dtype) for x, like in zip(pieces, leaves, strict=True)]
        )
        state, outputs = jax.lax.scan(step, state, rows)
        return outputs | {"next_state": packed(state)}

    return stream, 1 + sum(x.size for x in leaves)
