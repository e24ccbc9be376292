import jax
import jax.numpy as jnp
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mocode_jax.ops import quantize

seeds = st.integers(0, 2**32 - 1)


def example(seed, offset=0.0):
    rng = np.random.default_rng(seed)
    latents, codebook = (jnp.asarray(rng.normal(offset, size=shape), jnp.float32) for shape in [(2, 7, 4), (9, 4)])
    distances = np.linalg.norm(np.float64(latents)[:, :, None] - np.float64(codebook), axis=-1)
    return latents, codebook, distances, rng


@given(seeds, st.sampled_from([0.0, 1000.0]))
def test_picks_the_nearest_row_bit_for_bit(seed, offset):
    latents, codebook, distances, _ = example(seed, offset)
    vectors, codes = quantize(latents, codebook)
    np.testing.assert_array_equal(codes, distances.argmin(-1))
    np.testing.assert_array_equal(vectors, np.asarray(codebook)[codes])


@given(seeds)
def test_picks_only_allowed_codes(seed):
    latents, codebook, distances, rng = example(seed)
    allowed = rng.random((2, 1, 9)) < 0.4
    allowed[..., 3] = True
    codes = quantize(latents, codebook, jnp.asarray(allowed)).codes
    np.testing.assert_array_equal(codes, np.where(allowed, distances, np.inf).argmin(-1))


def test_an_empty_mask_restricts_nothing_and_ties_go_to_the_lowest_code():
    codebook = jnp.array([[5.0], [1.0], [1.0]])
    assert quantize(jnp.array([1.2]), codebook, jnp.zeros(3, bool)).codes == 1


def test_the_gradient_passes_to_the_latents_alone_also_under_vmap():
    latents, codebook, _, rng = example(0)
    cotangent = jnp.asarray(rng.normal(size=latents.shape), jnp.float32)
    gradient = jax.grad(lambda z, e, c: (quantize(z, e).vectors * c).sum(), (0, 1))
    for differentiate in (gradient, jax.jit(jax.vmap(gradient, (0, None, 0)))):
        to_latents, to_codebook = differentiate(latents, codebook, cotangent)
        np.testing.assert_array_equal(to_latents, cotangent)
        assert not to_codebook.any()
