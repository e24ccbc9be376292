"""Scoring groups that were found without labels, as SMQ (2025) does."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from mocode_jax.data.recording import UNLABELLED
from mocode_jax.evaluation.scores import Labels


def matched_labels(truths: Sequence[Labels], groups: Sequence[Labels]) -> list[Labels]:
    """Groups are paired with labels once, over all recordings. One that is left over is always wrong."""
    truth, group = np.concatenate(truths).astype(int), np.concatenate(groups)
    known, classes, count = truth != UNLABELLED, truth.max() + 1, group.max() + 1
    shared = np.bincount(group[known] * classes + truth[known], minlength=count * classes).reshape(count, classes)
    paired, label = linear_sum_assignment(shared, maximize=True)
    labels = classes + np.arange(count)
    labels[paired] = label
    return [labels[x] for x in groups]
