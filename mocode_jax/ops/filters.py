"""Causal smoothing."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def leaky_sums(
    x: Float[Array, "time *shape"], decay: Float[Array, "*#shape"], before: Float[Array, "*shape"]
) -> Float[Array, "time *shape"]:
    """y[t] = decay × y[t − 1] + x[t], from y[−1] = `before`, as a parallel scan.

    >>> leaky_sums(jnp.array([4.0, 0.0, 1.0]), jnp.array(0.5), jnp.array(8.0)).tolist()
    [8.0, 4.0, 3.0]
    """

    def join(early: tuple[Array, Array], late: tuple[Array, Array]) -> tuple[Array, Array]:
        return early[0] * late[0], early[1] * late[0] + late[1]

    kept, sums = jax.lax.associative_scan(join, (jnp.broadcast_to(decay, (len(x), *decay.shape)), x))
    return sums + kept * before[None]
