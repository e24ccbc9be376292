"""Data that is no benchmark: its preprocessing follows from what it holds. A function that yields it is enough."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from numbers import Real
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import Meta

from mocode_jax.data.dataset import Preparation
from mocode_jax.data.holdout import choose_split
from mocode_jax.data.preprocessing.clip import fit_clips
from mocode_jax.data.preprocessing.fitting import fit_preprocessing
from mocode_jax.data.preprocessing.options import Options
from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import Split
from mocode_jax.datasets.base import Corpus, DataConfig, Request
from mocode_jax.errors import MocodeError
from mocode_jax.io.hints import CONFIDENCE, Hints
from mocode_jax.io.table import Table, seconds_from, unusable_names, word_key
from mocode_jax.settings.fields import Role, Share
from mocode_jax.settings.signatures import section_from


class CustomConfig(DataConfig, frozen=True):
    custom: ClassVar[bool] = True
    channels: Annotated[str, Role.PREPROCESSING] = ""
    positions: Annotated[Literal["auto", "relative", "absolute"], Role.PREPROCESSING] = "auto"
    up: Annotated[Literal["auto", "x", "y", "z"], Role.PREPROCESSING] = "auto"
    held_out: Annotated[float, Meta(gt=0, le=0.5)] = 0.25
    label_column: str = ""
    time_column: str = ""
    confidence: Share = CONFIDENCE

    def choose_split(self, tables: Sequence[Table]) -> Split:
        return choose_split(tables, self.held_out, divisible=not self.clips)

    def hints(self) -> Hints:
        channels = tuple(filter(None, self.channels.split(",")))
        return Hints(None, channels, self.label_column, self.confidence, self.time_column)


class CustomRecordingsConfig(CustomConfig, frozen=True):
    rate: Annotated[float, Meta(ge=0, le=1e6)] = 0.0
    resample: Annotated[float, Meta(ge=0, le=1e4), Role.PREPROCESSING] = 0.0
    gap: Annotated[float, Meta(ge=0, le=60), Role.PREPROCESSING] = 0.25
    force: Annotated[bool, Role.RESUME | Role.PROBE] = False

    def fit(self, train: Sequence[Table], frames: int) -> Preparation:
        options = Options(False, self.channels, self.positions, self.up, self.rate, self.resample, self.gap)
        return Preparation(fit_preprocessing(train, options))

    def hints(self) -> Hints:
        return super().hints()._replace(rate=self.rate or None)

    @property
    def checked(self) -> bool:
        return not self.force


class CustomClipsConfig(CustomConfig, frozen=True):
    clips: ClassVar[bool] = True

    def fit(self, train: Sequence[Table], frames: int) -> Preparation:
        return Preparation(clips=fit_clips(train, Options(True, self.channels, self.positions, self.up), frames))


@cache
def data_config(dataset: Any, clips: bool) -> type[DataConfig]:
    """What is registered is a `DataConfig`, or a function whose parameters are its keys."""
    if isinstance(dataset, type) and issubclass(dataset, DataConfig):
        return dataset
    if not callable(dataset):
        raise MocodeError(f"{dataset!r} is no dataset. Give a function that yields an mc.Table for each recording.")
    return section_from(dataset, CustomClipsConfig if clips else CustomRecordingsConfig, ("rate",), read=_read)


def _read(config: Any, request: Request) -> Corpus:
    found, origin = config.call(), f"data.name={config.name}"
    found = list(found) if isinstance(found, Iterable) else [found]
    if not found or not all(isinstance(x, Table | Recording) for x in found):
        kind = type(next(x for x in found if not isinstance(x, Table | Recording))).__name__ if found else "nothing"
        raise MocodeError(f"{origin} gave {kind}. It must yield an mc.Table for each recording.")
    tables = [_plain(x.table() if isinstance(x, Recording) else x, request.hints) for x in found]
    if wrong := unusable_names(tables):
        raise MocodeError(f"{origin}: {wrong[0]!r} names two recordings, or is no file name. Give each its own.")
    return Corpus(spelled_alike([labelled_whole(table) for table in tables] if config.clips else tables))


def _plain(table: Table, hints: Hints) -> Table:
    """With text for labels and attributes, as a file would give them."""
    from mocode_jax.io.arrays import array_table  # pandas is slow to import

    text: Callable[..., Any] = np.frompyfunc(_text, 1, 1)
    found = array_table(table.name, table.values, table.channels, hints)  # a channel may be the time, or the labels
    return replace(
        table,
        values=found.values,
        channels=found.channels,
        times=found.times if table.times is None else seconds_from(table.times),
        rate=table.rate or hints.rate,
        labels=found.labels if table.labels is None else text(table.labels),
        attributes={**found.attributes, **{key: _text(x) for key, x in table.attributes.items() if _text(x)}},
    )


def _text(value: Any) -> str:
    """What is missing, and a negative number, stand for no label."""
    if isinstance(value, Real) and not isinstance(value, bool):
        return f"{value:.15g}" if float(value) >= 0 else ""
    text = (value.decode() if isinstance(value, bytes) else str(value)).strip()
    return "" if value is None or text == "<NA>" else text


def labelled_whole(table: Table) -> Table:
    """A clip's column of labels stands for its most common one."""
    common = Counter(name for name in (() if table.labels is None else table.labels) if name).most_common(1)
    return replace(table, labels=None, attributes={**table.attributes, **({"label": common[0][0]} if common else {})})


def spelled_alike(tables: Sequence[Table]) -> list[Table]:
    """Labels, and subjects, that differ only in letter case are one. The first spelling in sorted order stands."""
    words = set[str]().union(*(table.classes for table in tables), *(table.attributes.values() for table in tables))
    first = {word_key(word): word for word in sorted(words, reverse=True)}
    if len(first) == len(words):
        return list(tables)
    spell = np.frompyfunc({"": "", **{word: first[word_key(word)] for word in words}}.__getitem__, 1, 1)
    return [
        replace(
            t,
            labels=None if t.labels is None else spell(t.labels),
            attributes={k: spell(v) for k, v in t.attributes.items()},
        )
        for t in tables
    ]
