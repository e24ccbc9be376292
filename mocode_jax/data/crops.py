"""Random crops of one length, so that no recording's length ever reaches the compiler."""

import math
from collections.abc import Callable, Sequence
from itertools import compress

import numpy as np
from jaxtyping import Float, Int

from mocode_jax.batch import Batch, Sampling
from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import subject_indices, subjects_or_stand_ins
from mocode_jax.data.stats import DatasetStats, Normalization, fit_normalization
from mocode_jax.io.table import UNLABELLED

LEAST_WITHIN = 0.65
"""With less of the variance within recordings than this, sets are drawn from all of them."""
PAIRS, WINDOW_STEPS = 512, 20
"""That share is estimated from this many pairs of windows, of this many time steps."""


class Crops:
    """Batches as a pure function of the step, so a run resumes with no data position to restore."""

    def __init__(
        self,
        recordings: Sequence[Recording],
        stats: DatasetStats,
        frames: int,
        labels: Callable[[Recording], Int[np.ndarray, " time"]] | None = None,
        subject_inputs: bool = False,
        stride: int = 1,
        sampling: Sampling = Sampling(),  # noqa: B008
    ) -> None:
        """`labels` is for the supervised baselines, which learn nothing from a recording that has none."""
        recordings = [r for r in recordings if not labels or (labels(r) != UNLABELLED).any()]
        self._labels = [labels(recording) for recording in recordings] if labels else None
        self._recordings, self._stats, self._owners = recordings, stats, subjects_or_stand_ins(recordings)
        self._stride, self._sampling, self._steps = stride, sampling, math.ceil(frames / stride)
        self._normalizations, subjects = list[Normalization](), subject_indices(recordings)
        if subject_inputs and subjects.any():
            parts = (compress(recordings, subjects == subject) for subject in np.unique(subjects))
            arrays = ([(r.values, r.valid) for r in part] for part in parts)
            self._normalizations = [fit_normalization(own, stats.preparation.inputs) for own in arrays]
        by_subject = sampling.by_subject and subjects.any()
        self._sets = subjects if by_subject else np.arange(len(recordings))
        self._sizes = np.array([recording.valid.sum() for recording in recordings])
        self._present = [None if r.valid.all() else np.flatnonzero(r.valid) for r in recordings]
        if sampling.sets and not by_subject and self._variance_within_recordings() < LEAST_WITHIN:
            self._sampling = sampling._replace(pooled=1.0)

    def _variance_within_recordings(self) -> float:
        """The share of the variance in the channels' log activity that lies within recordings, from 0 to about 1.

        It is low if each recording is of one activity. A set from one of those would have nothing to tell apart.
        """
        rng, frames = np.random.default_rng(0), WINDOW_STEPS * self._stride
        sources = rng.choice(len(self._sizes), PAIRS, p=self._sizes / self._sizes.sum())

        def activity(source: int) -> Float[np.ndarray, " channels"]:
            values, present = self._recordings[source].values, self._present[source]
            place = rng.integers(self._sizes[source])
            start = max(0, min(place if present is None else present[place], len(values) - frames))
            return np.log(self._stats.inputs(values[start : start + frames]).std(0) + 0.02)

        pairs = np.array([[activity(source), activity(source)] for source in sources.tolist()])
        return float(pairs.var(1, ddof=1).mean() / (pairs.var((0, 1)).mean() + 1e-12))

    def batch(self, seed: int, step: int, size: int, share: slice = slice(None), *, mixed: bool = False) -> Batch:
        """Each crop is centred on a valid frame drawn uniformly, then moved to lie inside its recording.

        Its context does not count in that. `mixed` draws each crop on its own, and not in sets.
        """
        sources, places = (x[share] for x in self._draw(np.random.default_rng([seed, step]), size, mixed))
        lead_in, total = self._sampling.lead_in(self._steps) * self._stride, self._steps * self._stride
        valid = np.zeros((len(sources), total), bool)
        inputs, targets, by_subject = [], [], []
        labels = np.full(valid.shape, UNLABELLED, np.int32) if self._labels else None
        for row, (source, place) in enumerate(zip(sources.tolist(), places.tolist(), strict=True)):
            recording, present = self._recordings[source], self._present[source]
            centre, length = place if present is None else present[place], total - lead_in
            start = max(0, min(centre - length // 2, len(recording) - length)) - lead_in
            crop = slice(max(0, start), start + total)
            within = slice(crop.start - start, min(total, len(recording) - start))
            valid[row, within] = recording.valid[crop]
            inputs.append(_padded(recording.values[crop], self._stats.inputs, within, total))
            if recording.targets is not None and self._stats.targets:
                targets.append(_padded(recording.targets[crop], self._stats.targets, within, total))
            if self._normalizations:
                by_subject.append(
                    _padded(recording.values[crop], self._normalizations[self._owners[source]], within, total)
                )
            if self._labels and labels is not None:
                labels[row, within] = self._labels[source][crop]
        subject, index = self._owners[sources].astype(np.int32), np.arange(size, dtype=np.int32)[share]
        outputs, own = (self._patches(rows) if rows else None for rows in (targets, by_subject))
        last = np.s_[:, self._stride - 1 :: self._stride]
        labels = None if labels is None else labels[last]
        return Batch(self._patches(inputs), valid[last], subject, index, outputs, labels, own)

    def _patches(self, crops: Sequence[np.ndarray]) -> Float[np.ndarray, "batch steps patch"]:
        return np.stack(crops).reshape(len(crops), self._steps, -1)

    def _draw(self, rng: np.random.Generator, size: int, mixed: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each crop's recording, and which of that one's valid frames it is centred on."""

        def among(sizes: np.ndarray, count: int) -> np.ndarray:
            ends = np.cumsum(sizes)
            sources = np.searchsorted(ends, drawn := rng.integers(ends[-1], size=count), side="right")
            return np.stack([sources, drawn - ends[sources] + sizes[sources]])

        if mixed or not (sets := self._sampling.sets):
            return tuple(among(self._sizes, size))
        owners, pooled = self._sets[among(self._sizes, sets)[0]], rng.random(sets) < self._sampling.pooled
        counts = np.bincount(np.arange(size) * sets // size, minlength=sets).tolist()
        parts = (among(self._sizes * ((self._sets == owners[i]) | pooled[i]), counts[i]) for i in range(sets))
        return tuple(np.concatenate(list(parts), axis=1))


def _padded(
    values: Float[np.ndarray, "time channels"], normalize: Normalization, within: slice, frames: int
) -> Float[np.ndarray, "frames channels"]:
    padded = np.zeros((frames, values.shape[1]), np.float32)
    padded[within] = normalize(values)
    padded[: within.start] = padded[within.start]
    return padded
