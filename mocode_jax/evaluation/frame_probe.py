"""The paper's probe (§4.1): a linear convolution over frozen features gives each frame a label."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, product

import numpy as np
from jaxtyping import Float

from mocode_jax.data.dataset import Dataset
from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import TUNING_SHARE, subjects_or_stand_ins
from mocode_jax.evaluation.logistic import Linear, LogisticRegression
from mocode_jax.evaluation.metrics import Labels, segmentation_scores
from mocode_jax.evaluation.predictions import FRAMES, Predictions
from mocode_jax.inference.model import Features
from mocode_jax.io.table import UNLABELLED
from mocode_jax.segmentation.hmm import count_transitions, substates, viterbi
from mocode_jax.segmentation.spans import convolve, span_edges, span_means
from mocode_jax.settings.sections import ProbeConfig

PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4)
EMISSION_SCALES = (0.2, 0.1, 0.4, 0.05, 0.8, 0.025)
"""Scales of the logits, which are far from independent, against the transitions. The moderate ones win ties."""


def probe_frames(candidates: Mapping[str, Features], dataset: Dataset, config: ProbeConfig) -> Predictions | None:
    """Each kind of features' labels for the held-out rows; None if either split has no labelled frame."""
    train, scored = (
        [r for r in part if (r.frame_labels != UNLABELLED).any()] for part in (dataset.train, dataset.held_out)
    )
    if not train or not scored:
        return None
    predictions, settings = {}, {}
    for name, features in candidates.items():
        probe = FrameProbe(features, train, config)
        found = probe.predict(scored).items()
        predictions[name] = {key: np.concatenate([*map(Recording.by_row, scored, own)]) for key, own in found}
        settings[name] = {"penalty": probe.penalty, "emission_scale": probe.emission_scale}
    names, truths = [recording.name for recording in scored], [recording.truth for recording in scored]
    lengths = np.array([len(truth) for truth in truths])
    return Predictions(FRAMES, dataset.classes, names, lengths, np.concatenate(truths), predictions, settings)


class FrameProbe:
    """A probe fitted to labelled training recordings.

    One linear map gives each frame a label. For decoding, another scores the `substates` of each label, because
    a segment may end as one of another label begins: an elevator that stops going up feels like one that starts
    going down.

    The penalty and the emission scale are chosen on the first 2/7 of the training subjects, with a fit to
    the others. Both maps are then fitted to all of them.
    """

    def __init__(self, features: Features, recordings: Sequence[Recording], config: ProbeConfig) -> None:
        self._features, self._edges = features, span_edges(config.context)
        labels = [recording.frame_labels for recording in recordings]
        self._classes = np.setdiff1d(np.concatenate(labels), [UNLABELLED])
        labels = [np.where(x == UNLABELLED, x, np.searchsorted(self._classes, x)) for x in labels]
        states, count = [substates(x) for x in labels], 2 * len(self._classes)
        stride = math.ceil(sum(np.sum(x != UNLABELLED) for x in labels) / config.examples)
        frames = [np.flatnonzero(x != UNLABELLED)[::stride] for x in labels]
        sampled = np.concatenate([x[at] for x, at in zip(states, frames, strict=True)])

        subjects = subjects_or_stand_ins(recordings)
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

        def merit(fit: int, scale: float) -> float:
            scores = segmentation_scores(truths, _viterbi_labels([x[fit] for x in logits], scale, transitions))
            return scores["accuracy"] + scores["f1@50"]

        choices = list(product(range(len(fits)), EMISSION_SCALES))
        with ThreadPoolExecutor(2) as threads:  # running sums and Viterbi each use one core
            logits = list(threads.map(lambda recording: self._logits(recording, fits), compress(recordings, tuning)))
            best, self.emission_scale = choices[np.argmax(list(threads.map(merit, *zip(*choices, strict=True))))]
        self.penalty = PENALTIES[best]
        self._fits = (
            regression.fit(sampled // 2, count // 2, self.penalty),
            regression.fit(sampled, count, self.penalty),
        )
        self._transitions = count_transitions(states, count)

    def predict(self, recordings: Sequence[Recording]) -> dict[str, list[Labels]]:
        of_labels, of_states = zip(*(self._logits(recording, self._fits) for recording in recordings), strict=True)
        decoded = _viterbi_labels(of_states, self.emission_scale, self._transitions)
        per_frame = [self._classes[x.argmax(1)] for x in of_labels]
        return {"decoded": [self._classes[x] for x in decoded], "per_frame": per_frame}

    def _logits(self, recording: Recording, fits: Sequence[Linear]) -> list[Float[np.ndarray, "time outputs"]]:
        features = self._features(recording)
        kernel, bias = (np.concatenate(part, axis=-1) for part in zip(*fits, strict=True))
        logits = convolve(features, recording.valid, kernel.reshape(-1, features.shape[1], len(bias)), self._edges)
        ends = np.cumsum([len(fit.bias) for fit in fits])
        return np.hsplit(np.where(recording.valid[:, None], logits + bias, 0), ends[:-1])


def _viterbi_labels(
    logits: Sequence[Float[np.ndarray, "time states"]], scale: float, transitions: Float[np.ndarray, "states states"]
) -> list[Labels]:
    return [path // 2 for path in viterbi([scale * x for x in logits], transitions)]
