"""Choosing the time scale and the number of groups without labels, and measuring how stable the groups are."""

import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from jaxtyping import Int
from threadpoolctl import threadpool_limits

from mocode_jax.segmentation.agreement import adjusted_rand_index, contingency
from mocode_jax.segmentation.grouping import Grouping, Series, TooLittleData, Vectors
from mocode_jax.segmentation.hmm_grouping import HmmGrouping

COUNTS = (4, 6, 8, 12, 16, 24, 32)
TOLERANCE, CLEAR = 0.9, 0.9
SCALE, SHORTEST, LONGEST = 2 / 3, 0.2, 4.0
"""The time scale as a share of the correlation time, and its limits in seconds."""
SPLITS, RESTARTS = 3, 2
PIECE, FITTED, COMPARED = 512, 20_000, 12_000
"""Recordings are sampled in pieces. A half is fitted to at most so many tokens, and fits are compared on so many."""

AnyGrouping = Grouping | HmmGrouping
Fit = Callable[[Sequence[Series], Int[np.ndarray, " series"], Sequence[int], int], Iterable[AnyGrouping]]
"""From recordings, their subjects, numbers of groups and a seed, to a grouping for each number."""


class Stability(NamedTuple):
    """Adjusted Rand indices between fits."""

    restarts: float
    """To all the data, from other random starts."""
    halves: float
    """To two halves of the `units`. These are other halves than chose the number."""
    units: str
    candidates: dict[int, float]
    """Between halves, for each number of groups that was tried."""

    def __str__(self) -> str:
        return (
            f"Other fits agree at an adjusted Rand index of {self.restarts:.2f} after a restart, and of "
            f"{self.halves:.2f} between halves of the {self.units} (1 is identical, 0 is chance)."
        )


def time_scale(series: Sequence[Series], vectors: Vectors, rate: float) -> float:
    """In seconds. The correlation time is the lag at which the vectors' autocorrelation has fallen to 1/e."""
    pieces = [(vectors(x), valid) for (x, valid), _ in _sample(_pieces(series), 2 * FITTED)]
    mean = np.concatenate([x[valid] for x, valid in pieces]).mean(0)
    pieces = [((x - mean) * valid[:, None], valid) for x, valid in pieces]

    def covariance(lag: int) -> float:
        long = [(x, valid, len(x) - lag) for x, valid in pieces if len(x) > lag]
        pairs = sum(np.count_nonzero(valid[lag:] & valid[:end]) for _, valid, end in long)
        return sum(float(np.vdot(x[lag:], x[:end])) for x, _, end in long) / max(pairs, 1)

    lags, threshold = (
        np.unique(np.geomspace(1, 1 + LONGEST / SCALE * rate, 40).round().astype(int)),
        covariance(0) / math.e,
    )
    lag = next((lag for lag in lags if covariance(lag) <= threshold), lags[-1])
    return round(float(np.clip(SCALE * lag / rate, SHORTEST, LONGEST)), 1)


def finest_stable(stabilities: dict[int, float]) -> int:
    """The most groups that are nearly as stable as the best. A lone peak is often luck, unless it is a `CLEAR` one.

    >>> finest_stable({4: 0.6, 8: 0.45, 12: 0.42, 16: 0.3}), finest_stable({4: 1.0, 8: 0.45, 12: 0.42})
    (12, 4)
    """
    ranked = sorted(stabilities.values(), reverse=True)
    best = ranked[0] if ranked[0] >= CLEAR else ranked[:2][-1]
    return max(count for count, x in stabilities.items() if x >= min(best, TOLERANCE * best))


