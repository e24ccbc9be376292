"""Trained models, as `mocode_jax.load` returns them. They take recordings in their own units."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from mocode_jax.configs.schema import Config
from mocode_jax.data.clips import standard_clip
from mocode_jax.data.recording import Recording
from mocode_jax.data.summary import Summary
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.usage import code_usage
from mocode_jax.models.method import Variables

CHANNELS_PER_CALL = 1024


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    config: Config
    summary: Summary
    method: Any
    variables: Variables
    step: int

    @abstractmethod
    def embed(self, x: Any) -> np.ndarray:
        """The frozen features that probes read."""

    @abstractmethod
    def inputs(self, x: Any) -> np.ndarray:
        """`x` as the network sees it: the features of the raw baseline."""

    def usage(self, recordings: Sequence[Recording]) -> dict[str, float]:
        """Figures on how the model uses its representation."""
        return {}

    def _values(self, x: Recording | ArrayLike) -> np.ndarray:
        if not isinstance(x, Recording):
            return np.asarray(x)
        if (x.channels, x.rate) != (self.summary.channels, self.summary.rate):
            channels = ", ".join(self.summary.channels)
            raise MocodeError(f"{x.name} must have the channels {channels}, at {self.summary.rate:g} Hz.")
        return np.where(x.valid[:, None], x.values, np.nan)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {len(self.summary.channels)} channels, step {self.step}>"


class CodeModel(Model):
    """Gives every frame of one recording, `[time, channels]`, a code. A frame with a NaN counts as missing."""

    def encode(self, x: Recording | ArrayLike) -> Int[np.ndarray, " time"]:
        inputs = self.inputs(x)
        valid: Bool[np.ndarray, " time"] = np.isfinite(inputs).all(1)
        return self.method.encode(self.variables, inputs, valid)

    def embed(self, x: Recording | ArrayLike) -> Float[np.ndarray, "time width"]:
        """The vector of each frame's code."""
        return np.asarray(self.variables.params["codebook"])[self.encode(x)]

    def inputs(self, x: Recording | ArrayLike) -> Float[np.ndarray, "time channels"]:
        values, channels = self._values(x), len(self.summary.channels)
        if values.ndim != 2 or values.shape[1] != channels or not len(values):
            raise MocodeError(f"Expected [time, {channels}] with at least one frame, got {list(values.shape)}.")
        return self.summary.inputs(values)

    def usage(self, recordings: Sequence[Recording]) -> dict[str, float]:
        return code_usage([self.encode(r)[r.valid] for r in recordings], self.method.codebook.size)


class ClipModel(Model):
    """Gives every clip a vector. Clips are `[clips, time, ...]`, or a list in which lengths may differ."""

    def embed(self, x: Sequence[Recording | ArrayLike] | np.ndarray) -> Float[np.ndarray, "clips features"]:
        if not len(x):
            raise MocodeError("Expected at least one clip.")
        size, parts = max(1, CHANNELS_PER_CALL // len(self.summary.channels)), []
        for start in range(0, len(x), size):  # one shape for every call, and one part in memory at a time
            clips = self.inputs(x[start : start + size])
            features = self.method.embed(self.variables, np.resize(clips, (size, *clips.shape[1:])))
            parts.append(np.asarray(features)[: len(clips)])
        return np.concatenate(parts)

    def inputs(self, x: Sequence[Recording | ArrayLike] | np.ndarray) -> Float[np.ndarray, "clips frames channels"]:
        return np.stack([self._clip(self._values(clip)) for clip in x])

    def _clip(self, values: np.ndarray) -> Float[np.ndarray, "frames channels"]:
        layout = self.summary.layout
        assert layout
        shape = layout[:3]
        accepted = {(layout.size,), shape, *([shape[1:]] if layout.bodies == 1 else [])}
        if values.shape[1:] not in accepted or not len(values):
            wanted = ", ".join(str(n) for n in shape if n > 1)
            raise MocodeError(f"Expected each clip as [time, {wanted}], got {list(values.shape)}.")
        bodies = values.reshape(len(values), layout.bodies, -1)
        present, absent = np.isfinite(bodies).all((0, 2)), np.isnan(bodies).all((0, 2))
        if not (present[0] and (present | absent).all()):
            raise MocodeError(
                "A clip has gaps. Fill them; only a body after the first may be NaN, and then throughout."
            )
        return standard_clip(values.reshape(len(values), -1), layout, self.config.train.frames)
