"""Probes that give each clip one label from its frozen features."""

import hashlib
from collections.abc import Mapping

import numpy as np
from jaxtyping import Float, Int

from mocode_jax.data.dataset import Dataset
from mocode_jax.data.recording import Recording
from mocode_jax.evaluation.predictions import CLIPS, Predictions
from mocode_jax.inference.model import Features
from mocode_jax.io.table import UNLABELLED
from mocode_jax.segmentation.logistic import Linear, LogisticRegression

ROWS_PER_PRODUCT = 1024


def probe_clips(candidates: Mapping[str, Features], dataset: Dataset) -> Predictions | None:
    """Each kind of features' labels for the held-out clips. Nothing is tuned."""
    known, train_digests = zip(*((r.label, _digest(r)) for r in dataset.train), strict=True)
    names, truth, digests = map(np.array, zip(*((r.name, r.label, _digest(r)) for r in dataset.held_out), strict=True))
    fitted, scored = np.array(known) != UNLABELLED, truth != UNLABELLED
    if not fitted.any() or not scored.any():
        return None
    labels, outputs = np.array(known)[fitted], {}
    for name, features in candidates.items():
        train, test = (
            np.nan_to_num(features(x).reshape(len(x), -1), copy=False) for x in (dataset.train, dataset.held_out)
        )
        if not (fitted.all() and scored.all()):
            train, test = train[fitted], test[scored]
        outputs[name] = {"linear": linear_probe(train, labels, test), "1-NN": nearest_neighbour(train, labels, test)}
    ones, copies = np.ones(scored.sum(), int), np.isin(digests[scored], train_digests)
    return Predictions(CLIPS, dataset.classes, names[scored].tolist(), ones, truth[scored], outputs, {}, copies)


def linear_probe(
    train: Float[np.ndarray, "train width"], labels: Int[np.ndarray, " train"], test: Float[np.ndarray, "test width"]
) -> Int[np.ndarray, " test"]:
    classes, (kernel, bias) = fit_linear(train, labels)
    return classes[(test @ kernel + bias).argmax(1)]


def fit_linear(
    features: Float[np.ndarray, "rows width"], labels: Int[np.ndarray, " rows"]
) -> tuple[Int[np.ndarray, " classes"], Linear]:
    """Logistic regression on standardised features, with the customary penalty of C = 1."""
    classes, targets = np.unique(labels, return_inverse=True)
    regression = LogisticRegression(features, tolerance=2e-4, iterations=1000)
    return classes, regression.fit(targets, len(classes), penalty=1 / len(features))


def nearest_neighbour(
    train: Float[np.ndarray, "train width"], labels: Int[np.ndarray, " train"], test: Float[np.ndarray, "test width"]
) -> Int[np.ndarray, " test"]:
    """The label of the training clip at the least cosine distance. scikit-learn takes three times as long."""
    lengths = np.maximum(np.linalg.norm(train, axis=1), 1e-30)
    parts = np.array_split(test, range(ROWS_PER_PRODUCT, len(test), ROWS_PER_PRODUCT))
    return labels[np.concatenate([(part @ train.T / lengths).argmax(1) for part in parts])]


def _digest(recording: Recording) -> str:
    return hashlib.sha256(recording.values.tobytes()).hexdigest()
