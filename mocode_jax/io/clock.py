"""A column of times, in whatever unit or spelling, as seconds."""

import re
import warnings

import numpy as np
import pandas as pd
from jaxtyping import Float

from mocode_jax.errors import MocodeError
from mocode_jax.io.table import first_step_back

UNITS = {
    1.0: ("s", "sec", "secs", "second", "seconds"),
    1e-3: ("ms", "msec", "millis", "milliseconds"),
    1e-6: ("us", "µs", "μs", "usec", "micros", "microseconds"),
    1e-9: ("ns", "nsec", "nanos", "nanoseconds"),
    60.0: ("min", "minutes"),
    3600.0: ("h", "hours"),
}


def read_times(column: pd.Series, name: str, rate: float | None) -> tuple[Float[np.ndarray, " rows"] | None, list[str]]:
    """Seconds, or None if the column does not tell them; and notes for the user. `rate` is the user's word."""
    numeric, notes = column.dtype.kind in "iuf", []
    times = column.to_numpy(float, copy=True) if numeric else _spelled(column, name)
    known = np.isfinite(times)
    if known.sum() < 2 or not np.ptp(times[known]):
        return None, []
    if not known.all():
        times = np.interp(np.arange(len(times)), np.flatnonzero(known), times[known])
        notes.append("rows without a time were given one between their neighbours'")
    steps = np.diff(times)
    if not (steps > 0).any():
        raise MocodeError(f"the times in {name} run backwards. Sort the rows by time.")
    coarse = np.mean(steps == 0) > 0.45
    step = float(np.mean(steps[steps >= 0]) if coarse else np.median(steps[steps > 0]))
    unit = _unit(name, times[0], step, rate, notes) if numeric else 1.0
    if not unit or (coarse and not numeric and rate and not 0.5 < step * rate < 2):  # 10:31 may be hours and minutes
        return None, []
    times, steps, step = times * unit, steps * unit, step * unit

    if (back := first_step_back(times)) is not None:
        raise MocodeError(
            f"the time goes back at line {column.index[back]}. "
            "Sort the rows by time, or give each recording a file of its own."
        )
    times, within = np.maximum.accumulate(times), steps[(steps >= 0) & (steps <= 1)]
    bunched = np.r_[False, steps < (np.mean(within) / 4 if len(within) else 0)]  # packets arrive together
    if coarse or np.mean(bunched) > 0.45:
        notes.append("many rows share each time, so they were spread evenly")
        return _spread(np.maximum.accumulate(np.where(bunched, -np.inf, times)), step), notes
    if (steps <= 0).any():
        notes.append("a row that repeats a time is passed over, and gets the code of the row before")
    if np.abs(steps[steps > 0] / step - 1).max() > 0.25:
        notes.append("the times are uneven, so the rows are resampled")
    return times, notes


def _unit(name: str, first: float, step: float, rate: float | None, notes: list[str]) -> float | None:
    """In seconds. None if the column counts rows at a rate that is not known."""
    words = set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    if stated := [size for size, spellings in UNITS.items() if words & set(spellings)]:
        return stated[0]
    if dated := [size for size in (1, 1e-3, 1e-6, 1e-9) if 1e9 < first * size < 2.5e9 and step * size > 1e-5]:
        return dated[0]  # since 1970
    if 3e4 < first < 6e4 and step < 2e-5:
        return 86_400  # a spreadsheet's days
    if step == 1:
        return 1 / rate if rate else None
    if rate and (fitting := [size for size in (1, 1e-3, 1e-4, 1e-6, 1e-9) if 0.7 < step * size * rate < 1.4]):
        return fitting[0]
    if step <= 0.5:
        return 1
    unit = next((size for size in (1e-3, 1e-6) if step * size <= 0.5), 1e-9)  # the one that gives 2 to 2,000 Hz
    if rate:
        raise MocodeError(
            f"{name} steps by {step:g}, which fits {rate:g} Hz in no unit. Name its unit, as in time (ms)."
        )
    notes.append(f"{name} names no unit, and was read in {UNITS[unit][-1]}. If that is wrong, give data.rate")
    return unit


def _spelled(column: pd.Series, name: str) -> Float[np.ndarray, " rows"]:
    """Dates or times of day, from the first row."""
    if column.dtype.kind in "mM":
        return (column - column.dropna().iloc[0]).dt.total_seconds().to_numpy(float, copy=True)
    text = column.astype("string").str.strip().str.replace(r"(:\d\d:\d\d|^\d+:\d\d(?=,))[,:](\d)", r"\1.\2", regex=True)
    if text.dropna().str.match(r"\d+ days? ").all():
        return _spelled(pd.to_timedelta(text), name)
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
