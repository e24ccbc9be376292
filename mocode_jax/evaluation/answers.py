"""What probes on long recordings answered, kept apart from its scoring so that folds can be pooled."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mocode_jax.data.recording import Dataset, Recording
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.results import NO_LABELS, Evaluation, Row
from mocode_jax.evaluation.scores import Labels, classification_scores, segmentation_scores
from mocode_jax.spreadsheets import table_csv

WHOLE = "whole_recordings"


class Answers(NamedTuple):
    """One task. Each recording has a label for every row, or an array of one label for the whole."""

    recordings: list[Recording]
    truths: list[Labels]
    predictions: dict[str, dict[str, list[Labels]]]
    """By features, then by output. The first of each is the final one."""
    settings: dict[str, dict[str, float]]
    """What tuning chose, by features."""

    @property
    def final(self) -> list[Labels]:
        return next(iter(next(iter(self.predictions.values())).values()))


def pool(folds: Sequence[Answers | None]) -> Answers | None:
    if not (parts := [answers for answers in folds if answers]):
        return None
    predictions = {
        name: {output: [x for part in parts for x in part.predictions[name][output]] for output in outputs}
        for name, outputs in parts[0].predictions.items()
    }
    return Answers(
        [r for part in parts for r in part.recordings], [x for part in parts for x in part.truths], predictions, {}
    )


def evaluate(frames: Answers | None, wholes: Answers | None, dataset: Dataset) -> Evaluation:
    """`dataset` gives the names of the classes, and the way of scoring."""
    rows: dict[str, Row] = {}
    counts, tables = {}, {}
    if not frames and not wholes:
        raise MocodeError(NO_LABELS)
    if frames:
        for name, outputs in frames.predictions.items():
            scores = {key: segmentation_scores(frames.truths, x, pooled=dataset.pooled) for key, x in outputs.items()}
            rows[name] = Row(scores, frames.settings.get(name, {}))
        names = np.array([*dataset.classes, ""], object)  # `UNLABELLED` indexes the last
        for recording, truth, answer in zip(frames.recordings, frames.truths, frames.final, strict=True):
            truth, answer = names[truth], names[answer]
            tables[recording.name] = table_csv(frame=range(len(truth)), label=truth, prediction=answer)
        counts = {"recordings": len(frames.truths), "frames": sum(map(len, frames.truths))}
    if wholes:
        truth, names = np.concatenate(wholes.truths), np.array(dataset.recording_classes, object)
        for name, outputs in wholes.predictions.items():
            scores = {output: classification_scores(truth, np.concatenate(x)) for output, x in outputs.items()}
            rows.setdefault(name, Row({}, {})).scores.update(scores)
        recordings, answer = [recording.name for recording in wholes.recordings], np.concatenate(wholes.final)
        tables[WHOLE] = table_csv(recording=recordings, label=names[truth], prediction=names[answer])
        counts.setdefault("recordings", len(truth))
    return Evaluation(rows, counts, tables)
