"""Grouping frames into a few activities, without labels."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.cluster.vq import kmeans2

from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.decoding import viterbi
from mocode_jax.evaluation.spans import span_means

Vectors = Callable[[np.ndarray], Float[np.ndarray, "time width"]]
"""From what is known of each frame, such as its code, to a vector."""
Series = tuple[np.ndarray, Bool[np.ndarray, " time"]]
"""That for one recording, and which of its frames are valid."""

PIECE, SAMPLES, STARTS = 65_536, 20_000, 4


class Grouping(NamedTuple):
    """A frame is described by the mean vector within `reach` frames of it, and groups by their centres."""

    centres: Float[np.ndarray, "groups width"]
    """The most common group comes first."""
    reach: int

    @classmethod
    def fit(cls, series: Sequence[Series], vectors: Vectors, groups: int, reach: int) -> "Grouping":
        """By k-means, from several seeded starts."""
        stride = math.ceil(sum(valid.sum() for _, valid in series) / SAMPLES)
        points = np.concatenate(
            [
                span_means(vectors(x[piece]), valid[piece], np.flatnonzero(valid[piece])[::stride], _edges(reach))[:, 0]
                for x, valid in series
                for piece in _pieces(len(x))
            ]
        )
        if (distinct := len(np.unique(points, axis=0))) < groups:
            raise MocodeError(
                f"The training recordings cannot fill {groups} groups. Ask for at most {distinct}, or fewer seconds."
            )
        with warnings.catch_warnings(action="ignore"):  # a start that leaves a group empty simply loses
            fits = [kmeans2(points, groups, 30, minit="++", rng=np.random.default_rng(i)) for i in range(STARTS)]
        centres, members = min(fits, key=lambda fit: np.square(points - fit[0][fit[1]]).sum(dtype=float))
        return cls(centres[np.argsort(-np.bincount(members, minlength=groups), kind="stable")], reach)

    def __call__(self, series: Sequence[Series], vectors: Vectors) -> list[Int[np.ndarray, " time"]]:
        """Each frame's group, and −1 for one that is not valid.

        A frame in a group other than its nearest costs at most 1, and a change of group `reach / 2`.
        So no stretch shorter than that can pay for itself.
        """
        groups, norms = len(self.centres), np.square(self.centres).sum(1)
        apart = np.square(self.centres[:, None] - self.centres).sum(2) + np.diag(np.full(groups, np.inf))
        unit, scores = max(np.median(apart.min(1)), 1e-12), []
        for x, valid in series:
            scores.append(np.zeros((len(x), groups), np.float32))
            for piece in _pieces(len(x)):
                around = slice(max(0, piece.start - self.reach), piece.stop + self.reach)
                frames = np.flatnonzero(valid[piece]) + piece.start
                near = 2 * vectors(x[around]) @ self.centres.T - norms
                near = span_means(near, valid[around], frames - around.start, _edges(self.reach))[:, 0]
                scores[-1][frames] = np.maximum((near - near.max(1, keepdims=True)) / unit, -1)
        paths = viterbi(scores, (np.eye(groups) - 1) * (self.reach / 2 + 1e-3))
        return [np.where(valid, path, -1) for path, (_, valid) in zip(paths, series, strict=True)]


def _edges(reach: int) -> Int[np.ndarray, " 2"]:
    return np.array([-reach, reach + 1])


def _pieces(time: int) -> Iterator[slice]:
    return (slice(start, start + PIECE) for start in range(0, time, PIECE))
