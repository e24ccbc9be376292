"""Telling a table's channels from its times, counters and labels, by their names."""

import re

import numpy as np
import pandas as pd

from mocode_jax.data.files.clock import UNITS, read_times
from mocode_jax.data.table import Table, channel_key, listed
from mocode_jax.errors import MocodeError

_UNIT = "|".join(spelling for size, spellings in UNITS.items() if size <= 1 for spelling in spellings)
_CLOCK = "unix|epoch|utc|date|sample|elapsed|rel|relative|system|sensor|device|local|seconds"
TIME = re.compile(
    rf"(t|ts|{_UNIT}|({_CLOCK})?(time|timestamp|stamp|epoch|elapsed)s?(fine|utc|elapsed)?|date|zeit|temps|tiempo)"
    rf"(in)?({_UNIT})?"
)
COUNTER = re.compile(
    r"|unnamed\d*|i|n|no|nr|id|idx|index|level0|(row|frame|subframe|sample|packet|seq|sequence)s?(id|idx|index|no|nr|num|number|count|counter)?|counter"
)
LABEL = re.compile(
    r"(true|gt)?(label|activity|act|action|class|annotation|behaviou?r|gesture|target|groundtruth)s?(id|name|label|type|code)?"
)
SUBJECT = re.compile(r"(subject|subj|participant|user|person|patient|animal)s?(id|no|number|name)?")
BOOKKEEPING = re.compile(r"(trial|session|recording|file|repetition|take|experiment)(id|no|number|name)?")
_ROLES = (TIME, COUNTER, LABEL, SUBJECT, BOOKKEEPING)


def role_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"[(\[].*", "", name)).casefold()


def is_channel(name: str, label_column: str = "") -> bool:
    named = bool(label_column) and channel_key(name) == channel_key(label_column)
    return not named and not any(role.fullmatch(role_key(name)) for role in _ROLES)


def table_from_frame(frame: pd.DataFrame, name: str, label_column: str = "", *, named: bool = True) -> Table:
    """A column of text is no channel, whatever its name. If not `named`, the names are only placeholders."""
    names = [str(column) for column in frame.columns]
    columns = [frame.iloc[:, i] for i in range(len(names))]
    numbers = [column.dtype.kind in "iufb" for column in columns]
    chosen = [i for i, column in enumerate(names) if numbers[i] and is_channel(column, label_column)]
    if not chosen:
        raise MocodeError(f"none of its columns ({listed(names)}) is a channel of numbers.")
    values = np.empty((len(frame), len(chosen)), np.float32, order="F")
    for place, i in enumerate(chosen):
        values[:, place] = columns[i].to_numpy(np.float32, na_value=np.nan)

    def having(role: re.Pattern[str]) -> list[int]:
        return [i for i, column in enumerate(names) if role.fullmatch(role_key(column)) and columns[i].notna().any()]

    times, notes, attributes = None, list[str](), {}
    if clocks := having(TIME):
        clock = max(clocks, key=lambda i: columns[i].iloc[:10_000].nunique())  # a date may stand beside the time
        times, notes = read_times(columns[clock], names[clock])
    marked = [i for i, column in enumerate(names) if channel_key(column) == channel_key(label_column)]
    marked = marked if label_column else sorted(having(LABEL), key=lambda i: numbers[i])
    for i in having(SUBJECT)[:1]:
        if len(subjects := set(as_text(columns[i].dropna()))) > 1:
            raise MocodeError(f"it holds several subjects ({listed(sorted(subjects))}). Give each a file of their own.")
        attributes["subject"] = subjects.pop()
    if others := [column for i, column in enumerate(names) if i not in (*chosen, *clocks) and column]:
        notes.append(
            f"not used as channels: {listed(others)}" + (f" (labels are {names[marked[0]]})" if marked else "")
        )
    channels = tuple(names[i] for i in chosen) if named else None
    labels = as_text(columns[marked[0]]) if marked else None
    return Table(name, values, channels, times, None, labels, attributes, notes=tuple(notes))


def as_text(column: pd.Series) -> np.ndarray:
    """Labels as text, with 1.0 as "1" and a missing one as ""."""
    codes, values = pd.factorize(column)
    words = [f"{value:.15g}" if isinstance(value, float) else str(value).strip() for value in values.tolist()]
    return np.array([*words, ""], object)[codes]
