"""What a model remembers of its training data."""

import hashlib
from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from jaxtyping import Bool, Float, Int
from msgspec.structs import replace

from mocode_jax.data.checks.faults import fit_reference
from mocode_jax.data.checks.sensors import SensorReference
from mocode_jax.data.manifest import Member
from mocode_jax.data.preprocessing.clip import ClipPreprocessing
from mocode_jax.data.preprocessing.glitches import Limits, in_any_orientation, plausible_range
from mocode_jax.data.preprocessing.parts import Plain
from mocode_jax.data.preprocessing.preprocessor import BLOCK, Preprocessing
from mocode_jax.data.recording import UNLABELLED, Dataset, Layout, Recording
from mocode_jax.data.splits import Split, group_indices
from mocode_jax.errors import MocodeError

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


class Preparation(msgspec.Struct, frozen=True):
    """How a loader made recordings of tables. Loading them for a trained model repeats it, and fits nothing."""

    inputs: Preprocessing | None = None
    targets: Preprocessing | None = None
    clips: ClipPreprocessing | None = None
    splits: tuple[Split, ...] = ()
    """What was held out of a user's recordings: for testing, and then perhaps for validation."""
    members: tuple[Member, ...] = ()
    """All of a user's recordings. Work directories of format 1 have none."""

    @property
    def of_tables(self) -> Preprocessing | ClipPreprocessing:
        own = self.inputs or self.clips
        assert own
        return own


class Summary(msgspec.Struct, frozen=True):
    channels: tuple[str, ...]
    rate: float
    frames: int
    inputs: Normalization
    targets: Normalization | None
    groups: int
    """How many subjects there are, or shares of the recordings where subjects are unknown."""
    layout: Layout | None
    """Set for clips, which are not normalised."""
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
    def preprocessing(self) -> Preprocessing:
        own = self.preparation.inputs or Preprocessing.plain(self.channels, self.rate, self.inputs.mean)
        return replace(own, limits=self.limits) if self.limits else own


def with_checks(summary: Summary, recordings: Sequence[Recording]) -> Summary:
    """With what it takes to notice faults in new recordings. Clips and the features of video have no sensors."""
    if summary.layout or summary.targets:
        return summary
    own, limits = summary.preprocessing, Limits()
    for column in () if own.limits else (i for part in own.parts if isinstance(part, Plain) for i in part.columns):
        feature = own.features.index(own.channels[column])
        low, high = plausible_range(np.concatenate([r.values[r.valid, feature] for r in recordings]))
        limits |= {column: (low, high)} if low < high else {}
    return replace(summary, reference=fit_reference(recordings, own), limits=in_any_orientation(limits, own.channels))


def summarize(dataset: Dataset, supervision: str = "") -> Summary:
    recordings, first = dataset.train, dataset.train[0]
    preparation, digest, frames = dataset.preparation or Preparation(), hashlib.sha256(), 0
    for recording in recordings:
        frames += int(recording.valid.sum())
        for array in () if dataset.identity else (recording.values, recording.valid, recording.targets):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        digest.update(f"{len(recording)} {recording.attributes.get('subject')}".encode())
    identity = dataset.identity or digest.hexdigest()
    if first.layout:
        unchanged = Normalization((0.0,) * first.layout.size, (1.0,) * first.layout.size)
        return Summary(first.channels, first.rate, frames, unchanged, None, 1, first.layout, identity, (), preparation)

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
    groups = int(group_indices(recordings).max()) + 1
    return Summary(first.channels, first.rate, frames, inputs, targets, groups, None, identity, classes, preparation)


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
