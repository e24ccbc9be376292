"""A trained model, as `mocode_jax.load` returns it."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from mocode_jax.configs.schema import Config
from mocode_jax.data.recording import Recording
from mocode_jax.data.summary import Summary
from mocode_jax.errors import MocodeError
from mocode_jax.models.method import Variables
from mocode_jax.models.motion_code import MotionCode


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Takes recordings in their own units, and applies the normalisation that it was trained with."""

    config: Config
    summary: Summary
    method: MotionCode
    variables: Variables
    step: int

    def encode(self, x: Recording | ArrayLike) -> Int[np.ndarray, " time"]:
        """One code for each frame of `[time, channels]`. A frame with a NaN is treated as missing."""
        return self.method.encode(self.variables, *self._prepare(x))

    def embed(self, x: Recording | ArrayLike) -> Float[np.ndarray, "time width"]:
        """The features that probes read: the vector of each frame's code."""
        return np.asarray(self.method.embed(self.variables, *self._prepare(x)))

    def _prepare(
        self, x: Recording | ArrayLike
    ) -> tuple[Float[np.ndarray, "time channels"], Bool[np.ndarray, " time"]]:
        channels = self.summary.channels
        values = x.values if isinstance(x, Recording) else np.asarray(x)
        if values.ndim != 2 or values.shape[1] != len(channels) or not len(values):
            raise MocodeError(f"Expected [time, {len(channels)}] with at least one frame, got {list(values.shape)}.")
        if isinstance(x, Recording) and (x.channels, x.rate) != (channels, self.summary.rate):
            raise MocodeError(f"{x.name} must have the channels {', '.join(channels)} at {self.summary.rate:g} Hz.")
        valid = np.isfinite(values).all(1)
        return self.summary.inputs(values), valid & x.valid if isinstance(x, Recording) else valid

    def __repr__(self) -> str:
        return f"<{type(self.method).__name__} on {len(self.summary.channels)} channels, step {self.step}>"
