"""Grouping frames into a few activities, without labels."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.cluster.vq import kmeans2

from mocode_jax.errors import MocodeError
from mocode_jax.segmentation.hmm import viterbi
from mocode_jax.segmentation.lda import LdaProjection
from mocode_jax.segmentation.spans import span_means

Vectors = Callable[[np.ndarray], Float[np.ndarray, "time width"]]
"""From what is known of each frame, such as its code, to a vector."""
Series = tuple[np.ndarray, Bool[np.ndarray, " time"]]
"""That for one recording, and which of its frames are valid."""

PIECE, SAMPLES, NEIGHBOURS, STARTS = 65_536, 20_000, 8_000, 6


class TooLittleData(MocodeError):
    """For so many groups."""


class Grouping(NamedTuple):
    """A frame is described by the mean vector within `reach` frames of it, and groups by their centres."""

    centres: Float[np.ndarray, "groups width"]
    """The most common group comes first."""
    reach: int
    projection: LdaProjection | None = None
    """Where there were several subjects. Frames and centres are then directions in it."""

    @classmethod
    def fit(
        cls,
        series: Sequence[Series],
        subjects: Int[np.ndarray, " series"],
        vectors: Vectors,
        groups: int,
        reach: int,
        seed: int = 0,
    ) -> "Grouping":
        """By k-means."""
        points, projection = _across_subjects(series, subjects, vectors, reach, max(groups - 1, 3))
        if projection:
            points = unit(projection.project(points))
        check_distinct(points, groups)
        centres, members = kmeans(points, groups, seed)
        return cls(centres[np.argsort(-np.bincount(members, minlength=groups), kind="stable")], reach, projection)

    def __call__(self, series: Sequence[Series], vectors: Vectors) -> list[Int[np.ndarray, " time"]]:
        """Each frame's group, and −1 for one that is not valid.

        A frame in a group other than its nearest costs at most 1, and a change of group `reach / 2`.
        So no segment shorter than that can pay for itself.
        """
        groups, norms = len(self.centres), np.square(self.centres).sum(1)
        apart = np.square(self.centres[:, None] - self.centres).sum(2) + np.diag(np.full(groups, np.inf))
        spacing, scores = max(np.median(apart.min(1)), 1e-12), []
        for x, valid in series:
            scores.append(np.zeros((len(x), groups), np.float32))
            for piece in _pieces(len(x)):
                around = slice(max(0, piece.start - self.reach), piece.stop + self.reach)
                frames = np.flatnonzero(valid[piece]) + piece.start
                near = 2 * self._products(vectors(x[around]), valid[around], frames - around.start) - norms
                scores[-1][frames] = np.maximum((near - near.max(1, keepdims=True)) / spacing, -1)
        paths = viterbi(scores, (np.eye(groups) - 1) * (self.reach / 2 + 1e-3))
        return [np.where(valid, path, -1) for path, (_, valid) in zip(paths, series, strict=True)]

    def _products(
        self, x: Float[np.ndarray, "time width"], valid: Bool[np.ndarray, " time"], frames: Int[np.ndarray, " frames"]
    ) -> Float[np.ndarray, "frames groups"]:
        """Of the frames' descriptions with the centres. What is linear comes before the means, to keep them narrow."""
        if self.projection is None:
            return _means(x @ self.centres.T, valid, frames, self.reach)
        return unit(_means(self.projection.project(x), valid, frames, self.reach)) @ self.centres.T


def _across_subjects(
    series: Sequence[Series], subjects: Int[np.ndarray, " series"], vectors: Vectors, reach: int, size: int
) -> tuple[Float[np.ndarray, "points width"], LdaProjection | None]:
    """A sample of the frames' descriptions; and if they are of several subjects, `size` directions that all share."""
    stride = math.ceil(sum(valid.sum() for _, valid in series) / SAMPLES)
    sampled = [_sample(one, vectors, reach, stride) for one in series]
    points, later = np.concatenate(sampled, axis=1)
    owners = np.repeat(subjects, [x.shape[1] for x in sampled])
    some = slice(None, None, math.ceil(len(points) / NEIGHBOURS))
    if np.ptp(owners[some]) and np.ptp(points[some], axis=0).any():
        return points, LdaProjection.fit(points[some], later[some], owners[some], size)
    return points, None


def check_distinct(points: Float[np.ndarray, "points width"], groups: int) -> None:
    if (distinct := len(np.unique(points, axis=0))) < groups:
        raise TooLittleData(
            f"The training recordings cannot fill {groups} groups. Ask for at most {distinct}, or fewer seconds."
        )


def kmeans(
    points: Float[np.ndarray, "points width"], groups: int, seed: int = 0
) -> tuple[Float[np.ndarray, "groups width"], Int[np.ndarray, " points"]]:
    """The best of several seeded starts: the centres, and each point's.

    scikit-learn's is faster for many groups, by about the second that it takes to import.
    """
    with warnings.catch_warnings(action="ignore"):  # a start that leaves a group empty simply loses
        starts = (np.random.default_rng(STARTS * seed + i) for i in range(STARTS))
        fits = [kmeans2(points, groups, 30, minit="++", rng=rng) for rng in starts]
    return min(fits, key=lambda fit: np.square(points - fit[0][fit[1]]).sum(dtype=float))


def _sample(series: Series, vectors: Vectors, reach: int, stride: int) -> Float[np.ndarray, "2 points width"]:
    """The descriptions of every `stride`-th valid frame, and of a frame a little later."""
    (x, valid), parts = series, []
    for piece in _pieces(len(x)):
        present = np.flatnonzero(valid[piece])
        chosen = np.arange(0, len(present), stride)
        frames = present[np.r_[chosen, np.minimum(chosen + 3 * reach // 2, len(present) - 1)]]
        parts.append(np.stack(np.split(_means(vectors(x[piece]), valid[piece], frames, reach), 2)))
    return np.concatenate(parts, axis=1)


def _means(
    x: Float[np.ndarray, "time width"], valid: Bool[np.ndarray, " time"], frames: Int[np.ndarray, " frames"], reach: int
) -> Float[np.ndarray, "frames width"]:
    return span_means(x, valid, frames, np.array([-reach, reach + 1]))[:, 0]


def unit(x: Float[np.ndarray, "points size"]) -> Float[np.ndarray, "points size"]:
    return x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-12)


def _pieces(time: int) -> Iterator[slice]:
    return (slice(start, start + PIECE) for start in range(0, time, PIECE))
