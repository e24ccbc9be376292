"""A hidden Markov model whose states are scored by a linear map of the mean features around each frame."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from mocode_jax.segmentation.spans import convolve


class LinearHmm(NamedTuple):
    edges: Int[np.ndarray, " edges"]
    """Of the spans, as offsets from the frame."""
    kernel: Float[np.ndarray, "spans width states"]
    bias: Float[np.ndarray, " states"]
    transitions: Float[np.ndarray, "states states"]

    def scores(
        self, features: Float[np.ndarray, "time width"], valid: Bool[np.ndarray, " time"]
    ) -> Float[np.ndarray, "time states"]:
        """A missing frame favours no state."""
        return np.where(valid[:, None], convolve(features, valid, self.kernel, self.edges) + self.bias, 0)
