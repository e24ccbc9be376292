"""What a probe predicted, kept apart from its scoring so that folds can be pooled and reports can draw it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from mocode_jax.evaluation.metrics import Labels, classification_scores, segmentation_scores
from mocode_jax.io.spreadsheets import table_csv

TRAINED, UNTRAINED = "trained model", "untrained model"
FRAMES, WHOLE, CLIPS = "frames", "whole_recordings", "clips"
MAIN_OUTPUT = {FRAMES: "decoded", WHOLE: WHOLE, CLIPS: "linear"}
"""Of each task. If a dataset has several tasks, the first of these is its main one."""


class Predictions(NamedTuple):
    """One task. The labels of all recordings are joined: one for each row, or one for each whole recording."""

    task: str
    classes: tuple[str, ...]
    names: list[str]
    lengths: Int[np.ndarray, " recordings"]
    truth: Labels
    outputs: dict[str, dict[str, Labels]]
    """By features, then by output."""
    settings: Mapping[str, dict[str, float]] = {}
    """What tuning chose, by features."""
    copies: Bool[np.ndarray, " labels"] | None = None
    """Of clips: whether the same one was trained on."""

    @property
    def main(self) -> Labels:
        return self.outputs[TRAINED][MAIN_OUTPUT[self.task]]

    def by_recording(self, labels: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(self.names, np.split(labels, np.cumsum(self.lengths)[:-1]), strict=True))

    def named(self, labels: Labels) -> np.ndarray:
        return np.array([*self.classes, ""], object)[labels]  # `UNLABELLED` indexes the last

    def scores(self, labels: Labels, *, pooled: bool = True) -> dict[str, float]:
        if self.task == FRAMES:
            return segmentation_scores(*([*self.by_recording(x).values()] for x in (self.truth, labels)), pooled=pooled)
        scores = classification_scores(self.truth, labels)
        if self.copies is not None and self.copies.any() and not self.copies.all():
            scores["without_copies"] = classification_scores(self.truth[~self.copies], labels[~self.copies])["accuracy"]
        return scores

    def counts(self) -> dict[str, int]:
        if self.copies is None:
            return {"recordings": len(self.names)} | ({"frames": len(self.truth)} if self.task == FRAMES else {})
        copies = int(self.copies.sum())
        return {"clips": len(self.names)} | ({"copies of training clips": copies} if copies else {})

    def tables(self) -> Iterator[tuple[str, str]]:
        """CSV text by file stem."""
        truth, main = self.named(self.truth), self.named(self.main)
        if self.task != FRAMES:
            yield self.task, table_csv(recording=self.names, label=truth, prediction=main)
            return
        for (name, own), predicted in zip(
            self.by_recording(truth).items(), self.by_recording(main).values(), strict=True
        ):
            yield name, table_csv(frame=range(len(own)), label=own, prediction=predicted)


def pool(folds: Sequence[Sequence[Predictions]]) -> list[Predictions]:
    by_task = ([own for fold in folds for own in fold if own.task == task] for task in MAIN_OUTPUT)
    return [_joined(parts) for parts in by_task if parts]


def _joined(parts: Sequence[Predictions]) -> Predictions:
    first, names = parts[0], [name for part in parts for name in part.names]
    outputs = {
        name: {output: np.concatenate([part.outputs[name][output] for part in parts]) for output in own}
        for name, own in first.outputs.items()
    }
    lengths, truth = np.concatenate([part.lengths for part in parts]), np.concatenate([part.truth for part in parts])
    copies = None if first.copies is None else np.concatenate([p.copies for p in parts if p.copies is not None])
    return Predictions(first.task, first.classes, names, lengths, truth, outputs, {}, copies)
