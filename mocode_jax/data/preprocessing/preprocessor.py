"""The one causal preprocessor, which serves training, encoding and streaming."""

from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import msgspec
import numpy as np
from jaxtyping import Bool, Float, Int

from mocode_jax.data.preprocessing.bodies import Bodies
from mocode_jax.data.preprocessing.body import Body
from mocode_jax.data.preprocessing.glitches import Limits
from mocode_jax.data.preprocessing.parts import Angle, Plain, Rotation, Rows
from mocode_jax.data.preprocessing.resampling import Resampler
from mocode_jax.data.recording import Recording
from mocode_jax.errors import MocodeError
from mocode_jax.io.points import at_placeholder
from mocode_jax.io.table import Table

BLOCK = 16_384
MAX_UPSAMPLING = 30
AnyPart = Plain | Angle | Rotation | Body | Bodies


class Frames(NamedTuple):
    values: Float[np.ndarray, "frames features"]
    valid: Bool[np.ndarray, " frames"]
    of_row: Int[np.ndarray, " rows"]
    """Each row's frame, counted from the start of the recording."""


class Preprocessing(msgspec.Struct, frozen=True, dict=True):
    """What was decided from the training recordings. It is stored with the model."""

    channels: tuple[str, ...]
    """The columns of a row."""
    parts: tuple[AnyPart, ...]
    rate: float
    """Of frames."""
    row_rate: float
    """Of rows that come with neither times nor a rate."""
    usual: tuple[float, ...] = ()
    """Each feature's value until it is first seen."""
    constants: dict[int, float] = {}
    """Columns that never changed. They are no features, and decoding restores them."""
    gap: float = 0.25
    """Seconds without any value after which frames count as missing."""
    limits: Limits = {}
    """Outside these, a column's value is a glitch."""
    placeholders: tuple[tuple[int, ...], ...] = msgspec.field(default=(), name="losable")
    """The columns of each point for which a placeholder means that it is lost."""

    @classmethod
    def plain(cls, channels: Sequence[str], rate: float, usual: Sequence[float]) -> "Preprocessing":
        return cls(tuple(channels), (Plain(tuple(range(len(channels)))),), rate, rate, tuple(usual))

    @property
    def features(self) -> tuple[str, ...]:
        return tuple(name for part in self.parts for name in part.names(self.channels))

    @property
    def resolution(self) -> list[float]:
        return [least for part in self.parts for least in part.resolutions(self.channels, self.rate)]

    @property
    def used(self) -> list[int]:
        return [column for part in self.parts for column in part.columns]

    @cached_property
    def _range(self) -> Float[np.ndarray, "2 1 columns"]:
        return np.array([self.limits.get(i, (-np.inf, np.inf)) for i in range(len(self.channels))]).T[:, None]

    @cached_property
    def _points(
        self,
    ) -> tuple[Int[np.ndarray, "points axes"], Int[np.ndarray, " columns"], Bool[np.ndarray, "1 columns"]]:
        """`placeholders`; and for each column, which of those points it belongs to, and whether to any."""
        owners = np.full(len(self.channels), -1)
        owners[np.array(self.placeholders)] = np.arange(len(self.placeholders))[:, None]
        return np.array(self.placeholders), owners.clip(0), owners[None] >= 0

    def glitches(self, rows: Rows) -> Bool[np.ndarray, "rows columns"]:
        return (rows < self._range[0]) | (rows > self._range[1])

    def glitched(self, table: Table) -> list[str]:
        """The channels that have any."""
        columns = table.columns(self.channels, self.used)
        extremes = np.stack([extreme.reduce(table.values)[columns] for extreme in (np.fmin, np.fmax)])
        return [self.channels[i] for i in np.flatnonzero(self.glitches(extremes).any(0))]

    def screened(self, rows: Rows) -> Rows:
        """With glitches and lost points as NaN, in float64."""
        xp = rows.__array_namespace__()
        rows = xp.where(xp.isfinite(rows) & ~self.glitches(rows), rows, np.nan).astype(float)
        if not self.placeholders:
            return rows
        columns, owners, owned = self._points
        return xp.where(at_placeholder(rows[:, columns])[:, owners] & owned, np.nan, rows)

    def finish(self, frames: Rows, widths: Sequence[int]) -> Rows:
        """`Part.finish` of each part, whose `forward` gave `widths` of the columns."""
        pieces = (frames[:, start:stop] for start, stop in pairwise([0, *accumulate(widths)]))
        features = [part.finish(x, self.rate) for part, x in zip(self.parts, pieces, strict=True)]
        return frames.__array_namespace__().concat(features, axis=1)

    def __call__(self, table: Table) -> Recording:
        """A whole table as a recording, without its labels."""
        preprocessor, columns = Preprocessor(self), table.columns(self.channels, self.used)
        times = table.clock(self.row_rate)
        if len(times) > 1 and np.median(np.diff(times)) * self.rate > MAX_UPSAMPLING:
            raise MocodeError(
                f"{table} has a row every {np.median(np.diff(times)):g} s, too few for a model of {self.rate:g} Hz. "
                "Check its rate, or the unit of its times."
            )
        blocks = [
            preprocessor.push(table.values[start : start + BLOCK, columns], times[start : start + BLOCK])
            for start in range(0, len(table), BLOCK)
        ]
        values, valid, of_row = (np.concatenate(part) for part in zip(*blocks, strict=True))
        return Recording(table.name, values, valid, self.features, self.rate, frame_of_row=of_row)

    def backward(self, features: Float[np.ndarray, "frames features"]) -> Float[np.ndarray, "frames channels"]:
        """Features in the columns and units that they came from. A column that was left out is NaN."""
        rows = np.full((len(features), len(self.channels)), np.nan, np.float32)
        rows[:, list(self.constants)] = list(self.constants.values())
        ends = np.cumsum([len(part.names(self.channels)) for part in self.parts])
        for part, own in zip(self.parts, np.split(features, ends[:-1], axis=1), strict=True):
            rows[:, part.columns] = part.backward(own)
        return rows


