"""Causal filters."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

BLOCK = 16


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


def causal_filter(
    x: Float[Array, "*batch time channels"], kernels: Float[np.ndarray, "filters taps"], stride: int = 1
) -> Float[Array, "*batch steps filters channels"]:
    """Each kernel's product with every `stride`-th window of each channel. The last tap meets the newest frame.

    The first window is the first `taps` frames. Outputs are made in blocks, each by one product with a banded
    matrix, which on a CPU is much faster than a convolution.

    >>> x = jnp.array([[1.0], [2.0], [4.0], [8.0]])
    >>> causal_filter(x, np.array([[-1.0, 1.0]]), stride=2).ravel().tolist()
    [1.0, 4.0]
    """
    taps = kernels.shape[1]
    steps = (x.shape[-2] - taps) // stride + 1
    size = min(steps, BLOCK)
    banded = np.stack([np.pad(kernels, ((0, 0), (i * stride, (size - 1 - i) * stride))) for i in range(size)])
    frames = np.arange(0, steps, size)[:, None] * stride + np.arange(banded.shape[2])
    blocks = x[..., None, : frames.size, :] if steps == size else jnp.take(x, frames, axis=-2, mode="clip")
    filtered = jnp.einsum("skf,...fc->...skc", banded.astype(x.dtype), blocks, precision="highest")
    return filtered.reshape(*x.shape[:-2], -1, len(kernels), x.shape[-1])[..., :steps, :, :]
