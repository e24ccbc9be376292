"""A recording as its file or its owner gives it, before any preprocessing."""

import difflib
import logging
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from mocode_jax.errors import MocodeError

log = logging.getLogger(__name__)

_waiting: ContextVar[list[tuple[str, str]] | None] = ContextVar("notes", default=None)

UNLABELLED = -1
"""Where labels are numbers."""
OUT_OF_ORDER = 0.25
"""Seconds by which a late packet may step back."""


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of named channels. NaN marks a missing value."""

    name: str
    values: Float[np.ndarray, "rows channels"]
    channels: tuple[str, ...] | None = None
    """None where the source names none. Columns are then matched by position."""
    times: Float[np.ndarray, " rows"] | None = None
    """In seconds. They may be uneven or repeated."""
    rate: float | None = None
    """Rows per second, where there are no times."""
    labels: np.ndarray | None = None
    """Text for each row; empty where it has no label."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Facts about the whole recording: `subject`, `label`."""
    keypoints: bool = False
    """Whether the format says that channels ending in x, y and z are points of one body."""
    up: int | None = None
    """The axis that is vertical by the format's custom."""
    axes: int = 0
    """2 or 3 where unnamed columns came as `[rows, points, axes]`."""
    file: Path | None = None
    notes: tuple[str, ...] = ()
    """What the reader did that the user should know."""
    metadata: Mapping[str, str] = field(default_factory=dict)
    """Its other columns of `data.table`, such as its cohort. Training never reads them."""

    def __post_init__(self) -> None:
        names = getattr(self.values, "columns", None) if self.channels is None else self.channels  # of a data frame
        arrays = {
            name: np.asarray(x) for name in ("values", "times", "labels") if (x := getattr(self, name)) is not None
        }
        vars(self).update(arrays, name=str(self.name), attributes=self.attributes or {})
        vars(self).update(channels=None if names is None else tuple(map(str, names)))
        if self.values.ndim != 2 or not self.values.size:
            raise MocodeError(
                f"{self}: expected [time, channels] with at least one frame, got {list(self.values.shape)}."
            )
        if len(self.names) != self.values.shape[1]:
            raise MocodeError(f"{self}: there are {len(self.names)} names for {self.values.shape[1]} channels.")
        keys = [channel_key(name) for name in self.names]
        if len(set(keys)) < len(keys):
            twice = next(name for name, key in zip(self.names, keys, strict=True) if keys.count(key) > 1)
            raise MocodeError(f"{self}: two channels are called {twice}. Rename one.")
        for name, array in (("times", self.times), ("labels", self.labels)):
            if array is not None and array.shape != (len(self),):
                raise MocodeError(f"{self}: {name} has shape {list(array.shape)}, and there are {len(self)} rows.")
        if self.rate is not None and not 0 < self.rate < np.inf:
            raise MocodeError(f"{self}: the rate must be a positive number of rows per second, not {self.rate}.")

    def __len__(self) -> int:
        return len(self.values)

    def __str__(self) -> str:
        if self.file:
            return str(self.file) if self.name == self.file.stem else f"{self.file} ({self.name})"
        return self.name

    @property
    def names(self) -> tuple[str, ...]:
        columns, axes = range(self.values.shape[1]), self.axes
        return self.channels or tuple(
            f"point_{i // axes}_{'xyz'[i % axes]}" if axes else f"channel_{i}" for i in columns
        )

    @property
    def facts(self) -> dict[str, str]:
        """Its attributes and its metadata, as text."""
        return {**{key: str(value) for key, value in self.attributes.items()}, **self.metadata}

    @cached_property
    def classes(self) -> frozenset[str]:
        """The labels that occur, of rows or of the whole."""
        return frozenset([*(() if self.labels is None else self.labels), self.attributes.get("label", "")]) - {""}

    def columns(self, channels: Sequence[str], needed: Sequence[int]) -> list[int]:
        """The column of each of `channels`. One that is not `needed` may be absent, and then gets column 0."""
        unnamed = channels[0] in ("channel_0", "point_0_x") and channels[0] not in self.names
        if self.channels is None or unnamed:
            if self.values.shape[1] != len(channels):
                raise MocodeError(f"{self}: Expected [time, {len(channels)}], got {list(self.values.shape)}.")
            return list(range(len(channels)))
        found = {channel_key(name): i for i, name in enumerate(self.channels)}
        if absent := [channels[i] for i in needed if channel_key(channels[i]) not in found]:
            spare = sorted(set(found) - {channel_key(name) for name in channels})
            near = difflib.get_close_matches(channel_key(absent[0]), spare, n=1)
            hint = (
                f"If {self.channels[found[near[0]]]} is {absent[0]}, rename it"
                if near
                else f"It has {listed(self.channels)}"
            )
            raise MocodeError(f"{self} has no channel {listed(absent)}. {hint}.")
        return [found.get(channel_key(name), 0) for name in channels]

    def used_columns(self, channels: Sequence[str], used: Sequence[int]) -> list[int]:
        """The columns of only the `used` ones among `channels`."""
        columns = self.columns(channels, used)
        return [columns[i] for i in used]

    def clock(self, rate: float = 0.0) -> Float[np.ndarray, " rows"]:
        """Each row's time in seconds. `rate` serves if the table has neither times nor a rate."""
        if self.times is None and not (self.rate or rate):
            raise MocodeError(
                f"{self} has no times and states no rate. Add data.rate=N, with N its rows per second; "
                "or data.time_column, with the name or number of its column of times."
            )
        return np.arange(len(self)) / (self.rate or rate) if self.times is None else self.times

    def rows(self, chosen: slice, name: str) -> "Table":
        times, labels = (None if x is None else x[chosen] for x in (self.times, self.labels))
        return replace(self, name=name, values=self.values[chosen], times=times, labels=labels)


