"""Causal attention over a sliding window, in time and memory linear in length."""

from functools import partial
from typing import Any, Literal, overload

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float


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
    if lag_keys is None:
        lag_keys = jnp.zeros((window, heads, dim), q.dtype)
    if lag_keys.shape != (window, heads, dim):
        raise ValueError(f"expected lag_keys of shape {(window, heads, dim)}, got {lag_keys.shape}")
    before = [(*lead, window - 1, *x.shape[-2:]) for x in (k, v)]
    history = history or (jnp.zeros(before[0], k.dtype), jnp.zeros(before[1], v.dtype))
    if [x.shape for x in history] != before:
        raise ValueError(f"expected history of shapes {before}, got {[x.shape for x in history]}")

    k, v = (jnp.concatenate(pair, axis=-3) for pair in zip(history, (k, v), strict=True))
    attend = partial(_attend_sequence, block=block or max(1, min(time, 32 if window > 32 else 16)))
    for _ in lead:
        attend = jax.vmap(attend, in_axes=(0, 0, 0, None))
    # Heads go outermost: all sequences of a head then meet its lag keys in one matrix product.
    out, weights = jax.vmap(attend, in_axes=-2, out_axes=-2)(q * dim**-0.5, k, v, lag_keys)
    return (out, weights) if return_weights else out


def _attend_sequence(
    q: Float[Array, "time dim"],
    k: Float[Array, "frames dim"],
    v: Float[Array, "frames out"],
    lag_keys: Float[Array, "window dim"],
    block: int,
) -> tuple[Float[Array, "time out"], Float[Array, "time window"]]:
    """One head of one sequence. `k` and `v` begin with the history."""
    time, window = len(q), len(lag_keys)
    blocks = -(-time // block)
    q = jnp.pad(q, ((0, blocks * block - time), (0, 0)))
    lag_logits = q @ lag_keys[::-1].T
    out, weights = jax.vmap(_attend_block)(
        q.reshape(blocks, block, q.shape[1]),
        _unfold(k, blocks, block, block + window - 1),
        _unfold(v, blocks, block, block + window - 1),
        lag_logits.reshape(blocks, block, window),
    )
    return out.reshape(-1, v.shape[1])[:time], weights.reshape(-1, window)[:time, ::-1]


def _unfold(x: Float[Array, "frames dim"], blocks: int, block: int, span: int) -> Float[Array, "blocks span dim"]:
    """Windows of `span` frames, `block` apart. Built from slices, whose gradient needs no scatter."""
    pieces = -(-span // block)
    x = jnp.pad(x, ((0, (blocks + pieces - 1) * block - len(x)), (0, 0))).reshape(-1, block, x.shape[1])
    return jnp.concatenate([x[i : i + blocks, : span - i * block] for i in range(pieces)], axis=1)


def _attend_block(
    q: Float[Array, "block dim"],
    k: Float[Array, "span dim"],
    v: Float[Array, "span out"],
    lag_logits: Float[Array, "block window"],
) -> tuple[Float[Array, "block out"], Float[Array, "block window"]]:
    """Dense attention inside one window. Columns of `lag_logits` and of the weights run oldest first."""
    (block, window), span = lag_logits.shape, len(k)
    # Rows of length span + 1, read back at length span, each shift one place to the right.
    # That lays the lag logits on the causal band and −∞ everywhere else.
    band = jnp.pad(lag_logits.astype(jnp.float32), ((0, 0), (0, block)), constant_values=-jnp.inf)
    band = band.ravel()[: block * span].reshape(block, span)
    weights = _softmax(jnp.matmul(q, k.T, preferred_element_type=jnp.float32) + band)
    by_lag = jnp.pad(weights.ravel(), (0, block)).reshape(block, span + 1)[:, :window]
    return weights.astype(v.dtype) @ v, by_lag


@jax.custom_jvp
def _softmax(logits: Array) -> Array:
    """A softmax whose derivative keeps only its output in memory."""
    return jax.nn.softmax(logits)


@_softmax.defjvp
def _softmax_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    weights, (tangent,) = _softmax(*primals), tangents
    return weights, weights * (tangent - (weights * tangent).sum(-1, keepdims=True))


def sinusoids(length: int, width: int) -> Float[np.ndarray, "length width"]:
    """The Transformer's encoding of positions 0 to `length - 1`, sines and cosines interleaved.

    >>> sinusoids(1, 4).tolist()
    [[0.0, 1.0, 0.0, 1.0]]
    """
    column = np.arange(width)
    angle = np.arange(length)[:, None] / 10_000 ** (column // 2 * 2 / width)
    return np.where(column % 2, np.cos(angle), np.sin(angle)).astype(np.float32)
