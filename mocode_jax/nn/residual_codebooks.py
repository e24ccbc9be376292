"""Codebooks in levels, which follow their inputs by online k-means and take no gradient."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from mocode_jax.batch import Batch
from mocode_jax.nn.codebook import sample_latents
from mocode_jax.ops import nearest_codes
from mocode_jax.ops.collectives import ALONE, Axis

DECAY, LLOYD_STEPS = 0.98, 3
RARE = 0.03
"""A code is moved once its use falls below this share of the mean."""
SHRINK = 0.5
"""A residual is mostly noise, and a code as long as one would be chosen by no other. New codes are shortened."""


class ResidualCodebooks(NamedTuple):
    """For `ops.residual_quantize`. Each vector is an exponential moving average of the residuals that chose it."""

    vectors: Float[Array, "levels codes width"]
    counts: Float[Array, "levels codes"]

    @classmethod
    def fit(
        cls, x: Float[Array, "batch time width"], batch: Batch, levels: int, codes: int, key: PRNGKeyArray
    ) -> "ResidualCodebooks":
        """A few steps of k-means on each level in turn."""

        def level(residual: Array, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            def improve(_: Array, vectors: Array) -> Array:
                sums, uses = _totals(residual, nearest_codes(residual, vectors), batch, codes)
                return (sums + vectors) / (uses[:, None] + 1)

            start = inputs[1] * sample_latents(residual, batch, codes, inputs[0])
            vectors = jax.lax.fori_loop(0, LLOYD_STEPS, improve, start)
            return residual - vectors[nearest_codes(residual, vectors)], vectors

        vectors = jax.lax.scan(level, x, (jax.random.split(key, levels), _lengths(levels)))[1]
        return cls(vectors, jnp.ones((levels, codes)))

    def update(
        self,
        x: Float[Array, "batch time width"],
        codes: Int[Array, "batch time levels"],
        batch: Batch,
        key: PRNGKeyArray,
        axis: Axis = ALONE,
    ) -> "ResidualCodebooks":
        """Move each code towards the valid residuals of the global batch that chose it."""
        levels, size = self.counts.shape

        def level(residual: Array, inputs: tuple[Array, ...]) -> tuple[Array, tuple[Array, Array]]:
            vectors, counts, chosen, key, length = inputs
            left = residual - vectors[chosen]
            errors, uses = axis.sum(_totals(left, chosen, batch, size))
            counts = DECAY * counts + uses
            dead = counts < RARE * counts.mean()
            fresh = length * sample_latents(residual, batch, size, key, axis)
            vectors = jnp.where(dead[:, None], fresh, vectors + errors / jnp.maximum(counts, 1)[:, None])
            return left, (vectors, jnp.where(dead, 3 * RARE * counts.mean(), counts))

        inputs = *self, jnp.moveaxis(codes, -1, 0), jax.random.split(key, levels), _lengths(levels)
        return ResidualCodebooks(*jax.lax.scan(level, x, inputs)[1])

    def lookup(self, codes: Int[Array, "*batch levels"]) -> Float[Array, "*batch width"]:
        """The sum of the codes' vectors. A negative code adds nothing."""
        each = (
            jnp.take(vectors, codes[..., i], axis=0) * (codes[..., i, None] >= 0)
            for i, vectors in enumerate(self.vectors)
        )
        return jnp.stack(list(each)).sum(0)


def _totals(
    x: Float[Array, "batch time width"], codes: Int[Array, "batch time"], batch: Batch, size: int
) -> tuple[Float[Array, "codes width"], Float[Array, " codes"]]:
    codes = jnp.where(batch.valid, codes, size).ravel()
    return jax.ops.segment_sum(x.reshape(len(codes), -1), codes, size), jax.ops.segment_sum(
        jnp.ones(len(codes)), codes, size
    )


def _lengths(levels: int) -> Float[Array, " levels"]:
    return jnp.where(jnp.arange(levels) > 0, SHRINK, 1.0)