class Resampling:
    """Fits groups to halves of the subjects; or failing those, of the recordings, or of one recording."""

    def __init__(self, series: Sequence[Series], subjects: Int[np.ndarray, " series"], vectors: Vectors, fit: Fit):
        self._series, self._subjects, self._vectors, self._fit = series, subjects, vectors, fit
        self._pieces = _pieces(series, min(PIECE, math.ceil(sum(len(valid) for _, valid in series) / 4)))
        sources = np.array([source for _, source in self._pieces])
        ways = {"subjects": subjects[sources], "recordings": sources, "time": np.arange(len(sources))}
        self._units = next((name for name, owners in ways.items() if np.ptp(owners)), "time")
        self._owners = ways[self._units]
        self._compared = [piece for piece, _ in _sample(self._pieces, COMPARED)]

    def choose(self) -> tuple[int, dict[int, float]]:
        """The number of groups, and the stability of each candidate that the data can fill."""
        found = _side_by_side([partial(self._between_halves, COUNTS, seed) for seed in range(SPLITS)])
        means = {count: float(np.mean(x)) for count, *x in zip(COUNTS, *found, strict=False)}
        if not means:
            raise TooLittleData("There is too little data to choose the number of groups. Give it, as in --groups 2.")
        return finest_stable(means), means

    def stability(self, grouping: AnyGrouping, count: int, candidates: dict[int, float]) -> Stability:
        def restart(seed: int) -> list[float]:
            return [self._agreement(grouping, x) for x in self._fit(self._series, self._subjects, [count], seed)]

        jobs = [partial(restart, 1 + i) for i in range(RESTARTS)]
        found = _side_by_side(jobs + [partial(self._between_halves, [count], SPLITS + i) for i in range(SPLITS)])
        restarts, halves = np.concatenate(found[:RESTARTS]), [*chain(*found[RESTARTS:])] or [candidates[count]]
        return Stability(float(np.mean(restarts)), float(np.mean(halves)), self._units, candidates)

    def _between_halves(self, counts: Sequence[int], seed: int) -> list[float]:
        units = np.random.default_rng(seed).permutation(np.unique(self._owners))
        first = np.isin(self._owners, units[: len(units) // 2])
        found, fits = list[float](), (self._fits(np.flatnonzero(half), counts, seed) for half in (first, ~first))
        try:
            found.extend(self._agreement(*pair) for pair in zip(*fits, strict=True))
        except TooLittleData:  # a half cannot fill so many groups
            return found
        return found

    def _fits(self, chosen: Int[np.ndarray, " pieces"], counts: Sequence[int], seed: int) -> Iterator[AnyGrouping]:
        if not (sample := _sample([self._pieces[i] for i in chosen], FITTED)):
            raise TooLittleData("A half is empty.")
        yield from self._fit([x for x, _ in sample], self._subjects[[source for _, source in sample]], counts, seed)

    def _agreement(self, *groupings: AnyGrouping) -> float:
        first, second = (np.concatenate(grouping(self._compared, self._vectors)) for grouping in groupings)
        return adjusted_rand_index(contingency(first, second))


def _side_by_side(jobs: Sequence[Callable[[], list[float]]]) -> list[list[float]]:
    """The products are too small for BLAS's own threads to pay. k-means warns of empty groups in any thread."""
    with (
        threadpool_limits(1, "blas"),
        warnings.catch_warnings(action="ignore"),
        ThreadPoolExecutor(len(jobs)) as threads,
    ):
        return list(threads.map(lambda job: job(), jobs))


Piece = tuple[Series, int]
"""With the number of its recording."""


def _pieces(series: Sequence[Series], size: int = PIECE) -> list[Piece]:
    cuts = ((i, slice(start, start + size)) for i, (x, _) in enumerate(series) for start in range(0, len(x), size))
    return [((series[i][0][cut], series[i][1][cut]), i) for i, cut in cuts if series[i][1][cut].any()]


def _sample(pieces: Sequence[Piece], tokens: int) -> list[Piece]:
    """At random, since evenly spaced pieces may all be the same part of a protocol."""
    order = np.random.default_rng(0).permutation(len(pieces)).tolist()
    count = 1 + int(np.searchsorted(np.cumsum([len(pieces[i][0][1]) for i in order]), tokens))
    return [pieces[i] for i in sorted(order[:count])]
