"""Vector quantisation with a straight-through gradient."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class Quantized(NamedTuple):
    vectors: Array
    """`[..., width]`: rows of the codebook, bit for bit. Their gradient goes to the latents."""
    codes: Array
    """`[...]`: the index of each row."""


@jax.jit
def quantize(
    latents: Float[Array, "*batch width"],
    codebook: Float[Array, "codes width"],
    allowed: Bool[Array, "*#batch codes"] | None = None,
) -> Quantized:
    """Replace each latent by its nearest allowed row of the codebook.

    Gradients pass to `latents` as if nothing had been replaced. None reaches `codebook`: train it
    through `codebook[codes]`, as Eq. 7 does. `allowed` is as in `nearest_codes`.

    >>> codebook = jnp.array([[0.0], [1.0]])
    >>> vectors, codes = quantize(jnp.array([[0.2], [0.9]]), codebook)
    >>> vectors.tolist(), codes.tolist()
    ([[0.0], [1.0]], [0, 1])
    >>> jax.grad(lambda z: 3 * quantize(z, codebook).vectors.sum())(jnp.array([0.2])).tolist()
    [3.0]
    """
    codes = nearest_codes(latents, codebook, allowed)
    return Quantized(straight_through(latents, codebook[codes].astype(latents.dtype)), codes)


def residual_quantize(
    latents: Float[Array, "*batch width"], codebooks: Float[Array, "levels codes width"]
) -> tuple[Float[Array, "levels *batch width"], Int[Array, "*batch levels"]]:
    """Each level quantises what the levels before it leave (Zeghidour et al., 2021).

    Returns the sum of the chosen vectors up to each level, with `quantize`'s gradient, and the codes.

    >>> codebooks = jnp.array([[[0.0], [4.0]], [[-1.0], [1.0]]])
    >>> sums, codes = residual_quantize(jnp.array([3.2]), codebooks)
    >>> sums.tolist(), codes.tolist()
    ([[4.0], [3.0]], [1, 0])
    """

    def level(total: Array, codebook: Array) -> tuple[Array, tuple[Array, Array]]:
        codes = nearest_codes(latents - total, codebook)
        total += codebook[codes]
        return total, (total, codes)

    levels: Any = jax.lax.scan(level, jnp.zeros(latents.shape), jax.lax.stop_gradient(codebooks))[1]
    sums, codes = levels
    return straight_through(jnp.broadcast_to(latents, sums.shape), sums), jnp.moveaxis(codes, 0, -1)


def nearest_codes(
    latents: Float[Array, "*batch width"],
    codebook: Float[Array, "codes width"],
    allowed: Bool[Array, "*#batch codes"] | None = None,
) -> Int[Array, "*batch"]:
    """The index of the row nearest to each latent in Euclidean distance; the lowest on a tie.

    `allowed` broadcasts against `[..., codes]`. A latent that is allowed no code may take any.
    """
    if codebook.ndim != 2 or latents.shape[-1:] != codebook.shape[1:]:
        raise ValueError(f"expected [..., width] and [codes, width], got {latents.shape} and {codebook.shape}")
    rows = jax.lax.stop_gradient(latents).astype(jnp.float32).reshape(-1, codebook.shape[1])
    codebook = jax.lax.stop_gradient(codebook).astype(jnp.float32)
    # ‖z − e‖² / 2, less the term that is the same for all codes. The expansion cancels badly far from
    # the origin and in an accelerator's default precision: hence the centring and HIGHEST.
    centre = codebook.mean(0, keepdims=True)
    rows, codebook = rows - centre, codebook - centre
    products = jnp.matmul(rows, codebook.T, precision=jax.lax.Precision.HIGHEST)
    distances = (jnp.square(codebook).sum(1)[None] / 2 - products).reshape(*latents.shape[:-1], len(codebook))
    if allowed is not None:
        allowed = jnp.broadcast_to(allowed | ~allowed.any(-1, keepdims=True), distances.shape)
        distances = jnp.where(allowed, distances, jnp.inf)
    # Two plain minima vectorise on a CPU, where `argmin` does not.
    index = jax.lax.broadcasted_iota(jnp.float32, distances.shape, distances.ndim - 1)
    nearest = distances == distances.min(-1, keepdims=True)
    return jnp.where(nearest, index, len(codebook) - 1).min(-1).astype(jnp.int32)


@jax.custom_jvp
def straight_through(latents: Float[Array, "*shape"], vectors: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The value of `vectors`, with the derivative of `latents`.

    The usual `z + stop_gradient(q − z)` rounds, so two frames with one code would differ a little,
    and the absolute value in Eq. 8 would turn that noise into a full-sized gradient.
    """
    return vectors


straight_through.defjvps(lambda tangent, *_: tangent, None)