class Preprocessor:
    """One recording's progress. However its rows are cut into pieces, the frames are the same."""

    def __init__(self, settings: Preprocessing) -> None:
        self._settings, self._resampler = settings, Resampler(settings.rate, settings.gap)
        self._forward = [part.start() for part in settings.parts]
        self._previous: Rows | None = None
        self._held = np.array(settings.usual or [0.0] * len(settings.features))
        self._unseen = np.inf

    @property
    def time(self) -> float | None:
        """Of the latest row."""
        return self._resampler.time

    def push(self, rows: Rows, times: Float[np.ndarray, " rows"] | None = None, rate: float | None = None) -> Frames:
        """Without `times`, rows follow the last one at `rate`."""
        settings, last = self._settings, self.time
        if times is None:
            times = (last or 0) + (np.arange(len(rows)) + (last is not None)) / (rate or settings.row_rate)
        rows = settings.screened(rows)
        pieces = [forward(rows[:, part.columns]) for part, forward in zip(settings.parts, self._forward, strict=True)]
        frames, of_row = self._resampler.push(np.hstack(pieces), times)

        frames = np.vstack([np.full_like(frames[:1], np.nan) if self._previous is None else self._previous, frames])
        self._previous = frames[-1:]
        return Frames(*self._bridge(settings.finish(frames, [piece.shape[1] for piece in pieces])), of_row)

    def _bridge(self, features: Rows) -> tuple[Rows, Bool[np.ndarray, " frames"]]:
        """A missing value keeps the last one. A frame is valid until nothing has been seen for a while."""
        known, frame = np.isfinite(features), np.arange(1, len(features) + 1)
        unseen: np.ndarray = np.zeros(len(features))
        if not known.all():
            latest = np.maximum.accumulate(known * frame[:, None])
            features = np.take_along_axis(np.vstack([self._held, features]), latest, axis=0)
            unseen = frame - np.where(latest.any(1), latest.max(1), -self._unseen)
        if len(features):
            self._held, self._unseen = features[-1], unseen[-1]
        return features.astype(np.float32), unseen <= self._settings.gap * self._settings.rate
