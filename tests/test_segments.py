from itertools import groupby

import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from tiny import assert_trees_close

from mocode_jax.ops import quantize, segment_means, total_variation


def means_by_loop(latents, codes, valid):
    means = np.array(latents)
    for row in np.ndindex(codes.shape[:-1]):
        for (_, present), run in groupby(range(codes.shape[-1]), lambda t, row=row: (codes[row][t], valid[row][t])):
            if present:
                frames = list(run)
                means[row][frames] = means[row][frames].mean(0)
    return means


@given(st.integers(0, 2**32 - 1))
def test_means_and_gradients_equal_a_loop(seed):
    rng = np.random.default_rng(seed)
    latents, cotangent = jnp.asarray(rng.normal(size=(2, 2, 3, 12, 2)), jnp.float32)
    codes, valid = rng.integers(2, size=(2, 3, 12)), rng.random((2, 3, 12)) < 0.8
    means, backward = jax.vjp(lambda z: segment_means(z, codes, valid), latents)
    assert_trees_close(means, means_by_loop(latents, codes, valid))
    assert_trees_close(backward(cotangent)[0], means_by_loop(cotangent, codes, valid))  # averaging is symmetric
    assert_trees_close(jax.vmap(segment_means)(latents, codes, valid), means)


def test_a_run_does_not_continue_into_the_next_example():
    means = segment_means(jnp.arange(4.0).reshape(2, 2, 1), jnp.zeros((2, 2), int))
    assert means.ravel().tolist() == [0.5, 0.5, 2.5, 2.5]


def test_eq_8_has_no_gradient_inside_a_run():
    rng = np.random.default_rng(0)
    codebook = jnp.asarray(rng.normal(size=(2, 16)), jnp.float32)
    latents = codebook[np.repeat([0, 1], 6)] + rng.normal(0, 0.05, (12, 16)).astype(np.float32)
    gradient = jax.jit(jax.grad(lambda z: total_variation(quantize(z, codebook).vectors).sum()))(latents)
    expected = np.zeros((12, 16))
    expected[6] = np.sign(codebook[1] - codebook[0])
    expected[5] = -expected[6]
    np.testing.assert_array_equal(gradient, expected)
