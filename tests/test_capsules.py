import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import assert_trees_close

from mocode_jax.ops import Pose, decode_segments, decode_snippets

seeds = st.integers(0, 2**32 - 1)


def capsules(rng, *shape):
    return Pose(*jnp.asarray(rng.normal(size=(6, *shape)), "f")), jnp.asarray(rng.uniform(0.1, 1, shape), "f")


def matrices(pose):
    """As `[3, 3, ...]`."""
    zero = jnp.zeros_like(pose.x)
    return jnp.array([pose[:3], pose[3:], [zero, zero, zero + 1]])


def snippets_by_definition(templates, pose, presence):
    points = jnp.pad(templates, ((0, 0), (0, 0), (0, 1)), constant_values=1)
    return jnp.einsum("n...,icn...,njc->ij...", presence / presence.sum(0)[None], matrices(pose), points)[:2]


def segments_by_definition(part_pose, part_presence, pose, presence):
    shares = presence / presence.sum(0)[None]
    every_product = jnp.einsum("ijk...,jcpk->icpk...", matrices(pose), matrices(part_pose))
    placed = jnp.einsum("icpk...,k...->icp...", every_product, shares)
    return Pose(*placed[0], *placed[1]), jnp.einsum("pk,k...->p...", part_presence, shares)


@jax.jit(static_argnums=0)
def with_gradients(function, *inputs):
    out, backward = jax.vjp(function, *inputs)
    return out, backward(out)


@given(seeds, st.sampled_from([(), (2, 3)]))
def test_decoding_and_its_gradients_follow_the_definitions(seed, batch):
    rng = np.random.default_rng(seed)
    inputs = jnp.asarray(rng.normal(size=(4, 5, 2)), "f"), *capsules(rng, 4, *batch)
    assert_trees_close(with_gradients(decode_snippets, *inputs), with_gradients(snippets_by_definition, *inputs), 1e-4)
    inputs = *capsules(rng, 5, 4), *capsules(rng, 4, *batch)
    assert_trees_close(with_gradients(decode_segments, *inputs), with_gradients(segments_by_definition, *inputs), 1e-4)


def test_vmap_equals_a_batch_axis_and_wrong_shapes_are_named():
    rng = np.random.default_rng(0)
    templates, (pose, presence) = jnp.asarray(rng.normal(size=(4, 5, 2)), "f"), capsules(rng, 4, 3)
    mapped = jax.vmap(decode_snippets, (None, -1, -1), -1)(templates, pose, presence)
    assert_trees_close(mapped, decode_snippets(templates, pose, presence))
    with pytest.raises(ValueError, match=r"pose entries of shape \(4, 3\)"):
        decode_snippets(templates, pose.reshape(3, 4), presence)
