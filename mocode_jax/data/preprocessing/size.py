"""How large a body is in a recording, so that zoom and units of length do not matter."""

import warnings
from collections.abc import Sequence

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
        first, second = np.array(self.pairs).T
        squares = np.square(points[:, first] - points[:, second], dtype=float).sum(2)
        return np.log(np.where(squares > 0, squares, np.nan) / np.square(self.lengths)) / 2

    def sizes(self, points: Points) -> Float[np.ndarray, " rows"]:
        """Each row's size, where the usual one is 1; NaN without a pair of points."""
        ratios = self.ratios(points)
        total = np.isfinite(ratios) @ np.array(self.weights)
        return np.exp(np.nan_to_num(ratios) @ np.array(self.weights) / np.where(total > 0, total, np.nan))

    def size(self, points: Points) -> float:
        """The median of those."""
        sizes = self.sizes(points)
        return float(np.nanmedian(sizes)) if np.isfinite(sizes).any() else 1.0

    def without_strays(self, points: Points) -> Points:
        """Points further from the others than the body could reach, or all in one spot, are NaN. Its size must be 1."""
        if len(rows := np.flatnonzero(_spread(points) > 1.5 * self.span)):
            points = points.copy()
            apart = np.linalg.norm(points[rows] - np.nanmedian(points[rows], axis=1, keepdims=True), axis=2)
            points[rows] = np.where(apart[..., None] > 1.5 * self.span, np.nan, points[rows])
        collapsed = _spread(points) == 0
        return np.where(collapsed[:, None, None], np.nan, points) if collapsed.any() else points


class RunningMedian:
    """The median of the values so far, from an evenly spaced sample of them. It ignores how they are cut up."""

    def __init__(self) -> None:
        self._count, self._median = 0, np.nan
        self._numbers, self._values = np.zeros(0, int), np.zeros(0)

    def push(self, values: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
        """A NaN is passed over, and gets the median before it."""
        known = np.isfinite(values)
        counts = self._count + np.cumsum(known)
        numbers, values = np.r_[self._numbers, counts[known] - 1], np.r_[self._values, values[known]]
        due = UPDATES[(self._count < UPDATES) & (counts[-1] >= UPDATES)]
        medians = np.array([self._median, *(np.median(values[_sampled(numbers, count)]) for count in due.tolist())])
        self._count, self._median = int(counts[-1]), medians[-1]
        kept = _sampled(numbers, self._count)
        self._numbers, self._values = numbers[kept], values[kept]
        return medians[np.searchsorted(due, counts, side="right")]


def _spread(points: Points) -> Float[np.ndarray, " rows"]:
    return np.linalg.norm(np.fmax.reduce(points, axis=1) - np.fmin.reduce(points, axis=1), axis=1)


def _sampled(numbers: np.ndarray, count: int) -> np.ndarray:
    return (numbers < count) & (numbers % 2 ** (count // KEPT).bit_length() == 0)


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
