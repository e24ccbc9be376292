"""A linear discriminant projection in which moments differ much and subjects little. It takes no labels."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from jaxtyping import Float, Int
from scipy.cluster.vq import vq

ROUNDS, PERSISTENCE, RIDGE = 3, 0.15, 0.01


class LdaProjection(NamedTuple):
    """A point `x` lies in the direction `(x − mean) @ axes`."""

    mean: Float[np.ndarray, " width"]
    axes: Float[np.ndarray, "width size"]

    @classmethod
    def fit(
        cls,
        points: Float[np.ndarray, "points width"],
        later: Float[np.ndarray, "points width"],
        subjects: Int[np.ndarray, " points"],
        size: int,
    ) -> "LdaProjection":
        """Linear discriminants, with a point's nearest neighbour in each other subject standing in for its class.

        If subjects do much the same things, such neighbours differ by who moves and not by what is done. Better
        axes find better neighbours, so this is repeated. What changes by a moment `later` is discounted too.
        """
        mean = points.mean(0)
        change, points = _scatter(points - later), points - mean
        total, placed = 2 * _scatter(points), points
        owners = np.unique(subjects)[:, None] == subjects
        for _ in range(ROUNDS):
            apart = sum(_scatter(points[~own] - points[own][vq(placed[~own], placed[own])[0]]) for own in owners)
            noise = apart / len(owners) + PERSISTENCE * change
            noise += (RIDGE * noise.diagonal().mean() + 1e-6 * total.diagonal().mean()) * np.eye(len(noise))
            axes = scipy.linalg.eigh(total, noise)[1][:, ::-1][:, :size].astype(np.float32)
            placed = points @ axes
        return cls(mean, axes)

    def project(self, x: Float[np.ndarray, "points width"]) -> Float[np.ndarray, "points size"]:
        return (x - self.mean) @ self.axes


def _scatter(x: Float[np.ndarray, "points width"]) -> Float[np.ndarray, "width width"]:
    return (x.T @ x).astype(np.float64) / len(x)
