from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import assert_trees_close

from mocode_jax.ops import sinusoids, windowed_causal_attention


def normal(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [jnp.asarray(rng.normal(size=shape), jnp.float32) for shape in shapes]


def dense(q, k, v, lag_keys):
    """Every query against every key, with the band written out."""
    time, window = q.shape[-3], len(lag_keys)
    k, v = (jnp.pad(x, [(0, 0)] * (x.ndim - 3) + [(window - 1, 0), (0, 0), (0, 0)]) for x in (k, v))
    lag = np.arange(time)[:, None] + window - 1 - np.arange(time + window - 1)
    logits = jnp.einsum("...thd,...shd->...hts", q, k)
    logits += jnp.einsum("...thd,tshd->...hts", q, lag_keys[lag.clip(0, window - 1)])
    band = np.broadcast_to((lag >= 0) & (lag < window), logits.shape)
    weights = jax.nn.softmax(jnp.where(band, logits / np.sqrt(q.shape[-1]), -jnp.inf))
    return jnp.einsum("...hts,...shd->...thd", weights, v)


def check_against_dense(lead, time, window, block):
    *inputs, cotangent = normal(time, *[(*lead, time, 2, 3)] * 3, (window, 2, 3), (*lead, time, 2, 3))

    def ours(q, k, v, lag_keys):
        return windowed_causal_attention(q, k, v, window, lag_keys=lag_keys, block=block)

    def with_gradients(attend, *inputs):
        out, backward = jax.vjp(attend, *inputs)
        return out, backward(cotangent)

    assert_trees_close(*(jax.jit(partial(with_gradients, attend))(*inputs) for attend in (ours, dense)), 2e-5)


@pytest.mark.parametrize(
    ("lead", "time", "window", "block"),
    [
        ((), 1, 1, None),
        ((), 1, 7, None),
        ((2,), 5, 40, None),
        ((2, 3), 33, 10, None),
        ((), 131, 100, None),
        ((), 9, 4, 1),
        ((), 140, 260, None),
    ],
)
def test_output_and_gradients_equal_the_dense_oracle(lead, time, window, block):
    check_against_dense(lead, time, window, block)


@settings(max_examples=6)
@given(st.integers(1, 40), st.integers(1, 20), st.integers(1, 24))
def test_any_length_window_and_block_equal_the_dense_oracle(time, window, block):
    check_against_dense((), time, window, block)


def test_agrees_with_jax_once_the_window_is_full():
    q, k, v = normal(0, *[(2, 50, 3, 4)] * 3)
    expected = jax.nn.dot_product_attention(q, k, v, is_causal=True, local_window_size=(8, 0))
    assert_trees_close(windowed_causal_attention(q, k, v, window=9)[:, 8:], expected[:, 8:])


def test_the_band_spelled_out():
    zeros, one_hot = jnp.zeros((5, 1, 5)), jnp.eye(5)[:, None]
    mixing = windowed_causal_attention(zeros, zeros, one_hot, window=3, block=2)[:, 0]
    expected = [[1, 0, 0, 0, 0], [1, 1, 0, 0, 0], [1, 1, 1, 0, 0], [0, 1, 1, 1, 0], [0, 0, 1, 1, 1]]
    assert_trees_close(3 * mixing, np.array(expected))


def test_weights_are_indexed_by_lag():
    q, k, v, lag_keys = normal(1, *[(21, 2, 3)] * 3, (4, 2, 3))
    out, weights = windowed_causal_attention(q, k, v, 4, lag_keys=lag_keys, return_weights=True)
    rebuilt = sum(weights[..., lag, None] * np.pad(v, ((lag, 0), (0, 0), (0, 0)))[:21] for lag in range(4))
    assert_trees_close(rebuilt, out)
    assert_trees_close(weights.sum(-1), np.ones((21, 2)))


def test_gradients_flow_through_the_weights():
    q, k, cotangent = normal(5, (9, 2, 3), (9, 2, 3), (9, 2, 4))

    def by_hand(q, k):
        past = jnp.stack([jnp.pad(k, ((lag, 0), (0, 0), (0, 0)))[:9] for lag in range(4)], axis=2)
        return jax.nn.softmax((q[:, :, None] * past).sum(-1) / np.sqrt(3))

    def ours(q, k):
        return windowed_causal_attention(q, k, k, 4, block=2, return_weights=True)[1]

    assert_trees_close(*(jax.vjp(weights, q, k)[1](cotangent) for weights in (ours, by_hand)))


def test_history_continues_a_sequence():
    q, k, v = normal(2, *[(30, 2, 3)] * 3)
    rest = windowed_causal_attention(q[17:], k[17:], v[17:], 6, history=(k[12:17], v[12:17]))
    assert_trees_close(rest, windowed_causal_attention(q, k, v, 6)[17:])


def test_vmap_equals_a_leading_axis():
    q, k, v = normal(3, *[(3, 20, 2, 4)] * 3)
    attend = partial(windowed_causal_attention, window=5)
    assert_trees_close(jax.vmap(attend)(q, k, v), attend(q, k, v))


def test_arithmetic_and_memory_are_linear_in_length():
    def cost(time):
        x = jax.ShapeDtypeStruct((time, 2, 8), jnp.float32)
        gradient = jax.grad(lambda q, k, v: windowed_causal_attention(q, k, v, 100).sum(), (0, 1, 2))
        lowered = jax.jit(gradient).lower(x, x, x)
        return np.array([lowered.cost_analysis()["flops"], lowered.compile().memory_analysis().temp_size_in_bytes])

    assert (cost(20_480) <= 11 * cost(2048)).all()


def test_wrong_shapes_and_windows_are_named():
    q, short = normal(4, (6, 2, 3), (2, 2, 3))
    with pytest.raises(ValueError, match="at least 1"):
        windowed_causal_attention(q, q, q, 0)
    with pytest.raises(ValueError, match=r"lag_keys of shape \(4, 2, 3\)"):
        windowed_causal_attention(q, q, q, 4, lag_keys=short)
    with pytest.raises(ValueError, match="history of shapes"):
        windowed_causal_attention(q, q, q, 4, history=(short, short))


def test_sinusoids_follow_the_transformer():
    assert_trees_close(sinusoids(8, 4)[7], np.array([np.sin(7), np.cos(7), np.sin(0.07), np.cos(0.07)]))
