"""Encoding a recording as it arrives."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, get_args

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from numpy.typing import ArrayLike

from mocode_jax.data.preprocessing.preprocessor import Preprocessor
from mocode_jax.errors import MocodeError
from mocode_jax.inference.delayed import online_classifier
from mocode_jax.io.table import Table, listed, seconds_from
from mocode_jax.models.base import Variables
from mocode_jax.segmentation.online import OnlineHmm, OnlineState, decode_codes

if TYPE_CHECKING:
    from mocode_jax.inference.codes import CodeModel

Output = Literal["codes", "latents", "labels", "probabilities"]
MISSING = -1
PIECES = (256, 16, 1)
"""Tokens go to the network in pieces of these sizes. All are compiled at the start, so no push waits for that."""


def first_level(codes: Int[np.ndarray, "time *levels"]) -> Int[np.ndarray, " time"]:
    return codes if codes.ndim == 1 else codes[:, 0]


class Stream:
    """Keeps each layer's recent keys and values. The codes are those of `model.encode` on all rows so far."""

    def __init__(
        self, model: "CodeModel", rate: float | None, channels: Sequence[str] | None, output: Output, delay: float
    ) -> None:
        if output not in get_args(Output):
            raise MocodeError(f"output={output!r} is not possible. Choose from {listed(get_args(Output))}.")
        if delay and output in ("codes", "latents"):
            raise MocodeError(f"The {output} never wait for later rows. A delay is for labels and probabilities.")
        preprocessing, method = model.stats.preprocessing, model.method
        self._model, self._rate, self._output, self._ended = model, rate, output, False
        self._columns = self._matched(preprocessing.channels if channels is None else channels)
        self._width = len(preprocessing.channels if channels is None else channels)
        self._network: Callable[..., Any] = method.latents_chunk if output == "latents" else method.encode_chunk
        self._preprocessor, self._cache, self._delay = (
            Preprocessor(preprocessing),
            jax.device_put(method.init_cache()),
            0,
        )
        if output in ("labels", "probabilities"):
            classes, hmm = online_classifier(model, delay)
            self._network = partial(_classify, method.encode_chunk, hmm, jax.device_put(model.codebooks))
            self._cache, self._delay, self._labels = (
                (self._cache, hmm.init()),
                hmm.delay,
                np.array([*classes, ""], object),
            )
        self._frames, self._tokens, self._last_valid = 0, 0, False
        self._waiting = np.zeros((0, len(model.stats.channels)), np.float32)
        """The frames of a patch that is not yet whole."""
        self._pending, self._pending_valid = np.zeros(0, int), np.zeros(0, bool)
        """The token of each row that has no answer yet, and whether the row is valid."""
        for size in PIECES:
            valid = np.zeros(size, bool)
            empty = np.zeros((size, method.stride * len(model.stats.channels)), np.float32)
            found = self._network(model.variables, self._cache, empty, valid)[0]
        self._last = first_level(np.asarray(found)) if output == "codes" else np.asarray(found)
        """The answer that the latest token brought."""

    @property
    def delay(self) -> float:
        """The longest that a row waits, in seconds: what was asked for, rounded down to whole tokens."""
        return self._delay / self._model.token_rate

    def push(self, rows: Any, times: ArrayLike | None = None) -> np.ndarray:
        """Takes `[rows, channels]`, or one row of `[channels]`. `times` are in seconds.

        Gives an answer for each row. With a delay, it gives those of the oldest rows that have waited long enough.
        """
        if self._ended:
            raise MocodeError("This stream was flushed. Start another with `model.stream`.")
        if not len(values := self._values(rows)):
            return self._answers([])
        clock = None if times is None else seconds_from(times, self._preprocessor.time)
        if clock is not None and len(clock) != len(values):
            raise MocodeError(f"Expected a time in seconds for each of the {len(values)} rows.")
        frames, valid, of_row = self._preprocessor.push(values, clock, self._rate)
        found, valid = self._encode(frames, valid), np.concatenate([[self._last_valid], valid])
        self._pending = np.concatenate([self._pending, of_row // self._model.method.stride])
        self._pending_valid = np.concatenate([self._pending_valid, valid[of_row - self._frames + 1]])
        self._frames, self._last_valid = self._frames + len(frames), valid[-1]
        return self._answers(found)

    def flush(self) -> np.ndarray:
        """Ends the recording, and gives the answers of the rows that still wait."""
        self._ended = True
        empty, never, found = (
            np.zeros((1, self._model.method.stride * self._waiting.shape[1]), np.float32),
            np.zeros(1, bool),
            [],
        )
        for _ in range(self._delay):
            own, self._cache = self._network(self._model.variables, self._cache, empty, never, never)
            found.append(np.asarray(own))
        return self._answers(found)

    def _values(self, rows: Any) -> Float[np.ndarray, "rows channels"]:
        columns, width = self._columns, self._width
        if hasattr(rows, "keys"):  # a data frame, one of its rows, or a dictionary
            names, used = list(rows.keys()), self._model.stats.preprocessing.used
            found = self._matched(names)
            rows = np.column_stack([rows[names[found[i if i in used else used[0]]]] for i in range(len(found))])
            columns, width = np.arange(len(found)), len(found)
        values = np.asarray(rows, np.float32)
        if values.size and (not values.shape or (values.size != width and values[0].size != width)):
            raise MocodeError(f"Expected [rows, {width}] or [{width}], got {list(values.shape)}.")
        return values.reshape(-1, width)[:, columns]

    def _encode(
        self, frames: Float[np.ndarray, "frames channels"], valid: Bool[np.ndarray, " frames"]
    ) -> list[np.ndarray]:
        """The answers that the tokens bring which these frames complete."""
        model, stride, inputs = self._model, self._model.method.stride, self._model.stats.inputs(frames)
        inputs = np.concatenate([self._waiting if self._frames else inputs[:1].repeat(stride - 1, axis=0), inputs])
        valid, pieces = valid[-self._frames % stride :: stride], []
        self._waiting = inputs[len(valid) * stride :]
        patches = inputs[: len(valid) * stride].reshape(len(valid), stride * inputs.shape[1])
        for piece in _pieces(len(valid)):
            found, self._cache = self._network(model.variables, self._cache, patches[piece], valid[piece])
            pieces.append(found)
        return [first_level(np.asarray(x)) if self._output == "codes" else np.asarray(x) for x in pieces]

    def _answers(self, new: list[np.ndarray]) -> np.ndarray:
        known, first = np.concatenate([self._last, *new]), self._tokens - self._delay - 1
        self._last, self._tokens = known[-1:], self._tokens + len(known) - 1
        due = self._pending.searchsorted(self._tokens - self._delay)
        found, valid = known[self._pending[:due] - first], self._pending_valid[:due]
        self._pending, self._pending_valid = self._pending[due:], self._pending_valid[due:]
        if self._output == "labels":
            return self._labels[np.where(valid, found.argmax(1), -1)]
        found[~valid] = MISSING if self._output == "codes" else np.nan
        return found

    def _matched(self, names: Sequence[Any]) -> Int[np.ndarray, " channels"]:
        preprocessing, named = self._model.stats.preprocessing, isinstance(next(iter(names)), str)
        like = Table("the stream", np.zeros((1, len(names))), tuple(names) if named else None, rate=self._rate)
        return np.array(like.columns(preprocessing.channels, preprocessing.used))


def _classify(
    encode_chunk: Callable[..., Any],
    hmm: OnlineHmm,
    codebooks: Float[Array, "levels codes width"],
    variables: Variables,
    state: tuple[Any, OnlineState],
    patches: Float[np.ndarray, "tokens patch"],
    valid: Bool[np.ndarray, " tokens"],
    exists: Bool[np.ndarray, " tokens"] | None = None,
) -> tuple[Float[Array, "tokens classes"], tuple[Any, OnlineState]]:
    """Two programs, so that the encoder is compiled once for all delays."""
    codes, cache = encode_chunk(variables, state[0], patches, valid)
    decoder, found = decode_codes(
        hmm, codebooks, state[1], codes, valid, np.ones(len(valid), bool) if exists is None else exists
    )
    return found, (cache, decoder)


def _pieces(tokens: int) -> Iterator[slice]:
    done = 0
    for size in PIECES:
        while done + size <= tokens:
            yield slice(done, done := done + size)
