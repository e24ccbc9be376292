"""What can be wrong with a body's keypoints."""

from collections.abc import Sequence

import numpy as np

from mocode_jax.data.preprocessing.bodies import Individual
from mocode_jax.data.preprocessing.size import Proportions, quantiles
from mocode_jax.io.points import Points

LEAST_ROWS = 30
DISTORTION, LEAST_SECONDS = 2.5, 60
"""No pose changes the steadiest distances of a body by this factor, for most of a recording that is so long."""


def body_fault(points: Points, channels: Sequence[str], one: Individual, seconds: float) -> str:
    names, up = channels[:: one.body.axes], one.body.up
    if up is not None and np.fmax.reduce(points[..., up], axis=None) == np.fmin.reduce(points[..., up], axis=None):
        return f"{'xyz'[up]} is the same for all points"
    if (stuck := _stuck_point(points, names, one.proportions)) or seconds < LEAST_SECONDS:
        return stuck
    return _other_vertical(points, one) or _distortion(points, names, one.proportions)


def _other_vertical(points: Points, one: Individual) -> str:
    """A body that goes about should have its usual heights along the vertical, and not along another axis."""
    if (up := one.body.up) is None or np.isfinite(points).all(2).sum(0).min() < LEAST_ROWS:
        return ""
    points = points / one.proportions.size(points)
    centres, usual = quantiles(points.swapaxes(0, 1), [0.5])[0], np.array(one.body.usual)[:, up]
    if np.linalg.norm(np.subtract(*quantiles(centres, (0.9, 0.1)))) < one.proportions.span:
        return ""
    heights = quantiles(points - centres[:, None], [0.5])[0]
    heights, usual = heights - heights.mean(0), usual - usual.mean()
    misfits = np.linalg.norm(np.hstack([heights, -heights]) - usual[:, None], axis=0) / (np.linalg.norm(usual) + 1e-30)
    if misfits[up] < max(0.5, 2 * misfits.min()):
        return ""
    axes = "x", "y", "z", "−x", "−y", "−z"
    return f"its vertical seems to be {axes[misfits.argmin()]}, and was {axes[up]} in training"


def _stuck_point(points: Points, names: Sequence[str], proportions: Proportions) -> str:
    """One that has a single position for half of the recording, while all the others walk off."""
    span = proportions.span * proportions.size(points)
    held = (points == quantiles(points, [0.5])).all(2)
    for i in np.flatnonzero(held.sum(0) >= max(LEAST_ROWS, 0.45 * len(points))).tolist():
        low, high = quantiles(points[held[:, i]], (0.05, 0.95))
        travels = np.linalg.norm(high - low, axis=1)[held.mean(0) < 0.45]
        if points[held[:, i], i].any() and len(travels) and np.fmin.reduce(travels) > 0.3 * span:
            return f"the point of {names[i]} is stuck while the body moves"
    return ""


def _distortion(points: Points, names: Sequence[str], proportions: Proportions) -> str:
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
