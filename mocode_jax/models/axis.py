"""Collectives over the devices that share a batch."""

from dataclasses import dataclass
from typing import Any

import jax
from jaxtyping import Array


@jax.tree_util.register_static
@dataclass(frozen=True)
class Axis:
    """A mapped axis, or a group within it: in a sweep, each group of devices has trials of its own.

    Attributes:
        name: Collectives over `()` do nothing, so that means an unsplit batch.
        size: How many devices share a batch.
        groups: Which ones do, where that is not all of them.
    """

    name: str | tuple[()] = ()
    size: int = 1
    groups: tuple[tuple[int, ...], ...] | None = None

    def sum(self, tree: Any) -> Any:
        return jax.lax.psum(tree, self.name, axis_index_groups=self.groups)

    def mean(self, tree: Any) -> Any:
        return jax.tree.map(lambda total: total / self.size, self.sum(tree))

    def gather(self, x: Any, along: int = 0) -> Array:
        """Every device's `x`, joined in the order of the batch."""
        return jax.lax.all_gather(x, self.name, axis=along, axis_index_groups=self.groups, tiled=True)


ALONE = Axis()
