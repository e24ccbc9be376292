"""What a group's card says beside its examples."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mocode_jax.ethograms.ethogram import against_labels
from mocode_jax.reports.group_study import GroupStudy

BINS, LISTED, LEAST = 24, 3, 0.05


class Card(NamedTuple):
    group: int
    members: list[int]
    """The groups that were merged into it, and itself."""
    share: float
    bouts: int
    subjects: int
    """How many show it."""
    quartiles: list[float]
    histogram: list[float]
    """Of its durations, on a logarithmic axis that all cards share. The highest bar is 1."""
    before: list[tuple[int, float]]
    after: list[tuple[int, float]]
    labels: list[tuple[str, float]]


def cards(study: GroupStudy) -> tuple[list[Card], tuple[float, float]]:
    """With the ends of the histograms' axis, in seconds."""
    assert study.groups
    bouts, found, size = study.bouts, [], max(study.names) + 1
    durations, (labels, counts) = bouts.duration.clip(1e-3), against_labels(study.ethograms, range(size))
    low, high = np.quantile(durations, (0.002, 0.998)) * [0.9, 1.1]
    for group in study.names:
        own = durations[bouts.group == group]
        heights = np.histogram(own.clip(low, high), np.geomspace(low, high, BINS + 1))[0]
        found.append(
            Card(
                group,
                np.flatnonzero(study.groups.merged == group).tolist(),
                own.sum() / durations.sum(),
                len(own),
                len({x.subject or x.name for x in study.ethograms if group in x.bouts.group}),
                np.quantile(own, (0.25, 0.5, 0.75)).tolist() if len(own) else [],
                (heights / max(int(heights.max()), 1)).round(2).tolist(),
                _commonest(study.transitions[:, group]),
                _commonest(study.transitions[group]),
                [(labels[i], share) for i, share in _commonest(counts[group])],
            )
        )
    return found, (low, high)


def _commonest(counts: Float[np.ndarray, " things"]) -> list[tuple[int, float]]:
    shares = counts / max(counts.sum(), 1)
    return [(int(i), float(shares[i])) for i in np.argsort(-shares, kind="stable")[:LISTED] if shares[i] >= LEAST]
