"""Encoding a recording as it arrives."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jaxtyping import Int
from numpy.typing import ArrayLike

from mocode_jax.data.preprocessing.preprocessor import Preprocessor
from mocode_jax.errors import MocodeError
from mocode_jax.io.table import Table, seconds_from

if TYPE_CHECKING:
    from mocode_jax.inference.codes import CodeModel

MISSING = -1
PIECES = (256, 16, 1)
"""Frames go to the network in pieces of these sizes. All are compiled at the start, so no push waits for that."""


class Stream:
    """Keeps each layer's recent keys and values. The codes are those of `model.encode` on all rows so far."""

    def __init__(self, model: "CodeModel", rate: float | None, channels: Sequence[str] | None) -> None:
        preprocessing, method = model.stats.preprocessing, model.method
        self._model, self._rate = model, rate
        self._columns = self._matched(preprocessing.channels if channels is None else channels)
        self._width = len(preprocessing.channels if channels is None else channels)
        self._preprocessor, self._cache = Preprocessor(preprocessing), jax.device_put(method.init_cache())
        self._frames, self._last = 0, MISSING
        for size in PIECES:
            empty = np.zeros((size, len(model.stats.channels)), np.float32)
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
        model, inputs, done, pieces = self._model, self._model.stats.inputs(frames), 0, []
        for size in PIECES:
            while done + size <= len(inputs):
                piece, done = slice(done, done + size), done + size
                own, self._cache = model.method.encode_chunk(model.variables, self._cache, inputs[piece], valid[piece])
                pieces.append(own)
        codes = np.concatenate([[self._last], *pieces], dtype=np.int32)
        codes[1:][~valid] = MISSING
        first, self._frames, self._last = self._frames, self._frames + done, codes[-1]
        return codes[of_row - first + 1]

    def _matched(self, names: Sequence[Any]) -> Int[np.ndarray, " channels"]:
        preprocessing, named = self._model.stats.preprocessing, isinstance(next(iter(names)), str)
        like = Table("the stream", np.zeros((1, len(names))), tuple(names) if named else None, rate=self._rate)
        return np.array(like.columns(preprocessing.channels, preprocessing.used))
