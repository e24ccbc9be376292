"""What a model remembers of its training data."""

import hashlib
from collections.abc import Callable, Iterable, Sequence

import msgspec
import numpy as np
from jaxtyping import Bool, Float, Int
from msgspec.structs import replace

from mocode_jax.data.checks.faults import fit_reference
from mocode_jax.data.checks.sensors import SensorReference
from mocode_jax.data.dataset import Dataset, Preparation
from mocode_jax.data.preprocessing.glitches import Limits, in_any_orientation, plausible_range
from mocode_jax.data.preprocessing.parts import Plain
from mocode_jax.data.preprocessing.preprocessor import BLOCK, Preprocessing
from mocode_jax.data.recording import Layout, Recording
from mocode_jax.data.splits import subjects_or_stand_ins
from mocode_jax.errors import MocodeError
from mocode_jax.io.table import UNLABELLED
from mocode_jax.settings.fields import DataSize

SUPERVISION: dict[str, Callable[[Recording], Int[np.ndarray, " time"]]] = {
    "frames": lambda recording: recording.frame_labels,
    "recordings": lambda recording: np.full(len(recording), recording.label),
}
"""The labels that each kind of supervised baseline is given."""


class Normalization(msgspec.Struct, frozen=True):
    """Each channel's mean and deviation over the valid training frames."""

    mean: tuple[float, ...]
    scale: tuple[float, ...]

    def __call__(self, values: Float[np.ndarray, "time channels"]) -> Float[np.ndarray, "time channels"]:
        mean, scale, result = np.array(self.mean), np.array(self.scale), np.empty(values.shape, np.float32)
        for start in range(0, len(values), BLOCK):  # the arithmetic is in float64, at twice the memory
            result[start : start + BLOCK] = (values[start : start + BLOCK] - mean) / scale
        return result

    def undo(self, values: Float[np.ndarray, "time channels"]) -> Float[np.ndarray, "time channels"]:
        return values * np.array(self.scale, np.float32) + np.array(self.mean, np.float32)


class DatasetStats(msgspec.Struct, frozen=True):
    channels: tuple[str, ...]
    rate: float
    frames: int
    inputs: Normalization
    targets: Normalization | None
    subjects: int = msgspec.field(name="groups")
    """How many subjects there are, or shares of the recordings where subjects are unknown."""
    layout: Layout | None
    """Set for clips, which are not standardised."""
    digest: str
    """Identifies the training recordings by content, wherever their files are. Labels count only if trained on."""
    classes: tuple[str, ...] = ()
    """What a supervised baseline tells apart."""
    preparation: Preparation = Preparation()
    reference: SensorReference | None = None
    """What a new recording's sensors are checked against."""
    limits: Limits = {}
    """Against glitches in new recordings, where the training data was a benchmark and needed none."""

    @property
    def clip_layout(self) -> Layout:
        assert self.layout, "a config pairs models of clips with clips"
        return self.layout

    def size(self, clips: int = 0, devices: int = 1) -> DataSize:
        return DataSize(self.rate, self.frames, clips if self.layout else 0, devices)

    @property
    def preprocessing(self) -> Preprocessing:
        own = self.preparation.inputs or Preprocessing.plain(self.channels, self.rate, self.inputs.mean)
        return replace(own, limits=self.limits) if self.limits else own


def with_checks(stats: DatasetStats, recordings: Sequence[Recording]) -> DatasetStats:
    """With what it takes to notice faults in new recordings. Clips and the features of video have no sensors."""
    if stats.layout or stats.targets:
        return stats
    own, limits = stats.preprocessing, Limits()
    for column in () if own.limits else (i for part in own.parts if isinstance(part, Plain) for i in part.columns):
        feature = own.features.index(own.channels[column])
        low, high = plausible_range(np.concatenate([r.values[r.valid, feature] for r in recordings]))
        limits |= {column: (low, high)} if low < high else {}
    return replace(stats, reference=fit_reference(recordings, own), limits=in_any_orientation(limits, own.channels))


def content_digest(parts: Iterable[tuple[Sequence[np.ndarray | None], object]]) -> str:
    """Of each recording's arrays and subject."""
    digest = hashlib.sha256()
    for arrays, subject in parts:
        for array in (present := [array for array in arrays if array is not None]):
            digest.update(np.ascontiguousarray(array).data)
        digest.update(f"{len(present[0])} {subject}".encode())
    return digest.hexdigest()


def dataset_stats(dataset: Dataset, supervision: str = "") -> DatasetStats:
    recordings, first, preparation = dataset.train, dataset.train[0], dataset.preparation
    parts = (((r.values, r.valid, r.targets), r.attributes.get("subject")) for r in recordings)
    identity = dataset.identity or content_digest(parts)
    if layout := first.layout:
        unchanged, frames = Normalization((0.0,) * layout.size, (1.0,) * layout.size), len(first) * len(recordings)
        return DatasetStats(first.channels, first.rate, frames, unchanged, None, 1, layout, identity, (), preparation)
    frames = sum(int(recording.valid.sum()) for recording in recordings)
    classes: tuple[str, ...] = ()
    if supervision:
        labels = np.concatenate([SUPERVISION[supervision](recording) for recording in recordings])
        if (labels == UNLABELLED).all():
            raise MocodeError(f"This baseline learns from labels of {supervision}, and the training data has none.")
        classes = dataset.classes if supervision == "frames" else dataset.recording_classes
        identity += " " + hashlib.sha256(labels.astype(np.int32).data).hexdigest()
    inputs = fit_normalization([(r.values, r.valid) for r in recordings], preparation.inputs)
    pairs = [(r.targets, r.valid) for r in recordings if r.targets is not None]
    targets = fit_normalization(pairs, preparation.targets) if pairs else None
    subjects = int(subjects_or_stand_ins(recordings).max()) + 1
    return DatasetStats(
        first.channels, first.rate, frames, inputs, targets, subjects, None, identity, classes, preparation
    )


def fit_normalization(
    arrays: Sequence[tuple[Float[np.ndarray, "time channels"], Bool[np.ndarray, " time"]]],
    preprocessing: Preprocessing | None,
) -> Normalization:
    blocks = [(x[i : i + BLOCK], valid[i : i + BLOCK]) for x, valid in arrays for i in range(0, len(x), BLOCK)]
    count = sum(valid.sum() for _, valid in arrays)
    mean = np.sum([values[valid].sum(0, dtype=np.float64) for values, valid in blocks], axis=0) / count
    deviation = np.sqrt(sum(np.square(values[valid] - mean).sum(0) for values, valid in blocks) / count)
    deviation = np.maximum(deviation, preprocessing.resolution if preprocessing else 0)
    constant = deviation <= 1e-12 * np.abs(mean)
    return Normalization(tuple(mean.tolist()), tuple(np.where(constant, 1.0, deviation).tolist()))
