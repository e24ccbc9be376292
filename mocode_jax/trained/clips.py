"""Models of clips."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from mocode_jax.data.clips import standard_clip
from mocode_jax.data.recording import Recording
from mocode_jax.data.table import Table
from mocode_jax.errors import MocodeError
from mocode_jax.trained.model import Model

CHANNELS_PER_CALL = 1024


class ClipModel(Model):
    """Gives every clip a vector. Clips are `[clips, time, ...]`, or a list in which lengths may differ."""

    def embed(self, x: Sequence[Recording | Table | ArrayLike] | np.ndarray) -> Float[np.ndarray, "clips features"]:
        if not len(x):
            raise MocodeError("Expected at least one clip.")
        size, parts = max(1, CHANNELS_PER_CALL // len(self.summary.channels)), []
        for start in range(0, len(x), size):  # one shape for every call, and one part in memory at a time
            clips = self.inputs(x[start : start + size])
            features = self.method.embed(self.variables, np.resize(clips, (size, *clips.shape[1:])))
            parts.append(np.asarray(features)[: len(clips)])
        return np.concatenate(parts)

    def inputs(
        self, x: Sequence[Recording | Table | ArrayLike] | np.ndarray
    ) -> Float[np.ndarray, "clips frames channels"]:
        return np.stack([self._clip(clip) for clip in x])

    @property
    def engineered(self) -> Callable[[Sequence[Recording]], Float[np.ndarray, "clips features"]] | None:
        return (lambda clips: np.array(self.method.engineered(self.inputs(clips)))) if self.method.canonical else None

    def _clip(self, x: Any) -> Float[np.ndarray, "frames channels"]:
        layout, own = self.summary.layout, self.summary.preparation.clips
        assert layout
        if own and not isinstance(x, Recording):
            return own(self._table(x), self.config.train.frames)
        values = x.values if isinstance(x, Recording | Table) else np.asarray(x)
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
