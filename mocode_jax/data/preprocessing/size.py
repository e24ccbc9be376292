"""How large a body is in a recording, so that zoom and units of length do not matter."""

import warnings
from collections.abc import Sequence
from functools import lru_cache

import msgspec
import numpy as np
from jaxtyping import Float

from mocode_jax.io.points import Points

PARTNERS = 3
DISTANCES = 2_000_000
"""About the most that are computed to find their quantiles."""
KEPT = 4096
UPDATES = np.unique(np.ceil(1.1 ** np.arange(300)).astype(int))
"""The counts of values at which a running median is taken anew."""


class Proportions(msgspec.Struct, frozen=True):
    """The steadiest distances between a body's points, and their usual lengths."""

    pairs: tuple[tuple[int, int], ...]
    lengths: tuple[float, ...]
    weights: tuple[float, ...]
    span: float
    """The longest distance between two points, when the body is stretched out."""

    @classmethod
    def fit(cls, samples: Sequence[Points]) -> "Proportions":
        """From rows of several recordings, each of which may have its own zoom."""
        short, usual, long = distance_quantiles(at_one_zoom(samples))
        seen = np.concatenate([np.isfinite(points).all(2) for points in samples]).mean(0)
        with np.errstate(divide="ignore", invalid="ignore"):
            weights = np.nan_to_num(np.outer(seen, seen) / (np.log(long / short) ** 2 + 0.05**2)) * (usual > 0)
        steadiest = np.argsort(-weights, axis=1, kind="stable")[:, :PARTNERS].tolist()
        pairs = sorted({(min(i, j), max(i, j)) for i, own in enumerate(steadiest) for j in own if weights[i, j]})
        lengths, kept = (tuple(float(x[pair]) for pair in pairs) for x in (usual, weights))
        return cls(tuple(pairs), lengths, kept, float(np.nan_to_num(long).max()))

    def ratios(self, points: Points) -> Float[np.ndarray, "rows pairs"]:
        """The logarithm of each distance over its usual length; NaN where a point is missing."""
        xp, (first, second, lengths, _) = points.__array_namespace__(), _arrays(self)
        squares = xp.square((points[:, first] - points[:, second]).astype(float)).sum(2)
        return xp.log(xp.where(squares > 0, squares, np.nan) / lengths[None] ** 2) / 2

    def sizes(self, points: Points) -> Float[np.ndarray, " rows"]:
        """Each row's size, where the usual one is 1; NaN without a pair of points."""
        xp, ratios, weights = points.__array_namespace__(), self.ratios(points), _arrays(self)[3]
        total = (known := xp.isfinite(ratios)) @ weights
        return xp.exp(xp.where(known, ratios, 0) @ weights / xp.where(total > 0, total, np.nan))

    def size(self, points: Points) -> float:
        """The median of those."""
        sizes = self.sizes(points)
        return float(np.nanmedian(sizes)) if np.isfinite(sizes).any() else 1.0

    def without_strays(self, points: Points) -> Points:
        """Points further from the others than the body could reach, or all in one spot, are NaN. Its size must be 1."""
        if not isinstance(points, np.ndarray):
            return self._without_strays(points)
        spread = _spread(points)
        if len(rows := np.flatnonzero((spread > 1.5 * self.span) | (spread == 0))):  # medians are slow
            points = points.copy()
            points[rows] = self._without_strays(points[rows])
        return points

    def _without_strays(self, points: Points) -> Points:
        xp, reach = points.__array_namespace__(), 1.5 * self.span
        apart = xp.linalg.norm(points - median(points.swapaxes(0, 1))[:, None], axis=2)
        points = xp.where(((_spread(points)[:, None] > reach) & (apart > reach))[..., None], np.nan, points)
        return xp.where(_spread(points)[:, None, None] == 0, np.nan, points)


@lru_cache(64)
def _arrays(own: Proportions) -> tuple[np.ndarray, ...]:
    return *np.array(own.pairs).T, np.array(own.lengths), np.array(own.weights)


def median(x: Float[np.ndarray, "rows *shape"]) -> Float[np.ndarray, "*shape"]:
    """Of the values that are not NaN, down the rows."""
    xp = x.__array_namespace__()
    count = (~xp.isnan(x)).sum(0, keepdims=True)
    return xp.take_along_axis(xp.sort(x, axis=0), xp.concat([xp.maximum(count - 1, 0), count]) // 2, axis=0).mean(0)


class RunningMedian:
    """The median of the values so far, from an evenly spaced sample of them. It ignores how they are cut up."""

    def __init__(self) -> None:
        self._count, self._median, self._sample = 0, np.nan, np.zeros(0)

    def push(self, values: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
        """A NaN is passed over, and gets the median before it."""
        known, spacing = np.isfinite(values), _spacing(self._count)
        counts = self._count + known.cumsum()
        sample = np.concatenate([self._sample, values[known][-self._count % spacing :: spacing]])
        due = UPDATES[slice(*UPDATES.searchsorted([self._count + 1, int(counts[-1]) + 1]))]
        found = (np.median(sample[: -(-count // spacing) : _spacing(count) // spacing]) for count in due.tolist())
        medians = np.array([self._median, *found])
        self._count, self._median = int(counts[-1]), medians[-1]
        self._sample = sample[:: _spacing(self._count) // spacing]
        return medians[due.searchsorted(counts, side="right")]


def _spacing(count: int) -> int:
    return 2 ** (count // KEPT).bit_length()


def _spread(points: Points) -> Float[np.ndarray, " rows"]:
    """The diagonal of the box around the points; −1 without any."""
    xp = points.__array_namespace__()
    lost = xp.isnan(points)
    sides = xp.where(lost, -np.inf, points).max(1) - xp.where(lost, np.inf, points).min(1)
    return xp.where(sides.min(1) >= 0, xp.sqrt(xp.square(sides).sum(1)), -1)


def at_one_zoom(samples: Sequence[Points]) -> Points:
    """The rows of all recordings, each scaled so that its points are as far apart as is usual."""
    with warnings.catch_warnings(action="ignore"):  # of rows without a point
        spreads = [np.sqrt(np.nanvar(points, axis=1).sum(1)) for points in samples]
        zooms = np.array([np.median(spread[spread > 0]) for spread in spreads])
        return np.concatenate([x * k for x, k in zip(samples, np.nanmedian(zooms) / zooms, strict=True)])


def distance_quantiles(points: Points) -> Float[np.ndarray, "3 points points"]:
    """The 10th, 50th and 90th percentile of each distance; NaN for points that are never seen together."""
    points = points[np.isfinite(points).all(2).sum(1) >= 2]
    points = points[:: 1 + len(points) // max(20, DISTANCES // points.shape[1] ** 2)]
    if not len(points):
        return np.full((3, points.shape[1], points.shape[1]), np.nan)
    distances = np.stack([np.linalg.norm(points - point[:, None], axis=2) for point in points.swapaxes(0, 1)], axis=1)
    return quantiles(distances, (0.1, 0.5, 0.9))


def quantiles(x: Float[np.ndarray, "rows *shape"], shares: Sequence[float]) -> Float[np.ndarray, "shares *shape"]:
    """Of the values that are not NaN, down the rows. `np.nanquantile` would loop over the columns."""
    last = np.maximum((~np.isnan(x)).sum(0) - 1, 0)
    return np.take_along_axis(np.sort(x, axis=0), np.multiply.outer(shares, last).round().astype(int), axis=0)
