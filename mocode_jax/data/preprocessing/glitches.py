"""Telling a channel's glitches, such as 1e30 or −9999, from its rare but real values."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from mocode_jax.data.points import sensor_columns

Limits = dict[int, tuple[float, float]]
"""The lowest and highest plausible value, by column."""

MARGIN = 4.0
"""A value is suspect if it is this many times as far from the median as the next one nearer."""
ABSURD = 1000.0
TAIL = 0.05
"""At most this share of a channel's distinct values can be glitches. One value that repeats counts once."""


def plausible_range(values: Float[np.ndarray, " rows"]) -> tuple[float, float]:
    """`MARGIN` times the reach of the sound values, either side of the median. There must be a finite value.

    The tail of a real signal is continuous, however heavy it is, and glitches lie beyond a gap in it. What lies
    beyond is real after all if it lasts and varies, as the pulses of a noisy switch do.
    """
    known = values[np.isfinite(values)].astype(float)
    centre = float(np.quantile(known, 0.5, method="lower"))
    distances = np.abs(known - centre)
    levels = np.unique(distances[distances > 0])
    reach = levels[-1] if len(levels) else 0.0
    gaps = levels[1:] / levels[:-1]
    for last in np.flatnonzero(gaps > MARGIN):
        beyond, far = len(gaps) - last, distances > levels[last]
        if beyond > max(1, TAIL * len(levels)):
            continue
        lasts = beyond >= 10 and np.sum(far[1:] & far[:-1]) > far.sum() / 2
        if gaps[last] > ABSURD or (last >= 20 and not lasts):  # a few levels are those of a switch or a state
            reach = levels[last]
            break
    return centre - MARGIN * float(reach), centre + MARGIN * float(reach)


def in_any_orientation(limits: Limits, channels: Sequence[str]) -> Limits:
    """A sensor may be turned, as when its wearer lies down, so each axis may take the values of any."""
    limits = dict(limits)
    for axes in sensor_columns(channels):
        if len(axes) == 3 and limits.keys() >= set(axes):
            reach = max(abs(limit) for axis in axes for limit in limits[axis])
            limits |= dict.fromkeys(axes, (-reach, reach))
    return limits
