"""Causal attention over a sliding window, in time and memory linear in length."""

import math
from functools import partial
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mocode_jax.ops.matmul import matmul, times_tangent, written_out


@overload
def windowed_causal_attention(
    q: Array, k: Array, v: Array, window: int, *, return_weights: Literal[False] = False, **options: Any
) -> Array: ...
@overload
def windowed_causal_attention(
    q: Array, k: Array, v: Array, window: int, *, return_weights: Literal[True], **options: Any
) -> tuple[Array, Array]: ...
@partial(jax.jit, static_argnames=("window", "block", "return_weights"))
def windowed_causal_attention(
    q: Float[Array, "*batch time heads dim"],
    k: Float[Array, "*batch time heads dim"],
    v: Float[Array, "*batch time heads out"],
    window: int,
    *,
    lag_keys: Float[Array, "window heads dim"] | None = None,
    history: tuple[Float[Array, "*batch past heads dim"], Float[Array, "*batch past heads out"]] | None = None,
    block: int | None = None,
    return_weights: bool = False,
) -> Float[Array, "*batch time heads out"] | tuple[Array, Float[Array, "*batch time heads window"]]:
    """Let each frame attend to itself and the `window - 1` frames before it (Eq. 1).

        w[t, m] = softmax over m of  q[t] · (k[t − m] + lag_keys[m]) / √dim
        out[t]  = Σₘ w[t, m] v[t − m]

    Args:
        q, k, v: Queries, keys and values.
        window: The number of lags m.
        lag_keys: Relative positions: a vector added to the key at each lag, lag 0 first.
        history: Keys and values of the `window - 1` frames before the first. Zeros by default.
        block: How many queries share one unfolded window of `block + window - 1` frames. It sets
            the speed, not the result; 1 is the paper's Fig. 2.
        return_weights: Also return w, as `[..., time, heads, window]`.

    With equal keys, the output is a moving average:

    >>> v = jnp.array([2.0, 4.0, 6.0]).reshape(3, 1, 1)
    >>> windowed_causal_attention(v, jnp.zeros_like(v), v, window=2).ravel().tolist()
    [1.0, 3.0, 5.0]
    """
    if q.ndim < 3 or q.shape != k.shape or q.shape[:-1] != v.shape[:-1]:
        raise ValueError(f"expected q, k, v as [..., time, heads, dim], got {q.shape}, {k.shape}, {v.shape}")
    if window < 1 or (block is not None and block < 1):
        raise ValueError(f"window and block must be at least 1, got {window} and {block}")
    *lead, time, heads, dim = q.shape
    if lag_keys is not None and lag_keys.shape != (window, heads, dim):
        raise ValueError(f"expected lag_keys of shape {(window, heads, dim)}, got {lag_keys.shape}")
    before = [(*lead, window - 1, *x.shape[-2:]) for x in (k, v)]
    history = history or (jnp.zeros(before[0], k.dtype), jnp.zeros(before[1], v.dtype))
    if [x.shape for x in history] != before:
        raise ValueError(f"expected history of shapes {before}, got {[x.shape for x in history]}")

    fastest = 16 if window <= 32 else 32 if window <= 256 else 128  # as measured on a CPU
    block = block or max(1, min(time, fastest))
    blocks, span = -(-time // block), block + window - 1
    k, v = (jnp.concatenate(pair, axis=-3) for pair in zip(history, (k, v), strict=True))
    q, k, v = (_unfold(x, blocks, block, size) for x, size in ((q * dim**-0.5, block), (k, span), (v, span)))
    out, weights = jax.vmap(_attend_block)(q, k, v, _band(q, window, lag_keys))

    def fold(x: Float[Array, "windows block size"]) -> Float[Array, "*batch time heads size"]:
        return jnp.moveaxis(x.reshape(heads, *lead, blocks * block, x.shape[-1])[..., :time, :], 0, -2)

    if not return_weights:
        return fold(out)
    by_lag = jnp.pad(weights.reshape(-1, block * span), ((0, 0), (0, block))).reshape(-1, block, span + 1)
    return fold(out), fold(by_lag[..., window - 1 :: -1])


def _unfold(
    x: Float[Array, "*batch frames heads dim"], blocks: int, block: int, span: int
) -> Float[Array, "windows span dim"]:
    """Windows of `span` frames, `block` apart, by head and then by sequence. Slices need no scatter in the gradient."""
    pieces, (*lead, frames, heads, dim) = -(-span // block), x.shape
    x = jnp.moveaxis(x, -2, 0).reshape(heads * math.prod(lead), frames, dim)
    length = blocks + pieces - 1
    x = jnp.pad(x, ((0, 0), (0, length * block - frames), (0, 0))).reshape(len(x), length, block, dim)
    return jnp.concatenate([x[:, i : i + blocks, : span - i * block] for i in range(pieces)], 2).reshape(-1, span, dim)


def _band(
    q: Float[Array, "windows block dim"], window: int, lag_keys: Float[Array, "window heads dim"] | None
) -> Float[Array, "windows block span"]:
    """What is added to the logits: each lag's term on the causal band, and −∞ off it."""
    windows, block, dim = q.shape
    span = block + window - 1
    lag = np.arange(block)[:, None] + window - 1 - np.arange(span)
    band = jnp.broadcast_to(np.where((lag >= 0) & (lag < window), 0, -np.inf).astype("f"), (windows, block, span))
    if lag_keys is None:
        return band
    oldest_first = jnp.pad(lag_keys[::-1].transpose(1, 2, 0).astype(q.dtype), ((0, 0), (0, 0), (0, block)))
    rows = jax.vmap(matmul)(q.reshape(len(oldest_first), -1, dim), oldest_first)
    # Rows of length span + 1, read back at length span, each shift one place to the right.
    return band + rows.reshape(windows, block * (span + 1))[:, : block * span].reshape(band.shape)


@jax.custom_jvp
def _attend_block(
    q: Float[Array, "block dim"],
    k: Float[Array, "span dim"],
    v: Float[Array, "span out"],
    bias: Float[Array, "block span"],
) -> tuple[Float[Array, "block out"], Float[Array, "block span"]]:
    """Dense attention inside one window, and its weights. The gradient keeps only those."""
    weights = jax.nn.softmax(jnp.matmul(q, k.T, preferred_element_type=jnp.float32) + bias)
    return weights.astype(v.dtype) @ v, weights


@_attend_block.defjvp
def _attend_block_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Any, Any]:
    (q, k, v, _), (dq, dk, dv, dbias), (out, weights) = primals, tangents, _attend_block(*primals)
    dweights = weights * ((dq @ k.T + written_out(dk @ q.T).T).astype(jnp.float32) + dbias)
    dweights -= weights * dweights.sum(-1, keepdims=True)
    dout = dweights.astype(v.dtype) @ v + times_tangent(weights.astype(v.dtype), dv, copy_x=True)
    return (out, weights), (dout, dweights)


def sinusoids(length: int, width: int) -> Float[np.ndarray, "length width"]:
    """The Transformer's encoding of positions 0 to `length - 1`, sines and cosines interleaved.

    >>> sinusoids(1, 4).tolist()
    [[0.0, 1.0, 0.0, 1.0]]
    """
    column = np.arange(width)
    angle = np.arange(length)[:, None] / 10_000 ** (column // 2 * 2 / width)
    return np.where(column % 2, np.cos(angle), np.sin(angle)).astype(np.float32)
