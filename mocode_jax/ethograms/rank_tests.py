"""Two cohorts' values compared by ranks, which assumes no distribution."""

import math
from typing import NamedTuple

import numpy as np
import scipy.stats
from jaxtyping import Float

Values = Float[np.ndarray, " animals"]
CONFIDENCE, LARGEST_EXACT = 0.95, 50


class Difference(NamedTuple):
    """Of the second cohort from the first."""

    difference: float
    """The Hodges–Lehmann estimate of the shift."""
    low: float
    high: float
    """Its interval; NaN where there are too few animals for one."""
    effect_size: float
    """The rank-biserial correlation, from −1 to 1."""
    p: float


def unpaired(first: Values, second: Values) -> Difference:
    """By the Mann–Whitney test."""
    (m, n), distinct = map(len, (first, second)), len(np.unique(np.r_[first, second]))
    method = "exact" if distinct == m + n and max(m, n) <= LARGEST_EXACT else "asymptotic"
    p = scipy.stats.mannwhitneyu(second, first, method=method).pvalue if distinct > 1 else 1.0
    shifts = np.subtract.outer(second, first).ravel()
    return _difference(shifts, m * n * (m + n + 1) / 12, np.sign(shifts).mean(), p)


def paired(first: Values, second: Values) -> Difference:
    """By the Wilcoxon signed-rank test."""
    changes, n = second - first, len(first)
    moved = changes[changes != 0]
    ranks = scipy.stats.rankdata(np.abs(moved))
    method = "exact" if len(np.unique(ranks)) == len(moved) <= LARGEST_EXACT else "asymptotic"
    p = scipy.stats.wilcoxon(moved, correction=True, method=method).pvalue if len(moved) else 1.0
    walsh_averages = np.add.outer(changes, changes)[np.triu_indices(n)] / 2
    return _difference(walsh_averages, n * (n + 1) * (2 * n + 1) / 24, ranks @ np.sign(moved) / max(ranks.sum(), 1), p)


def _difference(shifts: np.ndarray, variance: float, effect_size: float, p: float) -> Difference:
    """The interval lies between two order statistics, by the normal approximation to the test's statistic."""
    shifts = np.sort(shifts)
    outside = math.floor(len(shifts) / 2 + 0.5 - scipy.stats.norm.ppf((1 + CONFIDENCE) / 2) * variance**0.5)
    low, high = (shifts[outside - 1], shifts[-outside]) if outside > 0 else (np.nan, np.nan)
    return Difference(*map(float, (np.median(shifts), low, high, effect_size, p)))
