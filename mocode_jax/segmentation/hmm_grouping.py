"""Groups as the states of a Gaussian hidden Markov model, fitted without labels by Viterbi training."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from mocode_jax.io.table import UNLABELLED
from mocode_jax.segmentation.grouping import SAMPLES, Series, Vectors, check_distinct, kmeans
from mocode_jax.segmentation.hmm import count_transitions, viterbi
from mocode_jax.segmentation.linear_hmm import LinearHmm
from mocode_jax.segmentation.spans import span_means

FRAMES, PIECE, ROUNDS = 150_000, 2048, 6
SHRINKAGE = 0.5
"""Of the states' shared covariance, towards a sphere."""
EMISSION_SCALE = 1.8
"""Over `reach`: frames that near each other share most of their description, and count as about two observations."""


class HmmGrouping(NamedTuple):
    """A frame is described by two mean vectors, of `reach` frames each. Their difference says how things change.

    They meet `reach / 2` after the frame, since a causal encoder describes it that late.
    """

    hmm: LinearHmm
    """The most common group comes first."""
    mean: Float[np.ndarray, " width"]
    """Taken off every vector, so that a span outside the recording counts as a usual one."""

    @classmethod
    def fit(
        cls,
        series: Sequence[Series],
        vectors: Vectors,
        groups: int,
        reach: int,
        axes: Float[np.ndarray, "width size"] | None = None,
    ) -> "HmmGrouping":
        """Starts from k-means. Each round then finds the best path, and the means and transitions that it implies.

        With `axes`, all that happens in their projection.
        """
        pieces, edges = [(vectors(x), valid) for x, valid in _pieces(series)], reach // 2 + np.array([-reach, 0, reach])
        valid, ends = np.concatenate([own for _, own in pieces]), np.cumsum([len(own) for _, own in pieces])[:-1]
        mean = np.concatenate([x[own] for x, own in pieces]).mean(0, dtype=float).astype(np.float32)
        axes = np.eye(len(mean), dtype=np.float32) if axes is None else axes
        points = np.concatenate([span_means((x - mean) @ axes, own, np.arange(len(x)), edges) for x, own in pieces])
        points = points.reshape(len(points), -1)
        some = np.flatnonzero(valid)[:: math.ceil(valid.sum() / SAMPLES)]
        check_distinct(points[some], groups)
        centres = kmeans(points[some], groups)[0]
        path = np.where(valid, (points @ centres.T - np.square(centres).sum(1) / 2).argmax(1), UNLABELLED)
        for round in range(ROUNDS + 1):
            counts = np.bincount(path[valid], minlength=groups)
            members = scipy.sparse.csr_array(
                (np.ones(valid.sum(), np.float32), (path[valid], np.flatnonzero(valid))), (groups, len(path))
            )
            centres = np.where(counts[:, None], members @ points / np.maximum(counts, 1)[:, None], centres).astype(
                np.float32
            )
            kernel, bias = (
                EMISSION_SCALE / reach * x for x in _discriminants(points[some] - centres[path[some]], centres)
            )
            transitions = count_transitions(np.split(path, ends), groups)
            if round < ROUNDS:
                scores = np.where(valid[:, None], points @ kernel + bias, 0)
                found = np.where(valid, np.concatenate(viterbi(np.split(scores, ends), transitions)), UNLABELLED)
                if len(np.unique(found[valid])) < groups:  # little data: the user asked for this many groups
                    break
                path = found
        order = np.argsort(-counts, kind="stable")
        kernel = axes @ kernel[:, order].reshape(len(edges) - 1, -1, groups)
        return cls(LinearHmm(edges, kernel, bias[order], transitions[np.ix_(order, order)]), mean)

    def __call__(self, series: Sequence[Series], vectors: Vectors) -> list[Int[np.ndarray, " time"]]:
        """Each frame's group, and −1 for one that is not valid."""
        paths = viterbi([self.hmm.scores(vectors(x) - self.mean, valid) for x, valid in series], self.hmm.transitions)
        return [np.where(valid, path, -1) for path, (_, valid) in zip(paths, series, strict=True)]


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
