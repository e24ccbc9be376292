"""What a model remembers of its training data."""

import hashlib
from collections.abc import Sequence

import msgspec
import numpy as np
from jaxtyping import Bool, Float

from mocode_jax.data.recording import Recording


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
    digest: str
    """Identifies the training recordings by content, wherever their files are. Labels are left out."""


def summarize(recordings: Sequence[Recording]) -> Summary:
    digest = hashlib.sha256()
    for recording in recordings:
        for array in (recording.values, recording.valid, recording.targets):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        digest.update(f"{len(recording)} {recording.attributes.get('subject')}".encode())
    targets = [(r.targets, r.valid) for r in recordings if r.targets is not None]
    return Summary(
        channels=recordings[0].channels,
        rate=recordings[0].rate,
        frames=sum(int(recording.valid.sum()) for recording in recordings),
        inputs=_fit([(r.values, r.valid) for r in recordings]),
        targets=_fit(targets) if targets else None,
        digest=digest.hexdigest(),
    )


def _fit(
    arrays: Sequence[tuple[Float[np.ndarray, "time channels"], Bool[np.ndarray, " time"]]],
) -> Normalization:
    count = sum(valid.sum() for _, valid in arrays)
    mean = np.sum([values[valid].sum(0, dtype=np.float64) for values, valid in arrays], axis=0) / count
    deviation = np.sqrt(sum(np.square(values[valid] - mean).sum(0) for values, valid in arrays) / count)
    constant = deviation <= 1e-12 * np.abs(mean)
    return Normalization(tuple(mean.tolist()), tuple(np.where(constant, 1.0, deviation).tolist()))
