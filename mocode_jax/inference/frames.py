"""Models of long recordings."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from numpy.typing import ArrayLike

from mocode_jax.batch import Batch
from mocode_jax.data.checks.faults import prepare_checked
from mocode_jax.data.patches import at_token_rate, held, to_patches
from mocode_jax.data.recording import Recording
from mocode_jax.errors import MocodeError
from mocode_jax.inference.classifier import Classifier
from mocode_jax.inference.model import ENGINEERED, RAW, Features, Model
from mocode_jax.models.base import FrameMethod
from mocode_jax.segmentation.keyframes import find_keyframes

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

    def network_inputs(
        self, recording: Recording
    ) -> tuple[Float[np.ndarray, "tokens patch"], Bool[np.ndarray, " tokens"]]:
        """The normalised patch of each token, and whether it is valid. For most models a token is a frame."""
        stride = self.method.stride
        return to_patches(self.stats.inputs(recording.values), stride), recording.valid[::stride]

    def represent(self, recording: Recording) -> np.ndarray:
        """What the network makes of each token of a prepared recording."""
        return self.method.encode(self.variables, *self.network_inputs(recording))

    def vectors(self, representation: np.ndarray) -> Float[np.ndarray, "tokens width"]:
        return representation

    def per_frame(self, recording: Recording, tokens: np.ndarray) -> np.ndarray:
        return held(tokens, self.method.stride, len(recording))

    def per_row(self, recording: Recording, tokens: np.ndarray, missing: float = np.nan) -> np.ndarray:
        return per_row(recording, self.per_frame(recording, tokens), missing)

    def attention(
        self, recording: Recording, representation: np.ndarray
    ) -> tuple[Bool[np.ndarray, " frames"], Float[np.ndarray, " frames"]]:
        """Which frames are keyframes, and how much of the decoder's attention each receives."""
        if not (rollout := self.method.rollout):
            raise MocodeError("Keyframes need the model's `rollout`, which it does not define.")
        stride, keyframes = self.method.stride, np.zeros(len(recording), bool)
        lags, received = rollout(self.variables, representation, recording.valid[::stride])
        keyframes[::stride] = find_keyframes(lags, recording.valid[::stride])
        return keyframes, self.per_frame(recording, received)

    def embed(self, x: Any, **facts: Any) -> Float[np.ndarray, "time width"]:
        """NaN in a row that is missing."""
        recording = self.prepare(x, **facts)
        return self.per_row(recording, self.vectors(self.represent(recording)))

    def probabilities(self, x: Any, classifier: Classifier, **facts: Any) -> Float[np.ndarray, "time classes"]:
        recording = self.prepare(x, **facts)
        valid = at_token_rate(recording, self.method.stride).valid
        return self.per_row(recording, classifier(self.vectors(self.represent(recording)), valid))

    def inputs(self, x: Any, **facts: Any) -> Float[np.ndarray, "time channels"]:
        """The normalised frame of each row."""
        recording = self.prepare(x, **facts)
        return per_row(recording, self.stats.inputs(recording.values))

    def batch(self, x: Any, **facts: Any) -> Batch:
        """One recording, as `[1, tokens, patch]` at the model's own rate."""
        (inputs, valid), zero = self.network_inputs(self.prepare(x, **facts)), np.zeros(1, np.int32)
        return Batch(inputs[None], valid[None], zero, zero)

    def features(self) -> Features:
        return Features(self.represent, self.vectors, self.method.stride)

    def baselines(self) -> dict[str, Features]:
        stride, channels = self.method.stride, len(self.stats.channels)

        def means(recording: Recording) -> Float[np.ndarray, "tokens channels"]:
            patches = to_patches(recording.values, stride)
            return patches if stride == 1 else patches.reshape(-1, stride, channels).mean(1)

        found = {RAW: Features(means, self.stats.inputs, stride)}
        if engineered := self.method.baseline(self.variables):
            found[ENGINEERED] = Features(lambda recording: engineered(*self.network_inputs(recording)), stride=stride)
        return found


def per_row(recording: Recording, values: np.ndarray, missing: float = np.nan) -> np.ndarray:
    """Values of frames as values of the source's rows."""
    if not recording.valid.all():
        values = np.where(recording.valid.reshape(-1, *[1] * (values.ndim - 1)), values, missing)
    return recording.by_row(values)
