"""Telling a table's channels from its times, counters and labels, by their names."""

import re

import numpy as np
import pandas as pd

from mocode_jax.errors import MocodeError
from mocode_jax.io.clock import UNITS, read_times
from mocode_jax.io.hints import Hints
from mocode_jax.io.table import Table, channel_key, listed, matches

_UNIT = "|".join(spelling for size, spellings in UNITS.items() if size <= 1 for spelling in spellings)
TIME = re.compile(
    rf"(t|ts|{_UNIT}|.*time(stamp)?s?(fine|utc)?|.*timestamp.*|.*epoch|.*elapsed|date|zeit|temps|tiempo)(in)?({_UNIT})?"
)
COUNTER = re.compile(
    r"|unnamed\d*|i|n|no|nr|idx|index|level0|counter|(tick|row|frame|subframe|sample|packet|seq|sequence)s?(id|idx|index|no|nr|num|number|count|counter)?"
)
LABEL = re.compile(
    r"(true|gt)?(label|activity|act|action|class|annotation|behaviou?r|gesture|target|groundtruth)s?(id|name|label|type|code)?"
)
SUBJECT = re.compile(r"(subject|subj|participant|user|person|patient|animal)s?(id|no|number|name)?")
OTHER = re.compile(
    r"id|(trial|session|recording|file|repetition|take|experiment|track|sensor)(id|no|number|name)?"
    r"|.*(label|annotation|groundtruth).*"
)
_ROLES = (TIME, COUNTER, LABEL, SUBJECT, OTHER)


def role_key(name: str) -> str:
    return re.sub(r"[\W_]+", "", re.sub(r"(?<=.)[(\[].*", "", name)).casefold()


def named_role(name: str, hints: Hints) -> re.Pattern[str] | None:
    """What the name says that a column is, if not a channel."""
    if hints.label_column and channel_key(name) == channel_key(hints.label_column):
        return LABEL
    if _is_named_clock(name, hints):
        return TIME
    role = next((role for role in _ROLES if role.fullmatch(role_key(name))), None)
    return None if role and any(pattern != "*" and matches(pattern, name) for pattern in hints.channels) else role


def table_from_frame(frame: pd.DataFrame, name: str, hints: Hints, *, named: bool = True) -> Table:
    """A column of text is no channel, whatever its name. If not `named`, the names are only placeholders."""
    names = [str(column) for column in frame.columns]
    columns = [frame.iloc[:, i] for i in range(len(names))]
    roles = [_role(column, own, hints) for column, own in zip(columns, names, strict=True)]
    if not (chosen := [i for i, role in enumerate(roles) if role is None]):
        raise MocodeError(f"none of its columns ({listed(names)}) is a channel of numbers.")
    values = np.empty((len(frame), len(chosen)), np.float32, order="F")
    for place, i in enumerate(chosen):
        values[:, place] = columns[i].to_numpy(np.float32, na_value=np.nan)

    def having(*wanted: re.Pattern[str]) -> list[int]:
        return [i for i, role in enumerate(roles) if role in wanted and columns[i].notna().any()]

    for i in having(OTHER, SUBJECT):
        kinds = pd.factorize(columns[i].iloc[:2000])[0]
        if len(kinds) > 20 and kinds.min() == 0 < kinds.max() < 20 and np.mean(np.diff(kinds) != 0) > 0.4:
            raise MocodeError(
                f"its rows alternate between {listed(columns[i].unique()[:20].tolist(), 3)} in the column {names[i]}. "
                "Give each animal a file of its own, and each sensor columns of its own."
            )
    clocks = [i for i in having(TIME) if _is_named_clock(names[i], hints)] or having(TIME)
    clock, times, notes = _best_clock({i: (columns[i], names[i]) for i in clocks}, hints.rate)
    marked = sorted(having(LABEL), key=lambda i: columns[i].dtype.kind in "iufb")
    marked = [i for i in marked if not hints.label_column or channel_key(names[i]) == channel_key(hints.label_column)]
    attributes = {}
    for i in having(SUBJECT)[:1]:
        if len(subjects := set(as_text(columns[i].dropna()))) > 1:
            raise MocodeError(f"it holds several subjects ({listed(sorted(subjects))}). Give each a file of their own.")
        attributes["subject"] = subjects.pop()
    if others := [column for i, column in enumerate(names) if i not in (*chosen, clock) and column]:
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


def _is_named_clock(name: str, hints: Hints) -> bool:
    return bool(hints.time_column) and channel_key(name) == channel_key(hints.time_column)


def _role(column: pd.Series, name: str, hints: Hints) -> re.Pattern[str] | None:
    """The values must bear the name out: a quaternion has an `i`, and `T` may be a temperature."""
    role = named_role(name, hints)
    if column.dtype.kind not in "iufb":
        dated = column.dtype.kind in "mM" or (role is COUNTER and re.search(r"\d:\d\d:\d\d", str(column.iloc[0])))
        return TIME if dated else role or OTHER
    values = column.dropna().iloc[:100_000].to_numpy(float) if role else np.zeros(0)
    if len(values) < 10 or not role_key(name) or channel_key(name) == channel_key(hints.label_column):
        return role
    steps, whole = np.diff(values), bool((values == values.round()).all())
    if role is TIME:
        return role if np.mean(steps >= 0) > 0.8 or (len(role_key(name)) > 2 and np.mean(steps < 0) > 0.9) else None
    stepwise = np.mean(steps != 0) <= 0.1
    return role if stepwise or (whole and (role is not COUNTER or np.mean(steps >= 0) > 0.7)) else None


def _best_clock(
    clocks: dict[int, tuple[pd.Series, str]], rate: float | None
) -> tuple[int | None, np.ndarray | None, list[str]]:
    """The finest one that can be read: a date may stand beside the time."""
    problem = None
    for i in sorted(clocks, key=lambda i: -clocks[i][0].iloc[:10_000].nunique()):
        try:
            times, notes = read_times(*clocks[i], rate)
            if times is not None:
                return i, times, notes
        except MocodeError as error:
            problem = problem or error
    if problem:
        raise problem
    return None, None, []
