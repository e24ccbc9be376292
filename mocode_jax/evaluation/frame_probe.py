"""The paper's probe (§4.1): a linear convolution over frozen features gives each frame a label."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mocode_jax.configs.schema import ProbeConfig
from mocode_jax.data.recording import UNLABELLED, Dataset, Recording
from mocode_jax.data.splits import TUNING_SHARE, group_indices
from mocode_jax.evaluation.answers import Answers
from mocode_jax.evaluation.decoding import count_transitions, viterbi
from mocode_jax.evaluation.logistic import Linear, LogisticRegression
from mocode_jax.evaluation.scores import Labels, segmentation_scores
from mocode_jax.evaluation.spans import convolve, span_edges, span_means

Features = Callable[[Recording], Float[np.ndarray, "time width"]]

PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4)
EVIDENCE = (0.03, 0.1, 0.3, 1.0)
"""Weights of the probe's logits against the transitions. Neighbouring frames are far from independent."""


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

    Its penalty and evidence weight are chosen on the first 2/7 of the training subjects, with a fit to
    the others. It is then fitted again to all of them.
    """

    def __init__(self, features: Features, recordings: Sequence[Recording], config: ProbeConfig) -> None:
        self._features, self._edges = features, span_edges(config.context)
        labels = [recording.frame_labels for recording in recordings]
        self._classes = np.setdiff1d(np.concatenate(labels), [UNLABELLED])
        labels = [np.where(x == UNLABELLED, x, np.searchsorted(self._classes, x)) for x in labels]
        stride = math.ceil(sum(np.sum(x != UNLABELLED) for x in labels) / config.examples)
        frames = [np.flatnonzero(x != UNLABELLED)[::stride] for x in labels]

        subjects = group_indices(recordings)
        tuning = subjects < round(TUNING_SHARE * (subjects.max() + 1))
        fitting = ~tuning
        if not tuning.any():  # a single subject: there is nobody to hold out
            tuning = fitting
        table = [span_means(features(r), r.valid, at, self._edges) for r, at in zip(recordings, frames, strict=True)]
        regression = LogisticRegression(
            np.concatenate(table).reshape(-1, math.prod(table[0].shape[1:])),
            np.concatenate([x[at] for x, at in zip(labels, frames, strict=True)]),
            len(self._classes),
        )
        del table

        fits = [regression.fit(penalty, np.repeat(fitting, [len(at) for at in frames])) for penalty in PENALTIES]
        transitions = count_transitions(list(compress(labels, fitting)), len(self._classes))
        logits = [self._logits(recording, fits) for recording in compress(recordings, tuning)]
        truths = list(compress(labels, tuning))

        def merit(fit: int, evidence: float) -> float:
            scores = segmentation_scores(truths, viterbi([evidence * x[:, fit] for x in logits], transitions))
            return scores["accuracy"] + scores["f1@50"]

        best, self.evidence = max(((i, e) for i in range(len(fits)) for e in EVIDENCE), key=lambda c: merit(*c))
        self.penalty = PENALTIES[best]
        self._linear = regression.fit(self.penalty)
        self._transitions = count_transitions(labels, len(self._classes))

    def predict(self, recordings: Sequence[Recording]) -> Predictions:
        logits = [self._logits(recording, [self._linear])[:, 0] for recording in recordings]
        decoded = viterbi([self.evidence * x for x in logits], self._transitions)
        return Predictions([self._classes[x.argmax(1)] for x in logits], [self._classes[x] for x in decoded])

    def _logits(self, recording: Recording, fits: Sequence[Linear]) -> Float[np.ndarray, "time fits classes"]:
        features = self._features(recording)
        kernel, bias = (np.concatenate(part, axis=-1) for part in zip(*fits, strict=True))
        logits = convolve(features, recording.valid, kernel.reshape(-1, features.shape[1], len(bias)), self._edges)
        return np.where(recording.valid[:, None], logits + bias, 0).reshape(len(recording), len(fits), -1)
