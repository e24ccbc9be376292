"""A trained model with codes: recordings to codes, and codes to groups or back to motion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from typing import Any, Literal, overload

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from mocode_jax.data.patches import at_token_rate, from_patches, to_patches
from mocode_jax.data.preprocessing.bodies import Bodies
from mocode_jax.data.preprocessing.resampling import Resampler
from mocode_jax.data.recording import Recording
from mocode_jax.errors import MocodeError
from mocode_jax.inference.frames import FrameModel
from mocode_jax.inference.groups import stored_grouping
from mocode_jax.inference.model import Features
from mocode_jax.inference.named_groups import Count, Groups, named_groups
from mocode_jax.inference.stream import MISSING, Output, Stream, first_level
from mocode_jax.io.table import Table, seconds_from
from mocode_jax.models.base import CodeMethod
from mocode_jax.models.chunks import padded
from mocode_jax.ops import segment_means
from mocode_jax.segmentation.selection import AnyGrouping
from mocode_jax.settings.sections import MAX_GROUPS


class CodeModel(FrameModel):
    """Gives every row of a recording a code. A row in a gap too long to bridge gets −1."""

    method: CodeMethod

    @overload
    def encode(self, x: Any, *, details: Literal[False] = False, **facts: Any) -> Int[np.ndarray, " time"]: ...
    @overload
    def encode(self, x: Any, *, details: Literal[True], **facts: Any) -> "Encoding": ...
    def encode(self, x: Any, *, details: bool = False, **facts: Any) -> "np.ndarray | Encoding":
        """The codes; or with `details`, an object that also gives keyframes, latents and segment means."""
        encoding = Encoding(self, self.prepare(x, **facts))
        return encoding if details else encoding.codes

    def stream(
        self,
        rate: float | None = None,
        channels: Sequence[str] | None = None,
        *,
        output: Output = "codes",
        delay: float = 0.0,
    ) -> Stream:
        """A recording that is still arriving.

        Args:
            rate: Rows a second, if they come without times. By default the training data's.
            channels: The names of an array's columns. By default `self.channels`.
            output: "codes", "latents"; or after `probe`, "labels" or "probabilities".
            delay: For the last two: the seconds for which a row may wait for its answer, which later rows improve.
        """
        return Stream(self, rate, channels, output, delay)

    def segment(self, x: Any, groups: Count, seconds: float | None = None, **facts: Any) -> Int[np.ndarray, " time"]:
        """Each row's group, among those of `self.groups(groups, seconds)`."""
        return self.encode(x, details=True, **facts).groups(self.groups(groups, seconds))

    def groups(self, groups: Count, seconds: float | None = None) -> Groups:
        """So many groups, or with "auto" as many as are stable; named and merged as the run's `names.csv` says.

        `seconds` is their time scale. By default it is `probe.seconds`, and with "auto" it follows from the data.
        """
        return named_groups(self, groups, seconds)

    def decode(
        self, codes: ArrayLike, rate: float | None = None, times: ArrayLike | None = None
    ) -> Float[np.ndarray, "time channels"]:
        """A row of motion for each code, in the data's units. Points come relative to their body, and −1 as NaN."""
        codes = np.asarray(codes)
        if codes.ndim != 1 or not codes.size or not np.isin(codes, range(MISSING, len(self.codebook))).all():
            raise MocodeError(f"Expected [time] with at least one code, each from 0 to {len(self.codebook) - 1}.")
        places = self._places(
            Table("the codes", codes[:, None], None, None if times is None else seconds_from(times), rate)
        )
        rows = np.flatnonzero(codes != MISSING)
        if not len(rows):
            raise MocodeError("Every code is −1, so there is nothing to decode.")
        of_frame = rows[np.minimum(np.searchsorted(places[rows], np.arange(int(places[-1]) + 1)), len(rows) - 1)]
        motion = self._rows(self._frames_of(codes[of_frame[:: self.method.stride], None], len(of_frame)), places)
        motion[codes == MISSING] = np.nan
        return motion

    @property
    def token_rate(self) -> float:
        """Tokens a second."""
        return self.stats.rate / self.method.stride

    def tokenize(self, x: Any, **facts: Any) -> Int[np.ndarray, "tokens levels"]:
        """The codes of all levels, at `token_rate`. The first level is `encode`'s. A token in a gap is all −1."""
        recording, stride = self.prepare(x, **facts), self.method.stride
        rest = ((0, (1 - len(recording)) % stride), (0, 0))  # the last frame fills the last patch
        frames, valid = np.pad(recording.values, rest, "edge"), np.pad(recording.valid[:, None], rest, "edge")
        inputs, valid = to_patches(self.stats.inputs(frames), stride), to_patches(valid, stride)
        return np.where(
            valid.any(1, keepdims=True), self.method.tokenize(self.variables, inputs, valid[:, -1]), MISSING
        )

    def detokenize(
        self, tokens: ArrayLike, rate: float | None = None, times: ArrayLike | None = None
    ) -> Float[np.ndarray, "time channels"]:
        """The motion that `tokenize`'s result stands for, or its first few levels. Units are as in `decode`.

        There is a row for each of `times`; or else rows at `rate`, by default the training data's, up to the end of
        the last token. That may be a few more than the recording had.
        """
        tokens, levels, stride = np.asarray(tokens), self.method.token_levels, self.method.stride
        known = np.isin(tokens, range(MISSING, len(self.codebook))).all()
        if tokens.ndim != 2 or not len(tokens) or not 0 < tokens.shape[1] <= levels or not known:
            raise MocodeError(
                f"Expected [tokens, 1 to {levels} levels], with codes from 0 to {len(self.codebook) - 1}."
            )
        count = (len(tokens) - 1) * stride + 1
        if times is None:
            rate = self.stats.preprocessing.row_rate if rate is None else rate
            Table("the tokens", tokens, None, None, rate)  # checks the rate
            places = np.arange(math.ceil(count * rate / self.stats.rate - 1e-6)) * (self.stats.rate / rate)
        elif (places := self._places(Table("the tokens", np.zeros((np.size(times), 1)), None, seconds_from(times))))[
            -1
        ] >= count + stride:
            raise MocodeError(
                f"These times run past the {len(tokens):,} tokens, which last {count / self.stats.rate:g} s."
            )
        missing = (tokens == MISSING).all(1)
        motion = self._rows(self._frames_of(np.where(missing[:, None], 0, tokens), int(places[-1]) + 1), places)
        motion[missing[np.minimum((places.astype(int) + stride - 1) // stride, len(tokens) - 1)]] = np.nan
        return motion

    def _frames_of(self, tokens: Int[np.ndarray, "tokens levels"], count: int) -> Float[np.ndarray, "frames features"]:
        """At least `count` frames: the last one is held."""
        codes = tokens.astype(np.int32) if self.method.token_levels > 1 else tokens[:, 0].astype(np.int32)
        frames = from_patches(self.method.decode(self.variables, codes), self.method.stride)
        frames = np.pad(frames, ((0, max(0, count - len(frames))), (0, 0)), "edge")
        return (self.stats.targets or self.stats.inputs).undo(frames)

    def preprocessed(self, x: Any, force: bool = False, **facts: Any) -> Float[np.ndarray, "time channels"]:
        """What `decode(encode(x))` is an estimate of: `x` resampled and back, with points relative to their body."""
        table = self._table(x, **facts)
        recording = self.prepare(table, force=force)
        return self._rows(np.where(recording.valid[:, None], recording.values, np.nan), self._places(table))

    @property
    def codebook(self) -> Float[np.ndarray, "codes width"]:
        """Of the first level, which is `encode`'s."""
        return self.codebooks[0]

    @property
    def codebooks(self) -> Float[np.ndarray, "levels codes width"]:
        vectors = np.asarray(self.method.code_vectors(self.variables))
        return vectors.reshape(-1, *vectors.shape[-2:])

    def vectors(self, representation: Int[np.ndarray, "tokens *levels"]) -> Float[np.ndarray, "tokens width"]:
        levels = zip(self.codebooks, representation.reshape(len(representation), -1).T, strict=True)
        return reduce(np.add, (codebook[codes] for codebook, codes in levels))

    def masked(self, recording: Recording, representation: np.ndarray) -> Int[np.ndarray, "tokens *levels"]:
        """With −1 in missing tokens."""
        return np.where(at_token_rate(recording, self.method.stride).valid, representation.T, MISSING).T

    def frame_codes(self, recording: Recording, representation: np.ndarray) -> Int[np.ndarray, " frames"]:
        return self.per_frame(recording, first_level(representation))

    @property
    def by_subject(self) -> bool:
        """Whether groups discount the differences between subjects. A body's own frame and size already do."""
        bodies = any(isinstance(part, Bodies) for part in self.stats.preprocessing.parts)
        return self.method.groups_by_subject and not bodies

    def grouping(self, groups: int, seconds: float | None = None) -> AnyGrouping:
        """Fitted to the codes of the training recordings at first need, and kept in the work directory."""
        seconds = self.config.probe.seconds if seconds is None else seconds
        if groups not in range(2, MAX_GROUPS + 1):
            raise MocodeError(f"There must be 2 to {MAX_GROUPS} groups, or auto.")
        return stored_grouping(self, groups, self.reach(seconds))

    def reach(self, seconds: float) -> int:
        """A time scale, in tokens."""
        if not 0 < seconds <= 3600:
            raise MocodeError("Groups need a time scale between 0 and 3,600 seconds.")
        return math.ceil(seconds * self.token_rate)

    @property
    def coder(self) -> "CodeModel":
        return self

    def features(self) -> Features:
        return Features(cache(self.represent), self.vectors, self.method.stride)  # codes are small

    def _places(self, table: Table) -> Float[np.ndarray, " rows"]:
        preprocessing = self.stats.preprocessing
        return Resampler(preprocessing.rate, preprocessing.gap).place(table.clock(preprocessing.row_rate))

    def _rows(
        self, frames: Float[np.ndarray, "frames features"], places: Float[np.ndarray, " rows"]
    ) -> Float[np.ndarray, "rows channels"]:
        if len(places) > 1:  # a frame that is the mean of several rows stands for their middle
            places = places + max(0, 1 - np.median(np.diff(places))) / 2
        places = np.minimum(places, len(frames) - 1)
        before, after = frames[np.floor(places).astype(int)], frames[np.ceil(places).astype(int)]
        rows = before + (places % 1).astype(np.float32)[:, None] * (after - before)
        return (self.stats.preparation.targets or self.stats.preprocessing).backward(rows)


@dataclass(frozen=True, eq=False, repr=False)
class Encoding:
    """One recording's results, with an entry for each of its rows. Each is computed when it is first read."""

    model: CodeModel
    recording: Recording

    @cached_property
    def codes(self) -> Int[np.ndarray, " time"]:
        return self.model.per_row(self.recording, first_level(self._representation), MISSING)

    @cached_property
    def keyframes(self) -> Bool[np.ndarray, " time"]:
        """True at the first row of each keyframe."""
        rows = np.zeros(len(self.codes), bool)
        keyframes = self.model.attention(self.recording, self._representation)[0]
        rows[self.recording.by_frame(np.arange(len(rows)))[keyframes]] = True
        return rows

    @cached_property
    def latents(self) -> Float[np.ndarray, "time width"]:
        """The encoder's output, before it is quantised."""
        return self.model.per_row(self.recording, self._latents)

    @cached_property
    def segment_means(self) -> Float[np.ndarray, "time width"]:
        """The mean latent of each row's run of one code."""
        length = 2 ** len(self._valid).bit_length()  # few lengths, so few compilations
        arrays = (padded(x, length) for x in (self._latents, first_level(self._representation), self._valid))
        return self.model.per_row(self.recording, np.asarray(segment_means(*arrays))[: len(self._valid)])

    def groups(self, grouping: AnyGrouping | Groups) -> Int[np.ndarray, " time"]:
        (path,) = grouping([(self._representation, self._valid)], self.model.vectors)
        return self.model.per_row(self.recording, path, MISSING)

    @cached_property
    def _representation(self) -> Int[np.ndarray, "tokens *levels"]:
        return self.model.represent(self.recording)

    @cached_property
    def _valid(self) -> Bool[np.ndarray, " tokens"]:
        return at_token_rate(self.recording, self.model.method.stride).valid

    @cached_property
    def _latents(self) -> Float[np.ndarray, "tokens width"]:
        return self.model.method.latents(self.model.variables, *self.model.network_inputs(self.recording))
