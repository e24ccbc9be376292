"""The paper's skill probe (§4.1): a linear classifier on the time average of a recording's frozen features."""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from mocode_jax.data.dataset import Dataset
from mocode_jax.data.patches import at_token_rate
from mocode_jax.data.recording import Recording
from mocode_jax.evaluation.clip_probe import linear_probe
from mocode_jax.evaluation.predictions import WHOLE, Predictions
from mocode_jax.inference.model import Features
from mocode_jax.io.table import UNLABELLED


def probe_recordings(candidates: Mapping[str, Features], dataset: Dataset) -> Predictions | None:
    """Beside them, a baseline that learns nothing. Where it does well, the split gives the answer away."""
    train, scored = ([r for r in part if r.label != UNLABELLED] for part in (dataset.train, dataset.held_out))
    if not train or not scored:
        return None
    labels, predicted = np.array([recording.label for recording in train]), {}
    for name, features in candidates.items():
        known, unknown = (mean_features(features, part) for part in (train, scored))
        predicted[name] = linear_probe(known, labels, unknown)
    known, unknown = (np.stack([_moments(recording) for recording in part]) for part in (train, scored))
    means, deviations = np.hsplit(known, 2)
    spread = np.tile(np.sqrt(means.var(0) + np.square(deviations).mean(0)), 2)  # each channel's, over all frames
    scale = np.where(spread > 0, spread, np.inf)
    predicted["nearest neighbour"] = labels[[np.square((known - x) / scale).sum(1).argmin() for x in unknown]]
    outputs, truth = {name: {WHOLE: x} for name, x in predicted.items()}, np.array([r.label for r in scored])
    return Predictions(WHOLE, dataset.recording_classes, [r.name for r in scored], np.ones_like(truth), truth, outputs)


def mean_features(features: Features, recordings: Sequence[Recording]) -> Float[np.ndarray, "recordings width"]:
    return np.stack([features(r)[at_token_rate(r, features.stride).valid].mean(0) for r in recordings])


def _moments(recording: Recording) -> Float[np.ndarray, " 2*channels"]:
    values = recording.values[recording.valid]
    return np.concatenate([values.mean(0, dtype=float), values.std(0, dtype=float)])
