"""The paper's probe (§4.1): a linear convolution over frozen features gives each frame a label."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, product, starmap

import numpy as np
from jaxtyping import Float, Int

from mocode_jax.data.dataset import Dataset
from mocode_jax.data.patches import at_token_rate
from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import TUNING_SHARE, subjects_or_stand_ins
from mocode_jax.evaluation.metrics import Labels, segmentation_scores
from mocode_jax.evaluation.predictions import FRAMES, Predictions
from mocode_jax.inference.model import Features
from mocode_jax.io.table import UNLABELLED
from mocode_jax.segmentation.grouping import Series
from mocode_jax.segmentation.hmm import viterbi
from mocode_jax.segmentation.linear_hmm import LinearHmm
from mocode_jax.segmentation.logistic import Linear
from mocode_jax.segmentation.spans import convolve, span_edges
from mocode_jax.segmentation.state_regression import Design, StateRegression, Tuning
from mocode_jax.settings.sections import ProbeConfig

PENALTIES = (1e-1, 1e-2, 1e-3, 1e-4)
EMISSION_SCALES = (0.2, 0.1, 0.4, 0.05, 0.8, 0.025)
"""Scales of the logits, which are far from independent, against the transitions. The moderate ones win ties."""
ADJUSTMENTS, ADJUSTED_SCALES = (0.5, 1.0, 0.0, 1.5), (0.4, 0.2, 0.8, 0.1, 2.0, 0.04)
"""Logit adjustment (Menon et al., 2021): how many times a class's log prior is taken off its logits. The transitions
count against a rare class too, so without this it pays twice."""
FEW_SEGMENTS, SEGMENT_SECONDS = 8, 10
"""Labels are few if a class has under this many segments on average, a long one counting once for each 10 s."""
FEW_PENALTY, FEW_OBSERVATIONS = 1e-3, 20
"""With few labels: the penalty, and how many times a second the logits count in full."""
FEW_SPAN_ENDS, FEW_LAG = (0.1, 0.3, 1.0), 0.05
"""And fewer spans, which meet this share of the context after the frame, since a causal encoder lags."""


USUAL, STEP_COST = Tuning(1e-2, 0.8, 0.5), 0.4
"""Recall on a few subjects is noisy, so tuning by it must earn this many points for each step from the usual."""


def _steps_from_usual(choice: Tuning) -> float:
    """A step is a factor of 10 in the penalty, a factor of 2 in the scale, or ½ in the adjustment."""
    return (
        abs(math.log10(choice.penalty / USUAL.penalty))
        + abs(math.log2(choice.emission_scale / USUAL.emission_scale))
        + 2 * abs(choice.logit_adjustment - USUAL.logit_adjustment)
    )


def labelled(recordings: Sequence[Recording]) -> list[Recording]:
    return [recording for recording in recordings if (recording.frame_labels != UNLABELLED).any()]


def probe_frames(candidates: Mapping[str, Features], dataset: Dataset, config: ProbeConfig) -> Predictions | None:
    """Each kind of features' labels for the held-out rows; None if either split has no labelled frame."""
    train, scored = labelled(dataset.train), labelled(dataset.held_out)
    if not train or not scored:
        return None
    predictions, settings = {}, {}
    for name, features in candidates.items():
        probe = FrameProbe(features, train, config)
        predictions[name] = {output: np.concatenate(own) for output, own in probe.predict(scored).items()}
        settings[name] = probe.tuned._asdict() if probe.tuned else {}
    names, truths = [recording.name for recording in scored], [recording.truth for recording in scored]
    lengths = np.array([len(truth) for truth in truths])
    return Predictions(FRAMES, dataset.classes, names, lengths, np.concatenate(truths), predictions, settings)


