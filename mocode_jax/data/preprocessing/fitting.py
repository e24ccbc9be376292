"""Deciding, from the training tables alone, what each channel is and how it will be treated."""

import logging
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from msgspec.structs import replace

from mocode_jax.configs.schema import OwnSection, RecordingsConfig
from mocode_jax.data.preprocessing.body import Body, holds_together, vertical_axis
from mocode_jax.data.preprocessing.parts import Angle, Plain, Rows
from mocode_jax.data.preprocessing.preprocessor import AnyPart, Preprocessing
from mocode_jax.data.table import Table, channel_key, listed, matches
from mocode_jax.errors import MocodeError

log = logging.getLogger(__name__)

FASTEST_RATE = 64
SAMPLE_ROWS = 20_000
_POINT = re.compile(
    r"(?P<point>.*?)[\s_.:\[-]*(?P<axis>[xyz])\]?\s*([(\[].*)?|(?P<first>[xyz])[\s_.:-]*(?P<rest>.+)", re.I
)
_SENSOR = re.compile(r"acc|gyr|mag|vel|rot|angle|angular|force|moment|torque|quat|euler|orient|grav", re.IGNORECASE)


def fit_preprocessing(tables: Sequence[Table], config: RecordingsConfig) -> Preprocessing:
    channels, wanted, columns, sample = common_channels(tables, config)
    if 20 * max(map(len, tables)) < len(channels):
        raise MocodeError(
            f"{tables[0]} has {len(tables[0])} rows of {len(channels)} channels. Time must run down the rows."
        )
    series = [
        [table.values[:, own[i]] for table, own in zip(tables, columns, strict=True)] for i in range(len(channels))
    ]
    ranges = np.array(
        [[np.fmin.reduce(x := _finite(parts), initial=np.inf), np.fmax.reduce(x, initial=-np.inf)] for parts in series]
    )
    seen = [i for i in wanted if ranges[i, 0] <= ranges[i, 1]]
    body = fit_body(channels, sample, any(table.keypoints for table in tables), tables[0].up, config)

    rest = [i for i in seen if not body or i not in body.columns]
    constants = {i: float(ranges[i, 0]) for i in rest if ranges[i, 0] == ranges[i, 1]}
    rest = [i for i in rest if i not in constants]
    counters = [] if config.channels else [i for i in rest if _is_bookkeeping(channels[i], series[i])]
    rest = [i for i in rest if i not in counters] or ([] if body else counters)
    angles = [angle for i in rest if (angle := _wrapping(i, series[i], *ranges[i]))]
    plain = tuple(i for i in rest if (i,) not in [angle.columns for angle in angles])
    candidates: list[AnyPart | None] = [Plain(plain), *angles, body]
    if not (parts := tuple(part for part in candidates if part and part.columns)):
        raise MocodeError(f"No channel of {listed(tables, 3)} ever changes, so there is nothing to learn.")
    for note, chosen in {
        "Never present, so left out": [i for i in wanted if i not in seen],
        "Constant, so left out": list(constants),
        "Like a time, counter or label, so left out unless named in data.channels": [
            i for i in counters if i not in rest
        ],
        "Angles that wrap, taken as cosine and sine": [angle.columns[0] for angle in angles],
    }.items():
        if chosen:
            log.warning("%s: %s", note, listed([channels[i] for i in chosen]))
    if gaps := np.mean(~np.isfinite(sample[:, seen])):
        log.warning("%.2g%% of the values are missing. Each keeps the last one seen", 100 * gaps)

    rates = sorted(_row_rate(table) for table in tables if np.ptp(table.clock()))
    if not rates:
        raise MocodeError(f"{listed(tables, 3)}: a recording needs more than one row to learn from.")
    usual = rates[(len(rates) - 1) // 2]
    rate = config.resample or usual / math.ceil(usual / FASTEST_RATE)
    if not np.allclose(rates, rate, rtol=1e-3):
        spread = f"{rates[0]:g} Hz" if rates[0] == rates[-1] else f"{rates[0]:g} to {rates[-1]:g} Hz"
        log.warning("Recordings of %s are resampled to %.4g Hz (data.resample)", spread, rate)
    fitted = Preprocessing(channels, parts, rate, config.rate or usual, (), constants, config.gap)
    means = [part.finish(np.tile(_mean(part.forward(sample[:, part.columns])), (2, 1)), rate)[0] for part in parts]
    return replace(fitted, usual=tuple(np.concatenate(means).tolist()))


class Channels(NamedTuple):
    names: tuple[str, ...]
    wanted: list[int]
    """Where columns have no names, a row keeps all of them, whichever `data.channels` chooses."""
    columns: list[list[int]]
    """Of each channel in each table."""
    sample: Rows
    """Evenly spaced rows of all tables; NaN in channels that are not wanted."""


def common_channels(tables: Sequence[Table], config: OwnSection) -> Channels:
    """The channels that are asked for, or else those of most tables."""
    sets = [frozenset(map(channel_key, table.names)) for table in tables]
    counts = Counter(sets)
    usual = max(counts, key=lambda keys: (counts[keys], len(keys)))
    first = tables[sets.index(usual)]
    patterns = config.channels.split(",") if config.channels else ["*"]
    chosen = tuple(dict.fromkeys(name for pattern in patterns for name in _matching(pattern.strip(), first.names)))
    names = chosen if first.channels else first.names
    wanted = [names.index(name) for name in chosen]
    try:
        columns = [table.columns(names, wanted) for table in tables]
    except MocodeError as error:
        raise MocodeError(f"{error} All recordings need the same channels; data.channels chooses fewer.") from None
    ignored = {name for table in tables for name in table.channels or () if channel_key(name) not in usual}
    if ignored and not config.channels:
        log.warning("In only some recordings, so left out: %s", listed(sorted(ignored)))
    stride = math.ceil(sum(map(len, tables)) / SAMPLE_ROWS)
    rows = np.concatenate([table.values[::stride, own] for table, own in zip(tables, columns, strict=True)])
    sample = np.where(np.isfinite(rows) & np.isin(range(len(names)), wanted), rows, np.nan).astype(float)
    return Channels(names, wanted, columns, sample)


def find_points(channels: Sequence[str], sample: Rows) -> list[list[int]]:
    """The columns of each point that is ever present, from names such as `nose_x` or `x1`."""
    named: dict[str, dict[str, int]] = {}
    for i, name in enumerate(channels):
        if (found := _POINT.fullmatch(name)) and np.isfinite(sample[:, i]).any():
            named.setdefault(channel_key(found["rest"] or found["point"]), {})[
                (found["first"] or found["axis"]).lower()
            ] = i
    depths = [point["z"] for point in named.values() if len(point) == 3]
    axes = "xyz" if depths and np.nanmax(sample[:, depths]) > np.nanmin(sample[:, depths]) else "xy"
    return [[point[axis] for axis in axes] for point in named.values() if set(axes) <= set(point)]


def fit_body(
    channels: Sequence[str], sample: Rows, keypoints: bool, custom: int | None, config: OwnSection
) -> Body | None:
    columns = find_points(channels, sample)
    if not keypoints:
        columns = [point for point in columns if not _SENSOR.search(channels[point[0]])]
    if config.positions == "relative" and len(columns) < 2:
        raise MocodeError("data.positions=relative needs two or more points, with channels such as nose_x and nose_y.")
    if config.positions == "absolute" or len(columns) < 2:
        return None
    points = sample[:, columns]
    points = points[np.isfinite(points).all(2).sum(1) >= 2]
    if not len(points) or not (
        keypoints or config.positions == "relative" or (len(columns) > 2 and holds_together(points))
    ):
        return None
    up = (
        None
        if points.shape[2] == 2
        else vertical_axis(points, custom)
        if config.up == "auto"
        else "xyz".index(config.up)
    )
    vertical = "" if up is None else f", with {'xyz'[up]} as the vertical (data.up)"
    log.warning(
        "%d points are taken relative to the body's place and heading (data.positions)%s", len(columns), vertical
    )
    return Body.fit(np.ravel(columns).tolist(), points, up)


def _matching(wanted: str, channels: Sequence[str]) -> list[str]:
    if not (found := [name for name in channels if matches(wanted, name)]):
        raise MocodeError(f"data.channels names {wanted!r}, and the channels are {listed(channels, 12)}.")
    return found


def _row_rate(table: Table) -> float:
    """Pauses and repeats do not count."""
    steps = np.diff(np.unique(table.clock()))
    return float(f"{1 / steps[steps < 1.75 * np.median(steps)].mean():.{5 if table.times is None else 4}g}")


def _finite(parts: Sequence[Float[np.ndarray, " rows"]]) -> Float[np.ndarray, " values"]:
    return np.concatenate([x[np.isfinite(x)] for x in parts])


def _steps(parts: Sequence[Float[np.ndarray, " rows"]]) -> Float[np.ndarray, " steps"]:
    return np.concatenate([np.diff(x[np.isfinite(x)]) for x in parts])


def _is_bookkeeping(name: str, parts: Sequence[Float[np.ndarray, " rows"]]) -> bool:
    """A few whole numbers that seldom change are labels. What only rises is a clock or a counter."""
    values, steps = _finite(parts), _steps(parts)
    if len(steps) < 20 or re.search(r"[\W_][xyz]$", name, re.IGNORECASE):  # someone may walk one way
        return False
    if np.mean(steps != 0) < 0.05 and (values == values.round()).all() and len(np.unique(values)) <= 64:
        return True
    return bool(np.mean(steps == 1) > 0.9 or (np.mean(steps < 0) < 0.002 and np.mean(steps > 0) > 0.5))


def _wrapping(column: int, parts: Sequence[Float[np.ndarray, " rows"]], low: float, high: float) -> Angle | None:
    """An angle stays within one turn, and its large jumps are nearly whole turns."""
    for period in (2 * np.pi, 360.0):
        for start in (-period / 2, 0.0):
            if start - 1e-3 * period <= low and high <= start + 1.001 * period and high - low > 0.8 * period:
                jumps = np.abs(_steps(parts)) / period
                if np.sum(jumps > 0.8) > 2 * np.sum((jumps > 0.3) & (jumps <= 0.8)):
                    return Angle((column,), start, period)
    return None


def _mean(rows: Rows) -> Float[np.ndarray, " columns"]:
    return np.ma.masked_invalid(rows).mean(0).filled(0)
