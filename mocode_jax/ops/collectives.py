"""Collectives over the devices that share a batch."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Scalar


@jax.tree_util.register_static
@dataclass(frozen=True)
class Axis:
    """A mapped axis, or a part of it: in a sweep, each submesh of devices has trials of its own.

    Attributes:
        name: Collectives over `()` do nothing, so that means an unsplit batch.
        size: How many devices share a batch.
        submeshes: Which ones do, where that is not all of them.
    """

    name: str | tuple[()] = ()
    size: int = 1
    submeshes: tuple[tuple[int, ...], ...] | None = None

    def sum(self, tree: Any) -> Any:
        return jax.lax.psum(tree, self.name, axis_index_groups=self.submeshes)

    def mean(self, tree: Any) -> Any:
        return jax.tree.map(lambda total: total / self.size, self.sum(tree))

    def gather(self, x: Any, along: int = 0) -> Any:
        """Every device's `x`, joined in the order of the batch."""
        return jax.lax.all_gather(x, self.name, axis=along, axis_index_groups=self.submeshes, tiled=True)


ALONE = Axis()


def global_mean(
    values: Float[Array, "*shape"], valid: Bool[Array | np.ndarray, "*#shape"], axis: Axis = ALONE
) -> Scalar:
    """This device's part of the mean of all devices' valid values, scaled so that `axis.mean` completes it.

    >>> global_mean(jnp.array([1.0, 3.0, 100.0]), jnp.array([True, True, False])).item()
    2.0
    """
    count = jnp.maximum(axis.sum(valid.sum()), 1) / axis.size * (values.size // valid.size)
    return jnp.where(valid, values, 0).sum() / count
