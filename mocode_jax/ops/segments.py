"""Runs of equal codes."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


def run_starts(
    codes: Int[Array, "*batch time"], valid: Bool[Array, "*batch time"] | None = None
) -> Bool[Array, "*batch time"]:
    """True where a run of equal codes begins. Each invalid frame is a run of its own.

    >>> run_starts(jnp.array([7, 7, 2, 7])).tolist()
    [True, False, True, True]
    """
    continues = codes[..., 1:] == codes[..., :-1]
    if valid is not None:
        continues &= valid[..., 1:] & valid[..., :-1]
    return jnp.concatenate([jnp.ones_like(codes[..., :1], bool), ~continues], axis=-1)


@jax.jit
def segment_means(
    latents: Float[Array, "*batch time width"],
    codes: Int[Array, "*batch time"],
    valid: Bool[Array, "*batch time"] | None = None,
) -> Float[Array, "*batch time width"]:
    """Replace each latent by the mean over its run of equal codes (§3.1), in O(time).

    Invalid frames end a run, enter no mean, and come back unchanged.

    >>> segment_means(jnp.array([[1.0], [3.0], [5.0], [7.0]]), jnp.array([7, 7, 2, 7])).ravel().tolist()
    [2.0, 2.0, 5.0, 7.0]
    """
    if latents.shape[:-1] != codes.shape:
        raise ValueError(f"expected [..., time, width] and [..., time], got {latents.shape} and {codes.shape}")
    # Runs are numbered through the whole batch. There are at most as many as frames: a static shape.
    run = jnp.cumsum(run_starts(codes, valid).ravel()) - 1
    rows = latents.reshape(codes.size, latents.shape[-1]).astype(jnp.float32)
    sums = jax.ops.segment_sum(rows, run, codes.size, indices_are_sorted=True)
    lengths = jax.ops.segment_sum(jnp.ones_like(rows[:, :1]), run, codes.size, indices_are_sorted=True)
    return (sums[run] / lengths[run]).reshape(latents.shape).astype(latents.dtype)


def total_variation(vectors: Float[Array, "*batch time width"]) -> Float[Array, "*batch time-1 width"]:
    """|vectors[t + 1] − vectors[t]| (Eq. 8), with no gradient where the two are equal.

    `jnp.abs` has gradient 1 at 0, which would push apart the frames inside a run.

    >>> jax.grad(lambda x: total_variation(x).sum())(jnp.array([[1.0], [1.0], [4.0]])).ravel().tolist()
    [0.0, -1.0, 1.0]
    """
    change = jnp.diff(vectors, axis=-2)
    return change * jnp.sign(change)
