"""Random crops of one length, so that no recording's length ever reaches the compiler."""

from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np
from jaxtyping import Float, Int

from mocode_jax.batch import Batch
from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import subject_indices, subjects_or_stand_ins
from mocode_jax.data.stats import DatasetStats, Normalization, fit_normalization
from mocode_jax.io.table import UNLABELLED


class Crops:
    """Batches as a pure function of the step, so a run resumes with no data position to restore."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        stats: DatasetStats,
        frames: int,
        labels: Callable[[Recording], Int[np.ndarray, " time"]] | None = None,
        subject_inputs: bool = False,
    ) -> None:
        """`labels` is for the supervised baselines, which learn nothing from a recording that has none."""
        recordings = [r for r in recordings if not labels or (labels(r) != UNLABELLED).any()]
        self._labels = [labels(recording) for recording in recordings] if labels else None
        self._recordings, self._stats, self._owners = recordings, stats, subjects_or_stand_ins(recordings)
        self._frames, self._normalizations = frames, list[Normalization]()
        if subject_inputs and (subjects := subject_indices(recordings)).any():
            parts = (compress(recordings, subjects == subject) for subject in np.unique(subjects))
            arrays = ([(r.values, r.valid) for r in part] for part in parts)
            self._normalizations = [fit_normalization(own, stats.preparation.inputs) for own in arrays]
        self._ends = np.cumsum([recording.valid.sum() for recording in recordings])
        self._present = [None if r.valid.all() else np.flatnonzero(r.valid) for r in recordings]

    def batch(self, seed: int, step: int, size: int, share: slice = slice(None)) -> Batch:
        """Each crop is centred on a valid frame drawn uniformly, then moved to lie inside its recording."""
        drawn = np.random.default_rng([seed, step]).integers(self._ends[-1], size=size)[share]
        sources = np.searchsorted(self._ends, drawn, side="right")
        valid = np.zeros((len(drawn), self._frames), bool)
        inputs, targets, by_subject = [], [], []
        labels = np.full(valid.shape, UNLABELLED, np.int32) if self._labels else None
        for row, (source, frame) in enumerate(zip(sources, drawn - self._ends[sources], strict=True)):
            recording = self._recordings[source]
            present = self._present[source]
            centre = len(recording) + frame if present is None else present[frame]  # `frame` counts back from the end
            start = max(0, min(centre - self._frames // 2, len(recording) - self._frames))
            crop = slice(start, start + self._frames)
            valid[row, : len(recording)] = recording.valid[crop]
            inputs.append(self._padded(recording.values[crop], self._stats.inputs))
            if recording.targets is not None and self._stats.targets:
                targets.append(self._padded(recording.targets[crop], self._stats.targets))
            if self._normalizations:
                by_subject.append(self._padded(recording.values[crop], self._normalizations[self._owners[source]]))
            if self._labels and labels is not None:
                labels[row, : len(recording)] = self._labels[source][crop]
        subject, index = self._owners[sources].astype(np.int32), np.arange(size, dtype=np.int32)[share]
        outputs, own = (np.stack(rows) if rows else None for rows in (targets, by_subject))
        return Batch(np.stack(inputs), valid, subject, index, outputs, labels, own)

    def _padded(
        self, values: Float[np.ndarray, "time channels"], normalize: Normalization
    ) -> Float[np.ndarray, "frames channels"]:
        return np.pad(normalize(values), ((0, self._frames - len(values)), (0, 0)))
