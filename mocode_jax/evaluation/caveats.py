"""What a reader of the scores must know about the split."""

from collections.abc import Iterable, Sequence

import numpy as np

from mocode_jax.data.dataset import Dataset
from mocode_jax.data.recording import Recording
from mocode_jax.io.table import UNLABELLED, listed


def split_caveats(dataset: Dataset) -> list[str]:
    trained, scored = _Facts(dataset.train), _Facts(dataset.held_out)
    caveats = []
    if trained.subjects & scored.subjects:
        caveats.append("Scored subjects were also trained on, so the scores are of the same person and not a new one.")
    if copies := [name for key, name in scored.contents.items() if key in trained.contents]:
        caveats.append(f"Copies of held-out recordings were trained on: {listed(copies, 3)}.")
    unseen = _names(scored.frames - trained.frames, dataset.classes)
    unseen += _names(scored.wholes - trained.wholes, dataset.recording_classes or dataset.classes)
    if unseen:
        caveats.append(f"Never seen in training, so always scored as wrong: {listed(unseen, 12)}.")
    return caveats


class _Facts:
    """Gathered in one pass, since a benchmark's clips are read on demand."""

    def __init__(self, recordings: Iterable[Recording]) -> None:
        self.subjects, self.frames, self.wholes = set[int | str](), set[int](), set[int]()
        self.contents = dict[int, str]()
        for recording in recordings:
            self.wholes.add(recording.label)
            if "subject" in recording.attributes:
                self.subjects.add(recording.attributes["subject"])
            if not recording.layout:  # the table of clips has a column for copies
                self.frames.update(np.unique(recording.frame_labels).tolist())
                self.contents[hash(recording.values.tobytes())] = recording.name


def _names(labels: set[int], classes: Sequence[str]) -> list[str]:
    return [classes[label] for label in sorted(labels - {UNLABELLED})]
