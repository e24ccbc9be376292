"""The paper's probe (§4.1): a linear convolution over frozen features gives each frame a label."""

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress, product, starmap
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mocode_jax.data.dataset import Dataset
from mocode_jax.data.patches import at_token_rate
from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import TUNING_SHARE, subjects_or_stand_ins
from mocode_jax.evaluation.logistic import Linear, LogisticRegression
from mocode_jax.evaluation.metrics import Labels, segmentation_scores
from mocode_jax.evaluation.predictions import FRAMES, Predictions
from mocode_jax.inference.model import Features
from mocode_jax.io.table import UNLABELLED
from mocode_jax.segmentation.hmm import count_transitions, substate_successors, substates, viterbi
from mocode_jax.segmentation.linear_hmm import LinearHmm
from mocode_jax.segmentation.spans import convolve, span_edges, span_means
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


class Tuning(NamedTuple):
    penalty: float
    emission_scale: float
    logit_adjustment: float = 0.0

    def steps_from(self, other: "Tuning") -> float:
        """A step is a factor of 10 in the penalty, a factor of 2 in the scale, or ½ in the adjustment."""
        return (
            abs(math.log10(self.penalty / other.penalty))
            + abs(math.log2(self.emission_scale / other.emission_scale))
            + 2 * abs(self.logit_adjustment - other.logit_adjustment)
        )


USUAL, STEP_COST = Tuning(1e-2, 0.8, 0.5), 0.4
"""Recall on a few subjects is noisy, so tuning by it must earn this many points for each step from the usual."""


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
        self._features, context = features, math.ceil(config.context / features.stride)
        tokens = [at_token_rate(recording, features.stride) for recording in recordings]
        labels = [own.frame_labels for own in tokens]
        self.classes = np.setdiff1d(np.concatenate(labels), [UNLABELLED])
        labels = [np.where(x == UNLABELLED, x, np.searchsorted(self.classes, x)) for x in labels]
        states, count = [substates(x) for x in labels], 2 * len(self.classes)
        few = _segments(labels, SEGMENT_SECONDS * tokens[0].rate) < FEW_SEGMENTS * len(self.classes)
        self._edges = span_edges(context, FEW_SPAN_ENDS) + round(FEW_LAG * context) if few else span_edges(context)

        frames, weights, self._shares = _sample(labels, config.examples, 1 if few else config.balance)
        self._sampled = np.concatenate([x[at] for x, at in zip(states, frames, strict=True)])
        table = [
            span_means(features(r), own.valid, at, self._edges)
            for r, own, at in zip(recordings, tokens, frames, strict=True)
        ]
        self._regression = LogisticRegression(np.concatenate(table).reshape(len(self._sampled), -1), isotropic=few)
        del table
        shares = np.bincount(self._sampled // 2, weights, len(self.classes))
        rarity = -np.log(np.maximum(shares / shares.mean(), 1e-3)).repeat(2).astype(np.float32)

        def tune() -> Tuning:
            subjects = subjects_or_stand_ins(recordings)
            tuning = subjects < round(TUNING_SHARE * (subjects.max() + 1))
            fitting = ~tuning
            if not tuning.any():  # a single subject: there is nobody to hold out
                tuning = fitting
            known = np.where(np.repeat(fitting, [len(at) for at in frames]), self._sampled, UNLABELLED)
            fits = [self._regression.fit(known, count, penalty, weights) for penalty in PENALTIES]
            transitions = count_transitions(list(compress(states, fitting)), count, substate_successors(count // 2))
            truths = list(compress(labels, tuning))

            def merit(choice: Tuning) -> float:
                fit, shift = PENALTIES.index(choice.penalty), choice.logit_adjustment * rarity
                paths = viterbi([choice.emission_scale * (x[fit] + shift) for x in logits], transitions)
                scores = segmentation_scores(truths, [path // 2 for path in paths])
                frames_right = (1 - config.balance) * scores["accuracy"] + config.balance * scores["macro_recall"]
                cost = STEP_COST * choice.steps_from(USUAL) if config.balance else 0
                # F1 rewards long segments, and would have a rare class smoothed away for their sake.
                return frames_right + max(0.1, 1 - 2 * config.balance) * scores["f1@50"] - cost

            def best_of(*values: Sequence[float]) -> Tuning:
                choices = list(starmap(Tuning, product(*values)))
                return choices[np.argmax(list(threads.map(merit, choices)))]

            with ThreadPoolExecutor(2) as threads:  # running sums and Viterbi each use one core
                logits = list(
                    threads.map(lambda recording: self._logits(recording, fits), compress(recordings, tuning))
                )
                if not config.balance:
                    return best_of(PENALTIES, EMISSION_SCALES)
                return best_of([best_of(PENALTIES, ADJUSTED_SCALES, [0.5]).penalty], ADJUSTED_SCALES, ADJUSTMENTS)

        self.tuned = None if few else tuned or tune()
        self._penalty, self._scale, adjustment = self.tuned or Tuning(
            FEW_PENALTY, min(2, FEW_OBSERVATIONS / tokens[0].rate)
        )
        kernel, bias = self._regression.fit(self._sampled, count, self._penalty, weights)
        self._of_states = Linear(kernel, bias + adjustment * rarity)
        self._transitions = count_transitions(states, count, substate_successors(count // 2))

    @property
    def hmm(self) -> LinearHmm:
        kernel, bias = (self._scale * x for x in self._of_states)
        return LinearHmm(self._edges, kernel.reshape(len(self._edges) - 1, -1, len(bias)), bias, self._transitions)

    def predict(self, recordings: Sequence[Recording]) -> dict[str, list[Labels]]:
        """The label of each row of each recording, by output."""
        fits = self._regression.fit(self._sampled // 2, len(self.classes), self._penalty, self._shares), self._of_states
        of_labels, of_states = zip(*(self._logits(recording, fits) for recording in recordings), strict=True)
        paths = viterbi([self._scale * x for x in of_states], self._transitions)
        found = {"decoded": [path // 2 for path in paths], "per_frame": [x.argmax(1) for x in of_labels]}
        rows = [at_token_rate(recording, self._features.stride).by_row for recording in recordings]
        return {
            output: [by_row(self.classes[x]) for by_row, x in zip(rows, own, strict=True)]
            for output, own in found.items()
        }

    def _logits(self, recording: Recording, fits: Sequence[Linear]) -> list[Float[np.ndarray, "time outputs"]]:
        features, valid = self._features(recording), at_token_rate(recording, self._features.stride).valid
        kernel, bias = (np.concatenate(part, axis=-1) for part in zip(*fits, strict=True))
        logits = convolve(features, valid, kernel.reshape(-1, features.shape[1], len(bias)), self._edges)
        ends = np.cumsum([len(fit.bias) for fit in fits])
        return np.hsplit(np.where(valid[:, None], logits + bias, 0), ends[:-1])


def _segments(labels: Sequence[Labels], longest: float) -> int:
    edges = [np.flatnonzero(np.r_[True, x[1:] != x[:-1], True]) for x in labels]
    return sum(
        np.ceil(np.diff(at)[x[at[:-1]] != UNLABELLED] / longest).sum() for x, at in zip(labels, edges, strict=True)
    )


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
