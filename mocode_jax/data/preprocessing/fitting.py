"""Deciding, from the training tables alone, what each channel is and how it will be treated."""

import logging
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from msgspec.structs import replace

from mocode_jax.data.preprocessing.channels import common_channels
from mocode_jax.data.preprocessing.glitches import Limits, in_any_orientation, plausible_range
from mocode_jax.data.preprocessing.keypoints import find_keypoints, fit_bodies, without_fixed
from mocode_jax.data.preprocessing.options import Options
from mocode_jax.data.preprocessing.parts import Angle, Plain, Rows
from mocode_jax.data.preprocessing.preprocessor import AnyPart, Preprocessing
from mocode_jax.errors import MocodeError
from mocode_jax.io.table import Table, listed

log = logging.getLogger(__name__)

FASTEST_RATE = 64


def fit_preprocessing(tables: Sequence[Table], config: Options) -> Preprocessing:
    channels, wanted, columns, samples = common = common_channels(tables, config)
    if 20 * max(map(len, tables)) < len(channels):
        raise MocodeError(
            f"{tables[0]} has {len(tables[0])} rows of {len(channels)} channels. Time must run down the rows."
        )
    bodies, placeholders, taken = None, list[list[int]](), set[int]()
    if points := find_keypoints(common, tables, config):
        moving = points if config.positions == "absolute" else without_fixed(points)
        placeholders = [own for own, lost in zip(moving.columns, moving.placeholders, strict=True) if lost]
        taken = {column for own in points.columns if own not in moving.columns for column in own}
        if config.positions != "absolute" and moving.form_body:
            bodies = fit_bodies(moving, tables[0].up, config)
            taken |= set(bodies.columns)

    plain, angles, absent, stepwise = list[int](), list[Angle](), list[int](), list[int]()
    constants, limits = dict[int, float](), Limits()
    for i in (i for i in wanted if i not in taken):
        values = np.concatenate([table.values[:, own[i]] for table, own in zip(tables, columns, strict=True)])
        if not len(values := values[np.isfinite(values)]):
            absent.append(i)
            continue
        low, high = plausible_range(values)
        values = values[(low <= values) & (values <= high)]
        if values.min() == values.max():
            constants[i] = float(values[0])
        elif angle := _wrapping(i, values):
            angles.append(angle)
            limits[i] = angle.low - angle.period, angle.low + 2 * angle.period
        else:
            plain.append(i)
            limits[i] = low, high
            stepwise += [i] * _is_stepwise(values)
    candidates: list[AnyPart | None] = [Plain(tuple(plain)), *angles, bodies]
    if not (parts := tuple(part for part in candidates if part and part.columns)):
        raise MocodeError(f"No channel of {listed(tables, 3)} ever changes, so there is nothing to learn.")
    for note, chosen in {
        "Never present, so left out": absent,
        "Constant, so left out": list(constants),
        "Learned from, like a switch. Name a label in data.label_column, or choose data.channels": stepwise,
        "Angles that wrap, taken as cosine and sine": [angle.columns[0] for angle in angles],
    }.items():
        if chosen:
            log.warning("%s: %s", note, listed([channels[i] for i in chosen]))

    (rate, row_rate), limits = _rates(tables, config), in_any_orientation(limits, channels)
    fitted = Preprocessing(
        channels, parts, rate, row_rate, (), constants, config.gap, limits, tuple(map(tuple, placeholders))
    )
    samples = [fitted.screened(rows) for rows in samples]
    if gaps := np.isnan(np.concatenate(samples)[:, fitted.used]).mean():
        log.warning("%.2g%% of the values are missing. Each keeps the last one seen", 100 * gaps)
    return replace(fitted, usual=tuple(mean for part in parts for mean in _at_rest(part, samples, rate)))


def _rates(tables: Sequence[Table], config: Options) -> tuple[float, float]:
    """Of the model's frames, and of rows that state none."""
    rates = sorted(_row_rate(table) for table in tables if np.ptp(table.clock()))
    if not rates:
        raise MocodeError(f"{listed(tables, 3)}: a recording needs more than one row to learn from.")
    usual = rates[(len(rates) - 1) // 2]
    rate = config.resample or usual / math.ceil(usual / FASTEST_RATE)
    if not np.allclose(rates, rate, rtol=1e-3):
        spread = f"{rates[0]:g} Hz" if rates[0] == rates[-1] else f"{rates[0]:g} to {rates[-1]:g} Hz"
        log.warning("Recordings of %s are resampled to %.4g Hz (data.resample)", spread, rate)
    return rate, config.rate or usual


def _row_rate(table: Table) -> float:
    """Pauses and repeats do not count."""
    steps = np.diff(np.unique(table.clock()))
    return float(f"{1 / steps[steps < 1.75 * np.median(steps)].mean():.{5 if table.times is None else 4}g}")


def _is_stepwise(values: Float[np.ndarray, " rows"]) -> bool:
    """A few whole numbers that seldom change."""
    seldom = np.mean(values[1:] != values[:-1]) < 0.05
    return bool(seldom and (values == values.round()).all() and len(np.unique(values)) <= 64)


def _wrapping(column: int, values: Float[np.ndarray, " rows"]) -> Angle | None:
    """An angle stays within one turn, and its large jumps are nearly whole turns."""
    low, high = values.min(), values.max()
    for period in (2 * np.pi, 360.0):
        for start in (-period / 2, 0.0):
            if start - 1e-3 * period <= low and high <= start + 1.001 * period and high - low > 0.8 * period:
                jumps = np.abs(np.diff(values)) / period
                if np.sum(jumps > 0.8) > 2 * np.sum((jumps > 0.3) & (jumps <= 0.8)) and len(np.unique(values)) > 16:
                    return Angle((column,), start, period)
    return None


def _at_rest(part: AnyPart, samples: Sequence[Rows], rate: float) -> list[float]:
    """The mean of the part's features, were each sampled row to follow itself."""
    frames = np.concatenate([part.start()(rows[:, part.columns]) for rows in samples])
    features = part.finish(np.repeat(frames, 2, axis=0), rate)[::2]
    return np.ma.masked_invalid(features).mean(0).filled(0).tolist()
