"""Groups as the states of a Gaussian hidden Markov model, fitted without labels by Viterbi training."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.sparse import csr_array

from mocode_jax.io.table import UNLABELLED
from mocode_jax.segmentation.grouping import SAMPLES, Series, Vectors, check_distinct, kmeans, unit
from mocode_jax.segmentation.hmm import count_transitions, viterbi
from mocode_jax.segmentation.spans import convolve, span_means

FRAMES, PIECE, ROUNDS, COMPONENTS = 150_000, 2048, 4, 48
EDGES, SPAN_WEIGHTS = (-3, -1, 0, 1, 3), (0.7, 1, 1, 0.7)
"""Of the four spans that describe a frame, in units of `reach`."""
SHRINKAGE = 0.5
"""Of the states' shared covariance, towards a sphere."""
EMISSION_SCALE = 1.8
"""Over `reach`: frames that near each other share most of their description, and count as about two observations."""


class HmmGrouping(NamedTuple):
    """A frame is described by the direction of the principal components of four mean vectors around it.

    Their differences say how things change. They meet a little after the frame, since a causal encoder lags.
    """

    mean: Float[np.ndarray, " width"]
    """Taken off every vector, so that a span outside the recording counts as a usual one."""
    edges: Int[np.ndarray, " edges"]
    axes: Float[np.ndarray, "spans width size"]
    kernel: Float[np.ndarray, "size groups"]
    """With `bias`, the log-likelihood of a description. The most common group comes first."""
    bias: Float[np.ndarray, " groups"]
    transitions: Float[np.ndarray, "groups groups"]

    @classmethod
    def fit(cls, series: Sequence[Series], vectors: Vectors, groups: int, reach: int) -> "HmmGrouping":
        return next(cls.fit_each(series, vectors, [groups], reach))

    @classmethod
    def fit_each(
        cls, series: Sequence[Series], vectors: Vectors, counts: Sequence[int], reach: int, seed: int = 0
    ) -> Iterator["HmmGrouping"]:
        """One for each number of groups. They share their descriptions."""
        pieces, edges = [(vectors(x), valid) for x, valid in _pieces(series)], reach // 4 + reach * np.array(EDGES)
        valid, ends = np.concatenate([own for _, own in pieces]), np.cumsum([len(own) for _, own in pieces])[:-1]
        mean = np.concatenate([x[own] for x, own in pieces]).mean(0, dtype=float).astype(np.float32)
        pieces, step = [(x - mean, own) for x, own in pieces], math.ceil(valid.sum() / SAMPLES)
        axes = _principal_axes(np.concatenate([span_means(*p, np.flatnonzero(p[1])[::step], edges) for p in pieces]))
        points = np.concatenate([_describe(x, own, axes, edges) for x, own in pieces])
        some = np.flatnonzero(valid)[::step]
        for groups in counts:
            yield cls(mean, edges, axes, *_viterbi_training(points, valid, ends, some, groups, reach, seed))

    def __call__(self, series: Sequence[Series], vectors: Vectors) -> list[Int[np.ndarray, " time"]]:
        """Each frame's group, and −1 for one that is not valid."""
        points = ((_describe(vectors(x) - self.mean, valid, self.axes, self.edges), valid) for x, valid in series)
        scores = [np.where(valid[:, None], x @ self.kernel + self.bias, 0) for x, valid in points]
        paths = viterbi(scores, self.transitions)
        return [np.where(valid, path, -1) for path, (_, valid) in zip(paths, series, strict=True)]


def _viterbi_training(
    points: Float[np.ndarray, "time size"],
    valid: Bool[np.ndarray, " time"],
    ends: Int[np.ndarray, " pieces"],
    some: Int[np.ndarray, " sampled"],
    groups: int,
    reach: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Starts from k-means. Each round then finds the best path, and the means and transitions that it implies."""
    check_distinct(points[some], groups)
    centres, frames = kmeans(points[some], groups, seed)[0], np.flatnonzero(valid)
    path = np.where(valid, (points @ centres.T - np.square(centres).sum(1) / 2).argmax(1), UNLABELLED)
    for round in range(ROUNDS + 1):
        members = csr_array((np.ones(len(frames)), (path[frames], frames)), (groups, len(points)))
        counts, sums = members.sum(1), members @ points
        centres = np.where(counts[:, None], sums / np.maximum(counts, 1)[:, None], centres).astype(np.float32)
        errors = points[some] - centres[path[some]]
        kernel, bias = (EMISSION_SCALE / reach * x for x in _discriminants(errors, centres))
        transitions = count_transitions(np.split(path, ends), groups)
        if round < ROUNDS:
            scores = np.where(valid[:, None], points @ kernel + bias, 0)
            found = np.where(valid, np.concatenate(viterbi(np.split(scores, ends), transitions)), UNLABELLED)
            if len(np.unique(found[valid])) < groups:  # little data: the user asked for this many groups
                break
            path = found
    order = np.argsort(-counts, kind="stable")
    return kernel[:, order], bias[order], transitions[np.ix_(order, order)]


def _principal_axes(means: Float[np.ndarray, "points spans width"]) -> Float[np.ndarray, "spans width size"]:
    weights = np.array(SPAN_WEIGHTS, np.float32)[:, None]
    rows = (means * weights).reshape(len(means), -1)
    axes = np.linalg.eigh(rows.T @ rows)[1][:, -COMPONENTS:]
    return weights[..., None] * axes.reshape(*means.shape[1:], -1)


def _describe(
    x: Float[np.ndarray, "time width"],
    valid: Bool[np.ndarray, " time"],
    axes: Float[np.ndarray, "spans width size"],
    edges: Int[np.ndarray, " edges"],
) -> Float[np.ndarray, "time size"]:
    return unit(convolve(x, valid, axes, edges))


def _discriminants(
    errors: Float[np.ndarray, "points size"], centres: Float[np.ndarray, "groups size"]
) -> tuple[Float[np.ndarray, "size groups"], Float[np.ndarray, " groups"]]:
    """The log-likelihood under Gaussians of one covariance, less what all groups share, is linear."""
    covariance = (errors.T @ errors).astype(float) / len(errors)
    ridge = SHRINKAGE * covariance.diagonal().mean() + 1e-6 * np.square(centres).mean()
    kernel = np.linalg.solve(covariance + ridge * np.eye(len(covariance)), centres.T).astype(np.float32)
    return kernel, -(centres.T * kernel).sum(0) / 2


def _pieces(series: Sequence[Series]) -> Iterator[Series]:
    """Evenly spaced pieces, with about `FRAMES` frames in all at most."""
    pieces = [(x[i : i + PIECE], valid[i : i + PIECE]) for x, valid in series for i in range(0, len(x), PIECE)]
    pieces = [piece for piece in pieces if piece[1].any()]
    share = min(1, FRAMES / sum(len(valid) for _, valid in pieces))
    return (pieces[i] for i in np.linspace(0, len(pieces) - 1, math.ceil(share * len(pieces))).astype(int))
