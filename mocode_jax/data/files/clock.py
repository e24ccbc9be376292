"""A column of times, in whatever unit or spelling, as seconds."""

import re
import warnings

import numpy as np
import pandas as pd
from jaxtyping import Float

from mocode_jax.errors import MocodeError

UNITS = {
    1.0: ("s", "sec", "secs", "second", "seconds"),
    1e-3: ("ms", "msec", "millis", "milliseconds"),
    1e-6: ("us", "µs", "μs", "usec", "micros", "microseconds"),
    1e-9: ("ns", "nsec", "nanos", "nanoseconds"),
    60.0: ("min", "minutes"),
}
OUT_OF_ORDER = 0.25
"""Seconds by which a late packet may step back."""


def read_times(column: pd.Series, name: str) -> tuple[Float[np.ndarray, " rows"] | None, list[str]]:
    """Seconds, or None if the column only counts rows; and notes for the user."""
    notes, unit = [], 1.0
    times = column.to_numpy(float, copy=True) if column.dtype.kind in "iuf" else _spelled(column, name)
    known = np.isfinite(times)
    if known.sum() < 2:
        return None, []
    if not known.all():
        times = np.interp(np.arange(len(times)), np.flatnonzero(known), times[known])
        notes.append("rows without a time were given one between their neighbours'")
    steps = np.diff(times)
    if not (steps > 0).any():
        raise MocodeError(f"the times in {name} never advance. Sort the rows by time, or remove that column.")
    coarse = np.mean(steps == 0) > 0.45
    step = np.mean(steps[steps >= 0]) if coarse else np.median(steps[steps > 0])

    if column.dtype.kind in "iuf":
        words = re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
        if stated := [size for size, spellings in UNITS.items() if set(words) & set(spellings)]:
            unit = stated[0]
        elif (steps == 1).all() and times[0] < 1e11:
            return None, []
        elif step > 0.5:  # the one unit in which the rate is between 2 and 2,000 Hz
            unit = next((size for size in (1e-3, 1e-6) if step * size <= 0.5), 1e-9)
            notes.append(f"{name} names no unit, and was read in {UNITS[unit][-1]}")
    times, steps, step = times * unit, steps * unit, step * unit

    if (back := np.flatnonzero(np.maximum.accumulate(times) - times > OUT_OF_ORDER)).size:
        raise MocodeError(
            f"the time goes back at line {column.index[back[0]]}. "
            "Sort the rows by time, or give each recording a file of its own."
        )
    if coarse:
        notes.append("many rows share each time, so they were spread evenly")
        return _spread(np.maximum.accumulate(times), step), notes
    if (steps <= 0).any():
        notes.append("a row that repeats a time is passed over, and gets the code of the row before")
    if np.abs(steps[steps > 0] / step - 1).max() > 0.25:
        notes.append("the times are uneven, so the rows are resampled")
    return times, notes


def _spelled(column: pd.Series, name: str) -> Float[np.ndarray, " rows"]:
    """Dates or times of day, from the first row."""
    if column.dtype.kind in "mM":
        return (column - column.dropna().iloc[0]).dt.total_seconds().to_numpy(float, copy=True)
    text = column.astype("string").str.strip().str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    if text.dropna().str.fullmatch(r"(\d+:)?\d+:\d\d(\.\d*)?").all():
        times = pd.to_timedelta(text.where(text.str.count(":") == 2, "0:" + text)).dt.total_seconds().to_numpy(float)
        midnights = np.cumsum(np.diff(times, prepend=times[0]) < -43_200)
        return times + 86_400 * midnights - np.nanmin(times[:100])
    readings = []
    for options in ({"format": "ISO8601"}, {"format": "mixed"}, {"format": "mixed", "dayfirst": True}):
        with warnings.catch_warnings(action="ignore"):
            dates = pd.to_datetime(text, errors="coerce", utc=True, **options)
        if (wrong := text[dates.isna() & text.notna()]).empty:
            readings.append(_spelled(dates, name))
            if np.nanmax(np.abs(readings[-1])) < 86_400:  # day and month in the wrong order jump at midnight
                break
    if not readings:
        raise MocodeError(f"line {wrong.index[0]} has {wrong.iloc[0][:30]!r} in {name}, which is no time. Mend it.")
    return min(readings, key=lambda times: np.nanmax(np.abs(times)))


def _spread(times: Float[np.ndarray, " rows"], step: float) -> Float[np.ndarray, " rows"]:
    """Rows between the ticks of a clock that is slower than they are. The first and last tick may be partial."""
    ticks, starts, counts = np.unique(times, return_index=True, return_counts=True)
    tick = np.median(np.diff(ticks))
    steps = np.minimum(np.diff(ticks, append=np.inf), tick) / counts
    steps[[0, -1]] = np.median(steps[1:-1]) if len(ticks) > 2 else step
    ticks[0] = max(ticks[0], ticks[0] + tick - counts[0] * steps[0])
    return np.repeat(ticks, counts) + (np.arange(len(times)) - np.repeat(starts, counts)) * np.repeat(steps, counts)
