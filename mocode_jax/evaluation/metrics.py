"""Scores in per cent, as the action segmentation literature defines them."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int
from rapidfuzz.distance import Levenshtein

from mocode_jax.io.table import UNLABELLED

Labels = Int[np.ndarray, " time"]
OVERLAPS = (10, 25, 50)


def segmentation_scores(
    truths: Sequence[Labels], predictions: Sequence[Labels], *, pooled: bool = True
) -> dict[str, float]:
    """Accuracy, macro recall, edit and F1@10/25/50. Frames with no true label are left out.

    `pooled` counts frames and segments over all recordings; otherwise each recording is scored and
    the scores are averaged. Edit is averaged either way.
    """
    pairs = [(t[t != UNLABELLED], p[t != UNLABELLED]) for t, p in zip(truths, predictions, strict=True)]
    pairs = [(truth, prediction) for truth, prediction in pairs if len(truth)]
    if not pooled:
        each = [segmentation_scores([truth], [prediction]) for truth, prediction in pairs]
        return {name: float(np.mean([scores[name] for scores in each])) for name in each[0]}

    truth, prediction = (np.concatenate(side) for side in zip(*pairs, strict=True))
    segments = [(_segments(truth), _segments(prediction)) for truth, prediction in pairs]
    overlaps = np.concatenate([_best_overlaps(*pair) for pair in segments])
    count = sum(len(true) + len(predicted) for true, predicted in segments)
    edits = [Levenshtein.normalized_similarity(t[:, 0].tolist(), p[:, 0].tolist()) for t, p in segments]
    scores = {"edit": np.mean(edits), **{f"f1@{k}": 2 * np.sum(overlaps >= k / 100) / count for k in OVERLAPS}}
    return classification_scores(truth, prediction) | {name: 100 * float(score) for name, score in scores.items()}


def classification_scores(truth: Labels, prediction: Labels) -> dict[str, float]:
    """Accuracy, and the mean recall of the classes that occur."""
    recalls = [np.mean(prediction[truth == label] == label) for label in np.unique(truth)]
    return {"accuracy": 100 * float(np.mean(truth == prediction)), "macro_recall": 100 * float(np.mean(recalls))}


def _segments(labels: Labels) -> Int[np.ndarray, "segments 3"]:
    """The label, start and stop of each run."""
    starts = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1]])
    return np.stack([labels[starts], starts, np.r_[starts[1:], len(labels)]], axis=1)


def _best_overlaps(true: Int[np.ndarray, "true 3"], predicted: Int[np.ndarray, "predicted 3"]) -> np.ndarray:
    """For each true segment, the highest IoU among the predicted segments that pick it.

    A predicted segment picks the true one of its label that it overlaps best. A true segment can be
    taken once, so it yields a hit at threshold k exactly when this value reaches k.
    """
    cuts = np.union1d(true[:, 1], predicted[:, 1])  # every overlapping pair shares one of these frames
    i, j = (np.searchsorted(side[:, 1], cuts, side="right") - 1 for side in (true, predicted))
    t, p = true[i], predicted[j]
    shared = np.minimum(t[:, 2], p[:, 2]) - cuts
    iou = (t[:, 0] == p[:, 0]) * shared / (np.maximum(t[:, 2], p[:, 2]) - np.minimum(t[:, 1], p[:, 1]))
    ranked = np.lexsort((-iou, j))
    picks = ranked[np.unique(j[ranked], return_index=True)[1]]
    best = np.zeros(len(true))
    np.maximum.at(best, i[picks], iou[picks])
    return best
