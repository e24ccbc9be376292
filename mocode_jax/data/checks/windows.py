"""The statistics of short windows, by which recordings are compared."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from mocode_jax.data.recording import Recording

SECONDS, LAG_SECONDS = 2.0, 0.1
MOST = 256


class Windows(NamedTuple):
    """Evenly spaced windows of one recording, none with a missing frame."""

    frames: Float[np.ndarray, "windows time channels"]
    means: Float[np.ndarray, "windows channels"]
    deviations: Float[np.ndarray, "windows channels"]
    rate: float

    @classmethod
    def of(cls, recording: Recording, columns: Sequence[int], most: int = MOST) -> "Windows":
        length = min(max(8, round(SECONDS * recording.rate)), max(8, len(recording)))
        starts = np.arange(len(recording) // length) * length
        starts = starts[recording.valid[: len(starts) * length].reshape(-1, length).all(1)]
        frames = recording.values[starts[:: 1 + len(starts) // most, None] + np.arange(length)][..., columns]
        frames = frames.astype(float)
        return cls(frames, frames.mean(1), frames.std(1), recording.rate)

    def only(self, chosen: Bool[np.ndarray, " windows"]) -> "Windows":
        return Windows(self.frames[chosen], self.means[chosen], self.deviations[chosen], self.rate)

    def moving(self, scale: Sequence[float]) -> "Windows":
        """Those in which some channel varies by half of its `scale`. Stillness says little of a sensor."""
        return self.only((self.deviations > 0.5 * np.array(scale)).any(1))

    @property
    def size(self) -> int:
        return len(self.means)

    @property
    def correlations(self) -> Float[np.ndarray, "2*channels 2*channels"]:
        """Within a window, between the channels now and a moment before."""
        lag = min(max(1, round(LAG_SECONDS * self.rate)), self.frames.shape[1] // 2)
        standard = (self.frames - self.means[:, None]) / (self.deviations + 1e-9 * np.abs(self.means) + 1e-30)[:, None]
        pairs = np.concatenate([standard[:, lag:], standard[:, :-lag]], axis=2).reshape(-1, 2 * standard.shape[2])
        return pairs.T @ pairs / len(pairs)
