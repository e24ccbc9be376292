"""What the data hands to a model at each step."""

from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray


class Batch(NamedTuple):
    """Examples of one fixed shape."""

    inputs: Float[Array | np.ndarray, "batch time channels"]
    valid: Bool[Array | np.ndarray, "batch time"]
    """False on padding and on missing frames."""
    subject: Int[Array | np.ndarray, " batch"]
    """Whom each example is of. Where subjects are unknown, random sets of recordings stand in for them."""
    example_index: Int[Array | np.ndarray, " batch"]
    """In the global batch. Randomness keyed by it ignores the device count."""
    targets: Float[Array | np.ndarray, "batch time outputs"] | None = None
    """What to reconstruct, where that is not the inputs."""
    labels: Int[Array | np.ndarray, "batch time"] | None = None
    """Only for a model with `supervision`. Negative where there is none."""
    subject_inputs: Float[Array | np.ndarray, "batch time channels"] | None = None
    """For a method that asks: the inputs, standardised over their own subject's recordings and not over all."""

    def example_keys(self, key: PRNGKeyArray) -> PRNGKeyArray:
        """One key for each example, the same however the batch is split over devices."""
        return jax.vmap(jax.random.fold_in, (None, 0))(key, self.example_index)


class Sampling(NamedTuple):
    """How a model wants its crops drawn."""

    context: float = 0.0
    """The share of each crop that only leads up to the rest. Before a recording, it repeats the first frame."""
    sets: int = 0
    """A batch is this many sets of crops. Each is of one subject, or of one recording if subjects are unknown."""
    pooled: float = 0.0
    """The chance that a set is of all recordings instead."""
    by_subject: bool = True
    """False takes subjects to be unknown."""
    first_examples: int = 0
    """How many crops `init` needs, if that is more than usual."""

    def lead_in(self, steps: int) -> int:
        """The context of a crop of this many time steps."""
        return min(round(self.context * steps), max(0, steps - 2))
