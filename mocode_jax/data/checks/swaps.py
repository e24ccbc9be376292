"""Whether a recording would be far more like the training data with two sensors exchanged."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations

import msgspec
import numpy as np
from jaxtyping import Float

from mocode_jax.data.checks.windows import Windows

Matrix = tuple[tuple[float, ...], ...]
Swap = tuple[list[int], list[int]]

GAIN, GAIN_FOR_ONE = 2.0, 3.0
"""By this factor the exchange must lower the misfit of the channels that it moves. One person is little to go by."""
LEAST_WINDOWS, MOST_CHANNELS = 20, 96


class Gaussians(msgspec.Struct, frozen=True, dict=True):
    """Two models of the training data in motion: of windows' means and log deviations, and of frames in a window.

    A set of channels is judged by its mean squared Mahalanobis distance given the other channels, which is
    about 1 for data like the training data. The misfit is the geometric mean under the two models.
    """

    centre: tuple[float, ...]
    scale: tuple[float, ...]
    mean: tuple[float, ...]
    covariance: Matrix
    correlations: Matrix
    gain: float

    @classmethod
    def fit(cls, moving: Sequence[Windows], scale: Sequence[float], subjects: int) -> "Gaussians | None":
        """None where there is too little motion to go by, or too many channels to try every exchange."""
        if sum(own.size for own in moving) < max(LEAST_WINDOWS, 2 * len(scale)) or not 1 < len(scale) <= MOST_CHANNELS:
            return None
        centre = tuple(np.concatenate([own.means for own in moving]).mean(0).tolist())
        order = np.arange(len(scale))
        statistics = np.concatenate([_statistics(own, order, centre, scale) for own in moving])
        correlations = sum(own.size * own.correlations for own in moving if own.size) / len(statistics)
        first, second = (tuple(map(tuple, np.round(x, 4).tolist())) for x in (np.cov(statistics.T), correlations))
        gain = GAIN if subjects > 1 else GAIN_FOR_ONE
        return cls(centre, tuple(scale), tuple(statistics.mean(0).tolist()), first, second, gain)

    def swapped(self, moving: Windows, sensors: Sequence[list[int]]) -> Swap | None:
        """The columns of the two that are exchanged, if any are."""
        if moving.size < 3:
            return None
        unchanged, correlations = np.arange(len(self.scale)), moving.correlations
        as_given = self._moments(moving, correlations, unchanged)
        suspect = {i for own in sensors if np.prod(self._misfits(as_given, own)) > 1.2**2 for i in own}
        found: list[tuple[float, Swap]] = []
        for first, second in _exchanges(sensors):
            axes = any(set(first + second) <= set(own) for own in sensors)  # a sensor is never worn just so
            needed = (self.gain + 0.5 * axes) ** 2
            if (
                suspect.isdisjoint(first + second)
                or (before := self._misfits(as_given, first + second)).prod() < needed / 2
            ):
                continue
            order = unchanged.copy()
            order[first + second] = second + first
            after = self._misfits(self._moments(moving, correlations, order), first + second)
            if (
                before[1] > 0.97 * after[1]
                and before.prod() > needed * after.prod()
                and after.prod() < (6 / self.gain) ** 2
            ):
                found.append((np.log(before / after).sum() * len(first), (first, second)))
        return max(found)[1] if found else None

    @cached_property
    def _precisions(self) -> Float[np.ndarray, "2 2*channels 2*channels"]:
        covariance, identity = np.array(self.covariance), np.eye(len(self.mean))
        shrunk = 0.9 * covariance + (0.1 * covariance + 0.01) * identity
        return np.linalg.inv(np.stack([shrunk, np.array(self.correlations) + 0.05 * identity]))

    def _moments(
        self, moving: Windows, correlations: np.ndarray, order: np.ndarray
    ) -> Float[np.ndarray, "2 2*channels 2*channels"]:
        offsets, both = (
            _statistics(moving, order, self.centre, self.scale) - self.mean,
            np.r_[order, order + len(order)],
        )
        return np.stack([offsets.T @ offsets / len(offsets), correlations[np.ix_(both, both)]])

    def _misfits(self, moments: np.ndarray, columns: list[int]) -> Float[np.ndarray, " 2"]:
        both = [*columns, *(column + len(self.scale) for column in columns)]
        rows = self._precisions[:, both]
        distances = np.linalg.solve(rows[..., both], rows @ moments @ rows.mT)
        return np.trace(distances, axis1=1, axis2=2) / len(both) + 1e-6


def _statistics(
    windows: Windows, order: np.ndarray, centre: Sequence[float], scale: Sequence[float]
) -> Float[np.ndarray, "windows 2*channels"]:
    means, deviations = windows.means[:, order], windows.deviations[:, order]
    return np.hstack([np.arcsinh((means - centre) / scale), np.log(deviations / scale + 0.05)])


def _exchanges(sensors: Sequence[list[int]]) -> Iterator[Swap]:
    """Of two sensors, of two units with two or three sensors each, and of two axes of one sensor."""
    for size in (1, 2, 3):
        units = [[i for own in sensors[at : at + size] for i in own] for at in range(0, len(sensors) - size + 1, size)]
        yield from ((first, second) for first, second in combinations(units, 2) if len(first) == len(second))
    yield from (([first], [second]) for own in sensors for first, second in combinations(own, 2))
