"""What can be wrong with a body's keypoints. `names` are each point's first channel."""

from collections.abc import Sequence

import numpy as np

from mocode_jax.data.points import Points
from mocode_jax.data.preprocessing.size import Proportions, quantiles

LEAST_ROWS = 30
DISTORTION = 2.5
"""No pose changes the steadiest distances of a body by this factor for most of a recording."""


def stuck_point(points: Points, names: Sequence[str], proportions: Proportions) -> str:
    """One that has a single position for half of the recording, while all the others walk off."""
    span = proportions.span * proportions.size(points)
    held = (points == quantiles(points, [0.5])).all(2)
    for i in np.flatnonzero(held.sum(0) >= max(LEAST_ROWS, 0.45 * len(points))).tolist():
        low, high = quantiles(points[held[:, i]], (0.05, 0.95))
        travels = np.linalg.norm(high - low, axis=1)[held.mean(0) < 0.45]
        if points[held[:, i], i].any() and len(travels) and np.fmin.reduce(travels) > 0.3 * span:
            return f"the point of {names[i]} is stuck while the body moves"
    return ""


def distortion(points: Points, names: Sequence[str], proportions: Proportions) -> str:
    """Points that are swapped, or an axis in other units, give a body of another shape."""
    ratios = proportions.ratios(points)
    judged = (np.isfinite(ratios).sum(0) >= max(LEAST_ROWS, len(points) / 5)) & (np.array(proportions.weights) > 0.5)
    if not judged.any():
        return ""
    usual = quantiles(ratios, [0.5])[0]
    usual = np.where(judged, usual - np.median(usual[judged]), 0)
    if abs(usual[worst := np.abs(usual).argmax()]) < np.log(DISTORTION):
        return ""
    first, second = (names[i] for i in proportions.pairs[worst])
    return (
        f"the points of {first} and {second} are {np.exp(usual[worst]):.2g} times as far apart as in training, for "
        "the body's size. One may be swapped with another, or an axis in other units"
    )
