"""Models of clips."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from mocode_jax.batch import Batch
from mocode_jax.data.clips import clip_batch
from mocode_jax.data.recording import Recording
from mocode_jax.errors import MocodeError
from mocode_jax.inference.classifier import Classifier, WholeClassifier
from mocode_jax.inference.model import ENGINEERED, RAW, Features, Model
from mocode_jax.io.table import Table
from mocode_jax.models.base import ClipMethod

CHANNELS_PER_CALL = 1024
Clips = Sequence[Recording | Table | ArrayLike] | np.ndarray


class ClipModel(Model):
    """Gives every clip a vector. Clips are `[clips, time, ...]`, or a list in which lengths may differ."""

    method: ClipMethod

    def embed(self, x: Clips) -> Float[np.ndarray, "clips features"]:
        size, parts = max(1, CHANNELS_PER_CALL // len(self.stats.channels)), []
        for start in range(0, max(1, len(x)), size):  # one shape for every call, and one part in memory at a time
            clips = self.inputs(x[start : start + size])
            features = self.method.embed(self.variables, np.resize(clips, (size, *clips.shape[1:])))
            parts.append(np.asarray(features)[: len(clips)])
        return np.concatenate(parts)

    def probabilities(self, x: Clips, classifier: Classifier, **facts: Any) -> Float[np.ndarray, "clips classes"]:
        assert isinstance(classifier, WholeClassifier)
        return classifier(self.embed(x, **facts))

    def inputs(self, x: Clips) -> Float[np.ndarray, "clips frames channels"]:
        """The clips at the model's length, each in its own frame of reference."""
        if not len(x):
            raise MocodeError("Expected at least one clip.")
        return np.stack([self._clip(clip) for clip in x])

    def batch(self, x: Clips) -> Batch:
        return clip_batch(self.inputs(x), range(len(x)))

    def features(self) -> Features:
        return Features(self.embed)

    def baselines(self) -> dict[str, Features]:
        found = {RAW: Features(self.inputs)}
        if engineered := self.method.baseline(self.variables):
            found[ENGINEERED] = Features(lambda clips: np.array(engineered(self.inputs(clips))))
        return found

    def _clip(self, x: Any) -> Float[np.ndarray, "frames channels"]:
        if isinstance(x, Recording) and x.layout:  # a dataset has prepared it
            return x.values
        own, table = self.stats.preparation.clips, self._table(x.table() if isinstance(x, Recording) else x)
        assert own
        shape: Sequence[int] = getattr(x, "shape", ())
        if len(shape) > 2 and (shape[-1] != own.layout.axes or table.values.shape[1] != len(own.channels)):
            wanted = ", ".join(str(n) for n in own.layout[:3] if n > 1)
            raise MocodeError(f"Expected each clip as [time, {wanted}], got {list(shape)}.")
        return own(table, self.config.train.frames)