class FrameProbe:
    """A probe fitted to labelled training recordings.

    One linear map gives each frame a label. For decoding, another scores the `substates` of each label, because
    a segment may end as one of another label begins: an elevator that stops going up feels like one that starts
    going down. That one weighs rare classes up, by `probe.balance`.

    Unless they are given as `tuned`, the settings are chosen on the first 2/7 of the training
    subjects, with a fit to the others. Both maps are then fitted to all of them. Few labels leave nothing to tune
    on, and say nothing of how common a class is: the settings are then fixed, and all classes weigh the same.
    """

    def __init__(
        self, features: Features, recordings: Sequence[Recording], config: ProbeConfig, tuned: Tuning | None = None
    ) -> None:
        self._features, self.recordings = features, recordings
        tokens, context = [self._tokens(r) for r in recordings], math.ceil(config.context / features.stride)
        labels = [own.frame_labels for own in tokens]
        self.classes = np.setdiff1d(np.concatenate(labels), [UNLABELLED])
        self.labels = [np.where(x == UNLABELLED, x, np.searchsorted(self.classes, x)) for x in labels]
        """Of each token, as indices into `classes`."""
        few = _segments(self.labels, SEGMENT_SECONDS * tokens[0].rate) < FEW_SEGMENTS * len(self.classes)
        edges = span_edges(context, FEW_SPAN_ENDS) + round(FEW_LAG * context) if few else span_edges(context)
        self.design = Design(edges, config.examples, 1 if few else config.balance, few)
        self._regression = StateRegression(map(self._series, recordings), self.labels, self.design)
        self.tuned = None if few else tuned or self._tune(config.balance)
        self.tuning = self.tuned or Tuning(FEW_PENALTY, min(2, FEW_OBSERVATIONS / tokens[0].rate))
        self.hmm = self._regression.hmm(self.tuning)

    def predict(self, recordings: Sequence[Recording]) -> dict[str, list[Labels]]:
        """The label of each row of each recording, by output."""
        fit = self._regression.of_labels(self.tuning.penalty)
        per_frame = [self._by_row(r, self._logits(r, [fit])[0].argmax(1)) for r in recordings]
        return {"decoded": self._decoded(recordings, self.hmm), "per_frame": per_frame}

    def cross_predict(self, folds: Int[np.ndarray, " recordings"]) -> list[Labels]:
        """The decoded labels of its own recordings, each by a fit to the other folds."""
        found = dict[int, Labels]()
        for fold in np.unique(folds):
            own, hmm = np.flatnonzero(folds == fold).tolist(), self._regression.hmm(self.tuning, folds != fold)
            found.update(zip(own, self._decoded([self.recordings[i] for i in own], hmm), strict=True))
        return [found[i] for i in range(len(folds))]

    def _tune(self, balance: float) -> Tuning:
        subjects, regression = subjects_or_stand_ins(self.recordings), self._regression
        scored = subjects < round(TUNING_SHARE * (subjects.max() + 1))
        fitting = ~scored
        if not scored.any():  # a single subject: there is nobody to hold out
            scored = fitting
        fits = [regression.of_states(penalty, fitting) for penalty in PENALTIES]
        transitions, truths = regression.transitions(fitting), list(compress(self.labels, scored))

        def merit(choice: Tuning) -> float:
            fit, shift = PENALTIES.index(choice.penalty), choice.logit_adjustment * regression.rarity
            paths = viterbi([choice.emission_scale * (x[fit] + shift) for x in logits], transitions)
            scores = segmentation_scores(truths, [path // 2 for path in paths])
            frames_right = (1 - balance) * scores["accuracy"] + balance * scores["macro_recall"]
            cost = STEP_COST * _steps_from_usual(choice) if balance else 0
            # F1 rewards long segments, and would have a rare class smoothed away for their sake.
            return frames_right + max(0.1, 1 - 2 * balance) * scores["f1@50"] - cost

        def best_of(*values: Sequence[float]) -> Tuning:
            choices = list(starmap(Tuning, product(*values)))
            return choices[np.argmax(list(threads.map(merit, choices)))]

        with ThreadPoolExecutor(2) as threads:  # running sums and Viterbi each use one core
            logits = list(threads.map(lambda r: self._logits(r, fits), compress(self.recordings, scored)))
            if not balance:
                return best_of(PENALTIES, EMISSION_SCALES)
            return best_of([best_of(PENALTIES, ADJUSTED_SCALES, [0.5]).penalty], ADJUSTED_SCALES, ADJUSTMENTS)

    def _decoded(self, recordings: Sequence[Recording], hmm: LinearHmm) -> list[Labels]:
        paths = viterbi([hmm.scores(*self._series(recording)) for recording in recordings], hmm.transitions)
        return [self._by_row(recording, path // 2) for recording, path in zip(recordings, paths, strict=True)]

    def _by_row(self, recording: Recording, labels: Labels) -> Labels:
        return self._tokens(recording).by_row(self.classes[labels])

    def _tokens(self, recording: Recording) -> Recording:
        return at_token_rate(recording, self._features.stride)

    def _series(self, recording: Recording) -> Series:
        return self._features(recording), self._tokens(recording).valid

    def _logits(self, recording: Recording, fits: Sequence[Linear]) -> list[Float[np.ndarray, "time outputs"]]:
        features, valid = self._series(recording)
        kernel, bias = (np.concatenate(part, axis=-1) for part in zip(*fits, strict=True))
        logits = convolve(features, valid, kernel.reshape(-1, features.shape[1], len(bias)), self.design.edges)
        ends = np.cumsum([len(fit.bias) for fit in fits])
        return np.hsplit(np.where(valid[:, None], logits + bias, 0), ends[:-1])


def _segments(labels: Sequence[Labels], longest: float) -> int:
    edges = [np.flatnonzero(np.r_[True, x[1:] != x[:-1], True]) for x in labels]
    return sum(
        np.ceil(np.diff(at)[x[at[:-1]] != UNLABELLED] / longest).sum() for x, at in zip(labels, edges, strict=True)
    )