@lru_cache(16_384)
def channel_key(name: str) -> str:
    """Names match whatever their letter case, and whatever stands between their words."""
    return re.sub(r"[\s_.\-]+", "", word_key(name))


def matches(pattern: str, name: str) -> bool:
    """`*` stands for anything."""
    return bool(re.fullmatch(".*".join(map(re.escape, channel_key(pattern).split("*"))), channel_key(name)))


def seconds_from(times: ArrayLike, latest: float | None = None) -> Float[np.ndarray, " rows"]:
    """Times that a caller gave, as numbers or as NumPy's dates. `latest` is that of the row before."""
    given = np.asarray(times).ravel()
    seconds = (
        (given - np.zeros((), given.dtype)) / np.timedelta64(1, "s")
        if given.dtype.kind in "mM"
        else given.astype(float)
    )
    if (
        not np.isfinite(seconds).all()
        or first_step_back(np.r_[-np.inf if latest is None else latest, seconds]) is not None
    ):
        raise MocodeError("Expected times in seconds that do not go back. Start anew for another recording.")
    return seconds


def first_step_back(times: Float[np.ndarray, " rows"]) -> int | None:
    back = np.flatnonzero(np.maximum.accumulate(times) > times + OUT_OF_ORDER)
    return int(back[0]) if len(back) else None


def unusable_names(tables: Sequence[Table]) -> list[str]:
    """Those that two tables share, or that no file could have."""
    counts = Counter(table.name.casefold() for table in tables)
    return [t.name for t in tables if counts[t.name.casefold()] > 1 or "/" in t.name or t.name[:1] in "."]


def word_key(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold()


def listed(names: Sequence[object], most: int = 6) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest


def tell(notes: Iterable[tuple[str, str]]) -> None:
    """Log each (recording, note), with recordings that share a note on one line."""
    if (waiting := _waiting.get()) is not None:
        waiting.extend(notes)
        return
    by_note = defaultdict(list)
    for name, note in notes:
        by_note[note].append(name)
    for note, names in by_note.items():
        log.warning("%s: %s", listed(names, 3), note)


@contextmanager
def told_together() -> Iterator[None]:
    """Holds back `tell` until the end, for a loop over many files."""
    token = _waiting.set(notes := list[tuple[str, str]]())
    try:
        yield
    finally:
        _waiting.reset(token)
        tell(notes)
