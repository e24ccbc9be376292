"""Models of long recordings."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from mocode_jax.batch import Batch
from mocode_jax.data.checks.faults import prepare_checked
from mocode_jax.data.recording import Recording
from mocode_jax.errors import MocodeError
from mocode_jax.inference.model import ENGINEERED, RAW, Features, Model
from mocode_jax.models.base import FrameMethod

log = logging.getLogger(__name__)


class FrameModel(Model):
    """Gives every row of a recording a vector.

    A recording is a path, a table from `read`, a data frame, or an array of `[time, channels]`. Of an
    array one may say its `rate`, its `times` in seconds, and the names of its `channels`. One with a fault, such as
    other units or a stuck sensor, is refused without `force`.
    """

    method: FrameMethod

    @property
    def channels(self) -> tuple[str, ...]:
        """The columns that an array without names must have."""
        return self.stats.preprocessing.channels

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
            x = x.table()
        table = self._table(x, rate=rate, times=times, channels=channels)
        recording, fault = prepare_checked(table, self.stats.preprocessing, self.stats.reference)
        if not recording.valid.any():
            raise MocodeError(f"{table} has no value in any of the model's channels.")
        if fault and not force:
            raise MocodeError(f"{table}: {fault}. Mend it, or go on with --force (in Python, force=True).")
        if fault:
            log.warning("%s: %s", table, fault)
        return recording

    def _is_prepared(self, x: Recording) -> bool:
        """One that is as its file had it is ready only if it passes the checks."""
        stats, preprocessing = self.stats, self.stats.preprocessing
        if (x.channels, x.rate) != (stats.channels, stats.rate) or not np.isfinite(x.values).all():
            return False
        if x.frame_of_row is not None or x.channels != preprocessing.channels:
            return True
        return not (preprocessing.glitches(x.values[x.valid]).any() or (stats.reference and stats.reference.fault(x)))

    def represent(self, recording: Recording) -> np.ndarray:
        """What the network makes of each prepared frame."""
        return self.method.encode(self.variables, self.stats.inputs(recording.values), recording.valid)

    def vectors(self, representation: np.ndarray) -> Float[np.ndarray, "time width"]:
        return representation

    def embed(self, x: Any, **facts: Any) -> Float[np.ndarray, "time width"]:
        """NaN in a row that is missing."""
        recording = self.prepare(x, **facts)
        return per_row(recording, self.vectors(self.represent(recording)))

    def inputs(self, x: Any, **facts: Any) -> Float[np.ndarray, "time channels"]:
        """The normalised frame of each row."""
        recording = self.prepare(x, **facts)
        return per_row(recording, self.stats.inputs(recording.values))

    def batch(self, x: Any, **facts: Any) -> Batch:
        """One recording, as `[1, frames, channels]` at the model's own rate."""
        recording, zero = self.prepare(x, **facts), np.zeros(1, np.int32)
        return Batch(self.stats.inputs(recording.values)[None], recording.valid[None], zero, zero)

    def features(self) -> Features:
        return Features(self.represent, self.vectors)

    def baselines(self) -> dict[str, Features]:
        found = {RAW: Features(lambda recording: recording.values, self.stats.inputs)}
        if engineered := self.method.engineered:
            found[ENGINEERED] = Features(lambda r: engineered(self.stats.inputs(r.values), r.valid))
        return found


def per_row(recording: Recording, values: np.ndarray, missing: float = np.nan) -> np.ndarray:
    """Values of frames as values of the source's rows."""
    if not recording.valid.all():
        values = np.where(recording.valid.reshape(-1, *[1] * (values.ndim - 1)), values, missing)
    return recording.by_row(values)
