"""Models of long recordings."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import Float, Int
from numpy.typing import ArrayLike

from mocode_jax.data.checks.faults import prepare_checked
from mocode_jax.data.recording import Recording
from mocode_jax.data.table import Table
from mocode_jax.errors import MocodeError
from mocode_jax.trained.model import Model

log = logging.getLogger(__name__)


class FrameModel(Model):
    """Gives every row of a recording a vector.

    A recording is a path, a table from `read`, a data frame, or an array of `[time, channels]`. Of an
    array one may say its `rate`, its `times` in seconds, and the names of its `channels`. One with a fault, such as
    other units or a stuck sensor, is refused without `force`.
    """

    @property
    def channels(self) -> tuple[str, ...]:
        """The columns that an array without names must have."""
        return self.summary.preprocessing.channels

    def prepare(
        self,
        x: Any,
        rate: float | None = None,
        times: ArrayLike | None = None,
        channels: Sequence[str] | None = None,
        force: bool = False,
    ) -> Recording:
        """`x` after the preprocessing that the training data had: evenly spaced frames, not yet normalised."""
        if isinstance(x, Recording):
            if self._is_prepared(x):
                return x
            x = Table(x.name, np.where(x.valid[:, None], x.values, np.nan), x.channels, rate=x.rate)
        table = self._table(x, rate=rate, times=times, channels=channels)
        recording, fault = prepare_checked(table, self.summary.preprocessing, self.summary.reference)
        if not recording.valid.any():
            raise MocodeError(f"{table} has no value in any of the model's channels.")
        if fault and not force:
            raise MocodeError(f"{table}: {fault}. Mend it, or go on with --force (in Python, force=True).")
        if fault:
            log.warning("%s: %s", table, fault)
        return recording

    def _is_prepared(self, x: Recording) -> bool:
        """One that is as its file had it is ready only if it is sound."""
        summary, preprocessing = self.summary, self.summary.preprocessing
        if (x.channels, x.rate) != (summary.channels, summary.rate) or not np.isfinite(x.values).all():
            return False
        if x.frame_of_row is not None or x.channels != preprocessing.channels:
            return True
        return not (
            preprocessing.glitches(x.values[x.valid]).any() or (summary.reference and summary.reference.fault(x))
        )

    def represent(self, recording: Recording) -> np.ndarray:
        """What the network makes of each prepared frame."""
        return self.method.encode(self.variables, self.summary.inputs(recording.values), recording.valid)

    def vectors(self, representation: np.ndarray) -> Float[np.ndarray, "time width"]:
        return representation

    def embed(self, x: Any, **facts: Any) -> Float[np.ndarray, "time width"]:
        """NaN in a row that is missing."""
        recording = self.prepare(x, **facts)
        return per_row(recording, self.vectors(self.represent(recording)))

    def inputs(self, x: Any, **facts: Any) -> Float[np.ndarray, "time channels"]:
        recording = self.prepare(x, **facts)
        return per_row(recording, self.summary.inputs(recording.values))

    def read(self, path: Any, rate: float | None = None) -> list[Table]:
        if self.summary.preparation.targets and Path(path).suffix.lower() in (".avi", ".mp4", ".mov", ".mkv"):
            from mocode_jax.video.features import video_table

            return [video_table(Path(path), self.workdir)]
        return super().read(path, rate)


class SupervisedModel(FrameModel):
    """A baseline that was trained on labels."""

    def classify(self, features: Float[np.ndarray, "time width"], recording: Recording) -> Int[np.ndarray, " labels"]:
        """By its own head: an index into `summary.classes` for each row, or one for the whole recording."""
        features = features[recording.valid].mean(0, keepdims=True) if self.method.pooled else features
        labels = self.method.logits(jax.device_get(self.variables), features).argmax(1)
        return labels if self.method.pooled else recording.by_row(labels)


def per_row(recording: Recording, values: np.ndarray, missing: float = np.nan) -> np.ndarray:
    """Values of frames as values of the source's rows."""
    if not recording.valid.all():
        values = np.where(recording.valid.reshape(-1, *[1] * (values.ndim - 1)), values, missing)
    return recording.by_row(values)
