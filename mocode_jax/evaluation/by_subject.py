"""Scores of each subject and each class, by leaving subjects out of the classifier. The encoder is not retrained."""

from collections.abc import Sequence

import numpy as np

from mocode_jax.data.splits import natural_order
from mocode_jax.evaluation.frame_probe import FrameProbe
from mocode_jax.evaluation.metrics import classification_scores
from mocode_jax.evaluation.results import BySubject, Scores
from mocode_jax.io.table import UNLABELLED, listed


def leave_subjects_out(probe: FrameProbe, classes: Sequence[str], most_folds: int) -> BySubject | None:
    """None unless all labelled recordings have a subject, and there are several."""
    owners = [str(recording.attributes.get("subject", "")) for recording in probe.recordings]
    subjects = sorted(set(owners), key=lambda name: (natural_order(name), name))
    if "" in subjects or (folds := min(len(subjects), most_folds)) < 2:
        return None
    numbers = np.array([subjects.index(owner) for owner in owners])
    truths = [recording.truth for recording in probe.recordings]
    owner = np.repeat(numbers, [len(x) for x in truths])
    truth, predicted = np.concatenate(truths), np.concatenate(probe.cross_predict(numbers % folds))
    truth, predicted, owner = (x[truth != UNLABELLED] for x in (truth, predicted, owner))

    def overall(rows: np.ndarray) -> Scores:
        return classification_scores(truth[rows], predicted[rows]) | {"rows": int(rows.sum())}

    def of_class(label: int) -> Scores:
        true, found = truth == label, predicted == label
        hits, rows, claims = (int(x.sum()) for x in (true & found, true, found))
        scores = {"recall": hits / rows, "precision": hits / max(claims, 1), "f1": 2 * hits / (rows + claims)}
        return {name: 100 * x for name, x in scores.items()} | {"rows": rows}

    present = np.unique(truth)
    notes = [
        "Only the classifier was fitted again for each fold. The encoder was not: it has seen the training "
        "subjects' motion, though no label, so their scores may be higher than a new subject's would be."
    ]
    notes += ["The classifier's settings were tuned once, on some of these subjects."] * bool(probe.tuned)
    if alone := [classes[i] for i in present if len(np.unique(owner[truth == i] % folds)) == 1]:
        notes.append(f"Labelled in one fold only, so always scored as wrong: {listed(alone, 12)}.")
    each = {subjects[i]: overall(owner == i) for i in np.unique(owner)}
    return BySubject(folds, overall(owner >= 0), each, {classes[i]: of_class(i) for i in present}, " ".join(notes))
