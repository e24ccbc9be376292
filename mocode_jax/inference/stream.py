"""Encoding a recording as it arrives."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from mocode_jax.data.preprocessing.preprocessor import Preprocessor
from mocode_jax.errors import MocodeError
from mocode_jax.io.table import Table, seconds_from

if TYPE_CHECKING:
    from mocode_jax.inference.codes import CodeModel

MISSING = -1
PIECES = (256, 16, 1)
"""Tokens go to the network in pieces of these sizes. All are compiled at the start, so no push waits for that."""


def first_level(codes: Int[np.ndarray, "time *levels"]) -> Int[np.ndarray, " time"]:
    return codes if codes.ndim == 1 else codes[:, 0]


class Stream:
    """Keeps each layer's recent keys and values. The codes are those of `model.encode` on all rows so far."""

    def __init__(self, model: "CodeModel", rate: float | None, channels: Sequence[str] | None) -> None:
        preprocessing, method = model.stats.preprocessing, model.method
        self._model, self._rate = model, rate
        self._columns = self._matched(preprocessing.channels if channels is None else channels)
        self._width = len(preprocessing.channels if channels is None else channels)
        self._preprocessor, self._cache = Preprocessor(preprocessing), jax.device_put(method.init_cache())
        self._frames, self._tokens, self._last, self._last_valid = 0, 0, MISSING, False
        self._waiting = np.zeros((0, len(model.stats.channels)), np.float32)
        """The frames of a patch that is not yet whole."""
        for size in PIECES:
            empty = np.zeros((size, method.stride * len(model.stats.channels)), np.float32)
            method.encode_chunk(model.variables, self._cache, empty, np.zeros(size, bool))

    def push(self, rows: Any, times: ArrayLike | None = None) -> Int[np.ndarray, " rows"]:
        """A code for each of `[rows, channels]`, or for one row of `[channels]`. `times` are in seconds."""
        columns, width = self._columns, self._width
        if hasattr(rows, "keys"):  # a data frame, one of its rows, or a dictionary
            names, used = list(rows.keys()), self._model.stats.preprocessing.used
            found = self._matched(names)
            rows = np.column_stack([rows[names[found[i if i in used else used[0]]]] for i in range(len(found))])
            columns, width = np.arange(len(found)), len(found)
        values, shape = np.asarray(rows, np.float32), np.shape(rows)
        if not values.size:
            return np.zeros(0, np.int32)
        if not shape or (values.size != width and values[0].size != width):
            raise MocodeError(f"Expected [rows, {width}] or [{width}], got {list(shape)}.")
        values = values.reshape(-1, width)
        clock = None if times is None else seconds_from(times, self._preprocessor.time)
        if clock is not None and len(clock) != len(values):
            raise MocodeError(f"Expected a time in seconds for each of the {len(values)} rows.")

        frames, valid, of_row = self._preprocessor.push(values[:, columns], clock, self._rate)
        codes = np.concatenate([[self._last], *self._encode(frames, valid)], dtype=np.int32)
        valid = np.concatenate([[self._last_valid], valid])
        found = np.where(
            valid[of_row - self._frames + 1], codes[of_row // self._model.method.stride - self._tokens + 1], MISSING
        )
        self._frames, self._tokens = self._frames + len(frames), self._tokens + len(codes) - 1
        self._last, self._last_valid = codes[-1], valid[-1]
        return found

    def _encode(
        self, frames: Float[np.ndarray, "frames channels"], valid: Bool[np.ndarray, " frames"]
    ) -> list[np.ndarray]:
        """The codes of the tokens that these frames complete."""
        model, stride, inputs = self._model, self._model.method.stride, self._model.stats.inputs(frames)
        inputs = np.concatenate([self._waiting if self._frames else inputs[:1].repeat(stride - 1, axis=0), inputs])
        valid, done, pieces = valid[-self._frames % stride :: stride], 0, []
        self._waiting = inputs[len(valid) * stride :]
        patches = inputs[: len(valid) * stride].reshape(len(valid), stride * inputs.shape[1])
        for size in PIECES:
            while done + size <= len(valid):
                piece, done = slice(done, done + size), done + size
                own, self._cache = model.method.encode_chunk(model.variables, self._cache, patches[piece], valid[piece])
                pieces.append(own)
        return [first_level(np.asarray(piece)) for piece in pieces]

    def _matched(self, names: Sequence[Any]) -> Int[np.ndarray, " channels"]:
        preprocessing, named = self._model.stats.preprocessing, isinstance(next(iter(names)), str)
        like = Table("the stream", np.zeros((1, len(names))), tuple(names) if named else None, rate=self._rate)
        return np.array(like.columns(preprocessing.channels, preprocessing.used))
