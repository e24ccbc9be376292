"""Causal smoothing."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def exponential_moving_average(
    x: Float[Array, "time *shape weighted"], decay: Float[Array, "*#shape 1"], sums: Float[Array, "*shape weighted"]
) -> tuple[Float[Array, "time *shape weighted-1"], Float[Array, "*shape weighted"]]:
    """Weighted averages over all earlier frames, as a parallel scan; and the `sums` that continue them.

        s[t] = decay × s[t − 1] + x[t]      average[t] = s[t, :-1] / s[t, -1]

    The last channel of `x` is the frame's weight, and the others are its values times that weight.

    >>> x = jnp.array([[4.0, 1.0], [0.0, 0.0], [9.0, 1.0]])  # the second frame is missing
    >>> exponential_moving_average(x, jnp.array([0.5]), jnp.zeros(2))[0].ravel().tolist()
    [4.0, 4.0, 8.0]
    """

    def join(early: tuple[Array, Array], late: tuple[Array, Array]) -> tuple[Array, Array]:
        return early[0] * late[0], early[1] * late[0] + late[1]

    kept, added = jax.lax.associative_scan(join, (jnp.broadcast_to(decay, (len(x), *decay.shape)), x))
    sums = added + kept * sums[None]
    return sums[..., :-1] / jnp.maximum(sums[..., -1:], 1e-12), sums[-1]
