"""What a model remembers of its training data."""

import hashlib
from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from jaxtyping import Bool, Float, Int

from mocode_jax.data.preprocessing.clip import ClipPreprocessing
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

    @property
    def preprocessing(self) -> Preprocessing:
        return self.preparation.inputs or Preprocessing.plain(self.channels, self.rate, self.inputs.mean)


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
