"""Probes that give each clip one label from its frozen features."""

import hashlib
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from jaxtyping import Float, Int

from mocode_jax.data.recording import UNLABELLED, Dataset, Recording
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.logistic import LogisticRegression
from mocode_jax.evaluation.results import NO_LABELS, Evaluation, Row
from mocode_jax.evaluation.scores import classification_scores
from mocode_jax.spreadsheets import table_csv

ROWS_PER_PRODUCT = 1024


def probe_clips(candidates: Mapping[str, Callable[[Sequence[Recording]], np.ndarray]], dataset: Dataset) -> Evaluation:
    """Score each kind of features. Nothing is tuned. The predictions are the first kind's, by the linear probe."""
    known, train_digests = zip(*((r.label, _digest(r)) for r in dataset.train), strict=True)
    names, truth, digests = map(np.array, zip(*((r.name, r.label, _digest(r)) for r in dataset.held_out), strict=True))
    fitted, scored = np.array(known) != UNLABELLED, truth != UNLABELLED
    if not fitted.any() or not scored.any():
        raise MocodeError(NO_LABELS)
    labels, truths, fresh = np.array(known)[fitted], truth[scored], ~np.isin(digests[scored], train_digests)

    def score(predictions: Int[np.ndarray, " clips"]) -> dict[str, float]:
        scores = classification_scores(truths, predictions)
        if fresh.any() and not fresh.all():
            scores["without_copies"] = classification_scores(truths[fresh], predictions[fresh])["accuracy"]
        return scores

    rows, answers = {}, []
    for name, features in candidates.items():
        train, test = (
            np.nan_to_num(features(x).reshape(len(x), -1), copy=False) for x in (dataset.train, dataset.held_out)
        )
        if not (fitted.all() and scored.all()):
            train, test = train[fitted], test[scored]
        answers.append(linear_probe(train, labels, test))
        rows[name] = Row({"linear": score(answers[-1]), "1-NN": score(nearest_neighbour(train, labels, test))}, {})
    classes = np.array(dataset.classes)
    table = table_csv(recording=names[scored], label=classes[truths], prediction=classes[answers[0]])
    counts = {"clips": len(truths), **({"copies of training clips": int(np.sum(~fresh))} if not fresh.all() else {})}
    return Evaluation(rows, counts, {"clips": table})


def linear_probe(
    train: Float[np.ndarray, "train width"], labels: Int[np.ndarray, " train"], test: Float[np.ndarray, "test width"]
) -> Int[np.ndarray, " test"]:
    """Logistic regression on standardised features, with the customary penalty of C = 1."""
    classes, targets = np.unique(labels, return_inverse=True)
    regression = LogisticRegression(train, tolerance=2e-4, iterations=1000)
    kernel, bias = regression.fit(targets, len(classes), penalty=1 / len(train))
    return classes[(test @ kernel + bias).argmax(1)]


def nearest_neighbour(
    train: Float[np.ndarray, "train width"], labels: Int[np.ndarray, " train"], test: Float[np.ndarray, "test width"]
) -> Int[np.ndarray, " test"]:
    """The label of the training clip at the least cosine distance."""
    lengths = np.maximum(np.linalg.norm(train, axis=1), 1e-30)
    parts = np.array_split(test, range(ROWS_PER_PRODUCT, len(test), ROWS_PER_PRODUCT))
    return labels[np.concatenate([(part @ train.T / lengths).argmax(1) for part in parts])]


def _digest(recording: Recording) -> str:
    return hashlib.sha256(recording.values.tobytes()).hexdigest()
