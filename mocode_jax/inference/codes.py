"""A trained model with codes: recordings to codes, and codes to groups or back to motion."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, overload

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike

from mocode_jax.data.preprocessing.bodies import Bodies
from mocode_jax.data.preprocessing.resampling import Resampler
from mocode_jax.data.recording import Recording
from mocode_jax.errors import MocodeError
from mocode_jax.inference.frames import FrameModel, per_row
from mocode_jax.inference.groups import stored_grouping
from mocode_jax.inference.model import Features
from mocode_jax.inference.stream import MISSING, Stream
from mocode_jax.io.table import Table, seconds_from
from mocode_jax.models.base import CodeMethod
from mocode_jax.models.chunks import padded
from mocode_jax.ops import segment_means
from mocode_jax.segmentation.grouping import Grouping
from mocode_jax.segmentation.keyframes import find_keyframes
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

    def stream(self, rate: float | None = None, channels: Sequence[str] | None = None) -> Stream:
        """A recording that is still arriving."""
        return Stream(self, rate, channels)

    def segment(self, x: Any, groups: int, seconds: float | None = None, **facts: Any) -> Int[np.ndarray, " time"]:
        """Each row's activity, from 0 to `groups - 1`. `seconds` is the time scale; by default `probe.seconds`."""
        return self.encode(x, details=True, **facts).groups(self.grouping(groups, seconds))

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
        decoded = self.method.decode(self.variables, codes[of_frame].astype(np.int32))
        motion = self._rows((self.stats.targets or self.stats.inputs).undo(decoded), places)
        motion[codes == MISSING] = np.nan
        return motion

    def preprocessed(self, x: Any, force: bool = False, **facts: Any) -> Float[np.ndarray, "time channels"]:
        """What `decode(encode(x))` is an estimate of: `x` resampled and back, with points relative to their body."""
        table = self._table(x, **facts)
        recording = self.prepare(table, force=force)
        return self._rows(np.where(recording.valid[:, None], recording.values, np.nan), self._places(table))

    @property
    def codebook(self) -> Float[np.ndarray, "codes width"]:
        return np.asarray(self.method.code_vectors(self.variables))

    def vectors(self, representation: Int[np.ndarray, " time"]) -> Float[np.ndarray, "time width"]:
        return self.codebook[representation]

    @property
    def by_subject(self) -> bool:
        """Whether groups discount the differences between subjects. A body's own frame and size already do."""
        bodies = any(isinstance(part, Bodies) for part in self.stats.preprocessing.parts)
        return self.method.groups_by_subject and not bodies

    def grouping(self, groups: int, seconds: float | None = None) -> Grouping:
        """Fitted to the codes of the training recordings at first need, and kept in the work directory."""
        seconds = self.config.probe.seconds if seconds is None else seconds
        if groups not in range(2, MAX_GROUPS + 1) or not 0 < seconds <= 3600:
            raise MocodeError(f"There must be 2 to {MAX_GROUPS} groups, and a time scale between 0 and 3,600 seconds.")
        return stored_grouping(self, groups, math.ceil(seconds * self.stats.rate))

    @property
    def coder(self) -> "CodeModel":
        return self

    def features(self) -> Features:
        return Features(cache(self.represent), self.vectors)  # codes are small

    def _places(self, table: Table) -> Float[np.ndarray, " rows"]:
        preprocessing = self.stats.preprocessing
        return Resampler(preprocessing.rate, preprocessing.gap).place(table.clock(preprocessing.row_rate))

    def _rows(
        self, frames: Float[np.ndarray, "frames features"], places: Float[np.ndarray, " rows"]
    ) -> Float[np.ndarray, "rows channels"]:
        if len(places) > 1:  # a frame that is the mean of several rows stands for their middle
            places = np.minimum(places + max(0, 1 - np.median(np.diff(places))) / 2, len(frames) - 1)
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
        return per_row(self.recording, self._frame_codes, MISSING)

    @cached_property
    def keyframes(self) -> Bool[np.ndarray, " time"]:
        """True at the first row of each keyframe."""
        recording = self.recording
        if not (rollout := self.model.method.rollout):
            raise MocodeError("Keyframes need the model's `rollout`, which it does not define.")
        lags = rollout(self.model.variables, self._frame_codes, recording.valid).lags
        rows = np.zeros(len(self.codes), bool)
        rows[recording.by_frame(np.arange(len(rows)))[find_keyframes(lags, recording.valid)]] = True
        return rows

    @cached_property
    def latents(self) -> Float[np.ndarray, "time width"]:
        """The encoder's output, before it is quantised."""
        return per_row(self.recording, self._frame_latents)

    @cached_property
    def segment_means(self) -> Float[np.ndarray, "time width"]:
        """The mean latent of each row's run of one code."""
        length = 2 ** len(self.recording).bit_length()  # few lengths, so few compilations
        arrays = (padded(x, length) for x in (self._frame_latents, self._frame_codes, self.recording.valid))
        return per_row(self.recording, np.asarray(segment_means(*arrays))[: len(self.recording)])

    def groups(self, grouping: Grouping) -> Int[np.ndarray, " time"]:
        return self.recording.by_row(grouping([(self._frame_codes, self.recording.valid)], self.model.vectors)[0])

    @cached_property
    def _frame_codes(self) -> Int[np.ndarray, " frames"]:
        return self.model.represent(self.recording)

    @cached_property
    def _frame_latents(self) -> Float[np.ndarray, "frames width"]:
        model, recording = self.model, self.recording
        return model.method.latents(model.variables, model.stats.inputs(recording.values), recording.valid)
