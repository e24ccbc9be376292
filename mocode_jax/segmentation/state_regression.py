"""Fitting a `LinearHmm` to labelled recordings: logistic regression scores its states, and transitions are counted."""

import math
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from mocode_jax.io.table import UNLABELLED
from mocode_jax.segmentation.grouping import Series
from mocode_jax.segmentation.hmm import count_transitions, substate_successors, substates
from mocode_jax.segmentation.linear_hmm import LinearHmm
from mocode_jax.segmentation.logistic import Linear, LogisticRegression
from mocode_jax.segmentation.spans import span_means

Labels = Int[np.ndarray, " time"]
Chosen = Bool[np.ndarray, " recordings"] | None


class Tuning(NamedTuple):
    penalty: float
    emission_scale: float
    logit_adjustment: float = 0.0


class Design(NamedTuple):
    """How the regression's table is made."""

    edges: Int[np.ndarray, " edges"]
    examples: int
    balance: float
    isotropic: bool


class StateRegression:
    """One table of span means at a sample of the labelled frames, for any number of fits.

    A fit may be to some `chosen` recordings. The others then get a weight of zero, so that no fit is compiled anew.
    """

    def __init__(self, features: Iterable[Series], labels: Sequence[Labels], design: Design) -> None:
        """Every label from 0 to the highest must occur."""
        self._edges, self._states = design.edges, [substates(x) for x in labels]
        self._classes = int(max(x.max() for x in labels)) + 1
        frames, self._weights, self._shares = _sample(labels, design.examples, design.balance)
        self._sampled = np.concatenate([x[at] for x, at in zip(self._states, frames, strict=True)])
        self._owners = np.repeat(np.arange(len(frames)), [len(at) for at in frames])
        table = np.concatenate([span_means(*x, at, design.edges) for x, at in zip(features, frames, strict=True)])
        self._regression = LogisticRegression(table.reshape(len(table), -1), isotropic=design.isotropic)
        shares = np.bincount(self._sampled // 2, self._weights, self._classes)
        self.rarity = -np.log(np.maximum(shares / shares.mean(), 1e-3)).repeat(2).astype(np.float32)
        """Each state's negative log prior."""

    def of_labels(self, penalty: float) -> Linear:
        """The plain classifier of single frames, in which a class counts for its share of them."""
        return self._regression.fit(self._sampled // 2, self._classes, penalty, self._shares)

    def of_states(self, penalty: float, chosen: Chosen = None) -> Linear:
        weights = self._weights if chosen is None else self._weights * chosen[self._owners]
        return self._regression.fit(self._sampled, 2 * self._classes, penalty, weights)

    def transitions(self, chosen: Chosen = None) -> Float[np.ndarray, "states states"]:
        states = self._states if chosen is None else list(compress(self._states, chosen))
        return count_transitions(states, 2 * self._classes, substate_successors(self._classes))

    def hmm(self, tuning: Tuning, chosen: Chosen = None) -> LinearHmm:
        kernel, bias = self.of_states(tuning.penalty, chosen)
        kernel, bias = (tuning.emission_scale * x for x in (kernel, bias + tuning.logit_adjustment * self.rarity))
        kernel = kernel.reshape(len(self._edges) - 1, -1, len(bias))
        return LinearHmm(self._edges, kernel, bias, self.transitions(chosen))


def _sample(
    labels: Sequence[Labels], examples: int, balance: float
) -> tuple[list[Int[np.ndarray, " frames"]], Float[np.ndarray, " sampled"], Float[np.ndarray, " sampled"]]:
    """About `examples` evenly spaced frames, denser in rare classes; and two sets of weights for them.

    By the first, a class counts `balance` of the way from its share of the frames to an equal share. A balance of
    ½ is best for the mean of accuracy and macro recall. By the second, it counts for just its share.
    """
    counts = np.bincount(np.concatenate([x[x != UNLABELLED] for x in labels]))
    wanted = 1 - balance + balance * counts.mean() / counts
    rates = np.minimum(wanted / math.ceil(counts.sum() / examples), 1)
    frames = []
    for own in labels:
        known = np.flatnonzero(own != UNLABELLED)
        passed = np.floor(np.cumsum(rates[own[known]]) - rates[own[known]] + 1e-6)
        frames.append(known[np.diff(passed, prepend=-1) > 0])
    sampled = np.concatenate([own[at] for own, at in zip(labels, frames, strict=True)])
    return frames, (wanted / rates)[sampled], (1 / rates)[sampled]
