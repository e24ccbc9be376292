"""The paper's probe (§4.1): a linear convolution over frozen features gives each frame a label."""

import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, product
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mocode_jax.configs.schema import ProbeConfig
from mocode_jax.data.recording import UNLABELLED, Dataset, Recording
from mocode_jax.data.splits import TUNING_SHARE, group_indices
from mocode_jax.evaluation.answers import Answers
from mocode_jax.evaluation.decoding import count_transitions, halves, viterbi
from mocode_jax.evaluation.logistic import Linear, LogisticRegression
from mocode_jax.evaluation.scores import Labels, segmentation_scores
from mocode_jax.evaluation.spans import convolve, span_edges, span_means

Features = Callable[[Recording], Float[np.ndarray, "time width"]]

PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4)
EVIDENCE = (0.2, 0.1, 0.4, 0.05, 0.8, 0.025)
"""Weights of the logits, which are far from independent, against the transitions. The moderate ones win ties."""


class Predictions(NamedTuple):
    per_frame: list[Labels]
    decoded: list[Labels]


def probe_frames(candidates: Mapping[str, Features], dataset: Dataset, config: ProbeConfig) -> Answers | None:
    """Each kind of features' labels for the held-out rows; None if either split has no labelled frame."""
    train, scored = (
        [r for r in part if (r.frame_labels != UNLABELLED).any()] for part in (dataset.train, dataset.held_out)
    )
    if not train or not scored:
        return None
    predictions, settings = {}, {}
    for name, features in candidates.items():
        probe = FrameProbe(features, train, config)
        per_frame, decoded = ([r.by_row(x) for r, x in zip(scored, own, strict=True)] for own in probe.predict(scored))
        predictions[name] = {"decoded": decoded, "per_frame": per_frame}
        settings[name] = {"penalty": probe.penalty, "evidence": probe.evidence}
    return Answers(scored, [recording.truth for recording in scored], predictions, settings)


class FrameProbe:
    """A probe fitted to labelled training recordings.

    One linear map gives each frame a label. For decoding, another scores the `halves` of each label, because
    a stretch may end as another kind begins: a lift that stops going up feels like one that starts going down.

    The penalty and the evidence weight are chosen on the first 2/7 of the training subjects, with a fit to
    the others. Both maps are then fitted to all of them.
    """

    def __init__(self, features: Features, recordings: Sequence[Recording], config: ProbeConfig) -> None:
        self._features, self._edges = features, span_edges(config.context)
        labels = [recording.frame_labels for recording in recordings]
        self._classes = np.setdiff1d(np.concatenate(labels), [UNLABELLED])
        labels = [np.where(x == UNLABELLED, x, np.searchsorted(self._classes, x)) for x in labels]
        states, count = [halves(x) for x in labels], 2 * len(self._classes)
        stride = math.ceil(sum(np.sum(x != UNLABELLED) for x in labels) / config.examples)
        frames = [np.flatnonzero(x != UNLABELLED)[::stride] for x in labels]
        sampled = np.concatenate([x[at] for x, at in zip(states, frames, strict=True)])

        subjects = group_indices(recordings)
        tuning = subjects < round(TUNING_SHARE * (subjects.max() + 1))
        fitting = ~tuning
        if not tuning.any():  # a single subject: there is nobody to hold out
            tuning = fitting
        table = [span_means(features(r), r.valid, at, self._edges) for r, at in zip(recordings, frames, strict=True)]
        regression = LogisticRegression(np.concatenate(table).reshape(len(sampled), -1))
        del table

        known = np.where(np.repeat(fitting, [len(at) for at in frames]), sampled, UNLABELLED)
        fits = [regression.fit(known, count, penalty) for penalty in PENALTIES]
        transitions = count_transitions(list(compress(states, fitting)), count)
        truths = list(compress(labels, tuning))

        def merit(fit: int, evidence: float) -> float:
            scores = segmentation_scores(truths, _decode([x[fit] for x in logits], evidence, transitions))
            return scores["accuracy"] + scores["f1@50"]

        choices = list(product(range(len(fits)), EVIDENCE))
        with ThreadPoolExecutor(2) as threads:  # running sums and Viterbi each use one core
            logits = list(threads.map(lambda recording: self._logits(recording, fits), compress(recordings, tuning)))
            best, self.evidence = choices[np.argmax(list(threads.map(merit, *zip(*choices, strict=True))))]
        self.penalty = PENALTIES[best]
        self._fits = (
            regression.fit(sampled // 2, count // 2, self.penalty),
            regression.fit(sampled, count, self.penalty),
        )
        self._transitions = count_transitions(states, count)

    def predict(self, recordings: Sequence[Recording]) -> Predictions:
        of_labels, of_halves = zip(*(self._logits(recording, self._fits) for recording in recordings), strict=True)
        decoded = _decode(of_halves, self.evidence, self._transitions)
        return Predictions([self._classes[x.argmax(1)] for x in of_labels], [self._classes[x] for x in decoded])

    def _logits(self, recording: Recording, fits: Sequence[Linear]) -> list[Float[np.ndarray, "time outputs"]]:
        features = self._features(recording)
        kernel, bias = (np.concatenate(part, axis=-1) for part in zip(*fits, strict=True))
        logits = convolve(features, recording.valid, kernel.reshape(-1, features.shape[1], len(bias)), self._edges)
        ends = np.cumsum([len(fit.bias) for fit in fits])
        return np.hsplit(np.where(recording.valid[:, None], logits + bias, 0), ends[:-1])


def _decode(
    logits: Sequence[Float[np.ndarray, "time states"]], evidence: float, transitions: Float[np.ndarray, "states states"]
) -> list[Labels]:
    return [path // 2 for path in viterbi([evidence * x for x in logits], transitions)]
