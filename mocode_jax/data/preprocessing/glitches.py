"""Telling a channel's glitches, such as 1e30 or −9999, from its rare but real values."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from mocode_jax.io.points import NINES, sensor_columns

Limits = dict[int, tuple[float, float]]
"""The lowest and highest plausible value, by column."""

MARGIN = 8.0
"""A plausible value is at most this many times as far from the median as those that last and recur."""
BLOCKS, RECURRENCES = 100, 4
"""A value recurs if it is reached in so many of so many equal parts of the data."""


def plausible_range(values: Float[np.ndarray, " rows"]) -> tuple[float, float]:
    """Single rows and single bursts do not widen it, and the pulses of a switch do. There must be a finite value."""
    known = values[np.isfinite(values)]
    known = rest if len(rest := known[~np.isin(np.abs(known), NINES)]) else known
    centre = float(np.quantile(known, 0.5, method="lower"))
    distances = np.abs(known - np.float64(centre))
    if not (reach := _recurring(distances)):  # a switch that is seldom pressed, or a constant with a glitch
        modest = np.where(distances < 1e4, distances, 0)
        reach = _lasting(modest).max() or min(modest[modest > 0], default=0.0)
    return centre - MARGIN * float(reach), centre + MARGIN * float(reach)


def _lasting(distances: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
    return np.minimum(distances, np.roll(distances, 1))


def _recurring(distances: Float[np.ndarray, " rows"]) -> float:
    blocks = np.array_split(_lasting(distances), np.clip(len(distances) // 5, 1, BLOCKS))
    peaks = np.sort([block.max() for block in blocks])
    for last in range(3 * len(peaks) // 4, len(peaks) - 1):  # several bursts, far beyond all the rest
        if peaks[last] and (gap := peaks[last + 1] / peaks[last]) > 100:
            low, high = np.quantile(distances[distances > MARGIN * peaks[last]], (0.25, 0.75))
            if gap > 1e4 or high > 1.2 * low:  # a trigger's pulses all have one height
                peaks = peaks[: last + 1]
                break
    common = np.quantile(distances, 0.9, method="lower")
    return float(max(peaks[-min(RECURRENCES, len(peaks) // 4 + 1)], common))


def in_any_orientation(limits: Limits, channels: Sequence[str]) -> Limits:
    """A sensor may be turned, as when its wearer lies down, so each axis may take the values of any."""
    limits = dict(limits)
    for axes in sensor_columns(channels):
        if len(axes) == 3 and limits.keys() >= set(axes):
            reach = max(abs(limit) for axis in axes for limit in limits[axis])
            limits |= dict.fromkeys(axes, (-reach, reach))
    return limits
