"""What a model remembers of its training data."""

import hashlib
from collections.abc import Sequence

import msgspec
import numpy as np
from jaxtyping import Bool, Float

from mocode_jax.data.recording import Dataset, Layout
from mocode_jax.data.splits import group_indices


class Normalization(msgspec.Struct, frozen=True):
    """Each channel's mean and deviation over the valid training frames."""

    mean: tuple[float, ...]
    scale: tuple[float, ...]

    def __call__(self, values: Float[np.ndarray, "*time channels"]) -> Float[np.ndarray, "*time channels"]:
        return ((values - np.array(self.mean)) / np.array(self.scale)).astype(np.float32)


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
    """Identifies the training recordings by content, wherever their files are. Labels are left out."""


def summarize(dataset: Dataset) -> Summary:
    recordings, first = dataset.train, dataset.train[0]
    digest, frames = hashlib.sha256(), 0
    for recording in recordings:
        frames += int(recording.valid.sum())
        for array in (recording.values, recording.valid, recording.targets):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        digest.update(f"{len(recording)} {recording.attributes.get('subject')}".encode())
    identity = "generated" if dataset.generated else digest.hexdigest()  # generators round differently by machine
    if first.layout:
        unchanged = Normalization((0.0,) * first.layout.size, (1.0,) * first.layout.size)
        return Summary(first.channels, first.rate, frames, unchanged, None, 1, first.layout, identity)
    inputs, targets = (
        [(r.values, r.valid) for r in recordings],
        [(r.targets, r.valid) for r in recordings if r.targets is not None],
    )
    groups = int(group_indices(recordings).max()) + 1
    return Summary(
        first.channels, first.rate, frames, _fit(inputs), _fit(targets) if targets else None, groups, None, identity
    )


def _fit(arrays: Sequence[tuple[Float[np.ndarray, "time channels"], Bool[np.ndarray, " time"]]]) -> Normalization:
    count = sum(valid.sum() for _, valid in arrays)
    mean = np.sum([values[valid].sum(0, dtype=np.float64) for values, valid in arrays], axis=0) / count
    deviation = np.sqrt(sum(np.square(values[valid] - mean).sum(0) for values, valid in arrays) / count)
    constant = deviation <= 1e-12 * np.abs(mean)
    return Normalization(tuple(mean.tolist()), tuple(np.where(constant, 1.0, deviation).tolist()))
