"""Whether some channels vary far more, or far less, than they should beside the others."""

import re
from collections.abc import Collection, Sequence
from itertools import compress

import msgspec
import numpy as np
from jaxtyping import Float

from mocode_jax.data.checks.windows import Windows
from mocode_jax.data.recording import Recording
from mocode_jax.io.points import words
from mocode_jax.io.table import listed

APART, FAR_APART = 5.0, 25.0
"""People and mountings differ by less than the first factor. The second is for gyroscopes, whose units are 57 apart."""
LEAST_WINDOWS, MOST_CHANNELS = 20, 256
_GYROSCOPE = re.compile("gyr|rot|angular|^channel_", re.IGNORECASE)
"""A channel without a name may be one."""


class Level(msgspec.Struct, frozen=True):
    """Of a set of channels in training: the mean logarithm of their deviations in a window, in units of the scale."""

    columns: list[int]
    others: list[int]
    apart: tuple[float, float]
    """The factors by which they may be smaller, and larger."""
    usual: float
    highest: float
    rest: float
    """The others' usual level, which is their lower quartile: it is high only if the whole body moves."""
    lowest: float
    """While the others are at least at theirs."""

    def change(self, logs: Float[np.ndarray, "windows channels"]) -> float:
        """The logarithm of the factor by which they are off, or 0. Low is wrong only while the others move."""
        own, (lower, higher) = logs[:, self.columns].mean(1), np.log(self.apart)
        low, high = min(self.usual - lower, self.lowest - np.log(2)), max(self.usual + higher, self.highest + np.log(2))
        if low < own.min() and own.max() < high:
            return 0
        rest = _rest(logs, self.others) - self.rest
        if len(lively := own[rest > -np.log(2)]) >= 3 and np.mean(lively < low) > 0.75:
            return np.median(lively) - self.usual
        change = np.median(own[own >= high]) - self.usual if np.mean(own >= high) > 0.25 else 0
        return change if change - np.quantile(rest, 0.75) > higher and change else 0


def fit_levels(
    logs: Float[np.ndarray, "windows channels"],
    names: Sequence[str],
    sensors: Sequence[list[int]],
    analogue: list[int],
    with_gravity: Collection[int],
) -> list[Level]:
    """For each channel, each sensor, and the channels that share a word. Switches count for nothing.

    An accelerometer's units show in its gravity, so it may be much quieter: a foot stays put while the other moves.
    """
    if len(logs) < LEAST_WINDOWS or len(names) > MOST_CHANNELS:
        return []
    sharing, levels = dict[str, list[int]](), []
    for i, name in enumerate(names):
        for word in set(words(name)):
            sharing.setdefault(word, []).append(i)
    sets = [*sensors, *([i] for i in analogue), *sorted(sharing.values())]
    for columns in dict.fromkeys(tuple(i for i in own if i in analogue) for own in sets):
        if columns and (others := [i for i in analogue if i not in columns]):
            own, rest = logs[:, columns].mean(1), _rest(logs, others)
            gyroscope = any(_GYROSCOPE.search(names[i]) for i in columns)
            quiet = gyroscope or not set(columns).isdisjoint(with_gravity)
            apart = FAR_APART if quiet else APART, FAR_APART if gyroscope else APART
            lively = own[rest > np.median(rest) - np.log(2)]
            found = np.median(own), np.quantile(own, 0.99), np.median(rest), np.quantile(lively, 0.02)
            levels.append(Level(list(columns), others, apart, *map(float, found)))
    return levels


def odd_gyroscopes(recordings: Sequence[Recording]) -> dict[int, str]:
    """Where moving recordings fall into two sets with gyroscopes far apart, the fault of each in the smaller set."""
    names = recordings[0].channels if recordings else ()
    gyroscope = np.array([bool(_GYROSCOPE.search(name)) for name in names], bool)
    if gyroscope.all() or not gyroscope.any():
        return {}
    every = {i: own for i, r in enumerate(recordings) if (own := Windows.of(r, range(len(names)), 32)).size}
    logs = np.log([np.quantile(own.deviations, 0.9, axis=0) + 1e-30 for own in every.values()]).reshape(-1, len(names))
    own, rest = logs[:, gyroscope].mean(1), logs[:, ~gyroscope].mean(1)
    moving = np.flatnonzero((rest > rest.max(initial=-np.inf) - np.log(3)) & (own > -20))
    order = moving[np.argsort((own - rest)[moving])]
    if not len(gaps := np.diff((own - rest)[order])) or gaps.max() < np.log(FAR_APART):
        return {}
    low, high = np.split(order, [gaps.argmax() + 1])
    odd, size = (high, "large") if len(high) <= len(low) else (low, "small")
    fault = f"{listed(list(compress(names, gyroscope)))} are dead or in other units: "
    fault += f"about {np.exp(gaps.max()):.0f} times as {size} as in the other recordings"
    return {list(every)[i]: fault for i in odd}


def log_deviations(moving: Windows, scale: Sequence[float]) -> Float[np.ndarray, "windows channels"]:
    return np.log(moving.deviations / scale + 1e-4)


def _rest(logs: Float[np.ndarray, "windows channels"], others: list[int]) -> Float[np.ndarray, " windows"]:
    return np.sort(logs[:, others], axis=1)[:, len(others) // 4]
