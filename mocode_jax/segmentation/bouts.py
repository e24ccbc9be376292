"""Bouts: runs of one group in time. A missing row, or a pause between rows, ends one."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int


class Bouts(NamedTuple):
    """Of one recording. `stop` and `stop_row` are excluded."""

    group: Int[np.ndarray, " bouts"]
    start: Float[np.ndarray, " bouts"]
    stop: Float[np.ndarray, " bouts"]
    start_row: Int[np.ndarray, " bouts"]
    stop_row: Int[np.ndarray, " bouts"]
    follows: Bool[np.ndarray, " bouts"]
    """Whether it begins where the one before ends."""

    @classmethod
    def of(cls, groups: Int[np.ndarray, " rows"], times: Float[np.ndarray, " rows"], gap: float) -> "Bouts":
        """A row lasts until the next; or for the usual time, if that is more than `gap` seconds away.

        >>> bouts = Bouts.of(np.array([3, 3, 1, 1, -1, 1]), np.array([0.0, 1, 2, 30, 31, 32]), gap=0.25)
        >>> bouts.group.tolist(), bouts.duration.tolist(), bouts.follows.tolist()
        ([3, 1, 1, 1], [2.0, 1.0, 1.0, 1.0], [False, True, False, False])
        """
        times = np.maximum.accumulate(times)
        steps = np.diff(times)
        usual = np.median(steps[steps > 0]) if steps.any() else 0.0
        paused = np.r_[steps > max(gap, 2.5 * usual), True]
        ends = np.where(paused, times + usual, np.roll(times, -1))
        stops = 1 + np.flatnonzero(paused | (groups != np.roll(groups, -1)))
        starts = np.r_[0, stops[:-1]]
        follows, kept = ~paused[starts - 1] & (groups[starts - 1] >= 0), groups[starts] >= 0
        return cls(*(x[kept] for x in (groups[starts], times[starts], ends[stops - 1], starts, stops, follows)))

    @property
    def duration(self) -> Float[np.ndarray, " bouts"]:
        return self.stop - self.start

    @property
    def complete(self) -> Bool[np.ndarray, " bouts"]:
        """Whether both its start and its end were seen."""
        return self.follows & np.roll(self.follows, -1)

    def seconds(self, groups: int) -> Float[np.ndarray, " groups"]:
        return np.bincount(self.group, self.duration, groups)

    def counts(self, groups: int) -> Int[np.ndarray, " groups"]:
        return np.bincount(self.group, minlength=groups)

    def transitions(self, groups: int) -> Int[np.ndarray, "from to"]:
        pairs = (np.roll(self.group, 1) * groups + self.group)[self.follows]
        return np.bincount(pairs, minlength=groups**2).reshape(groups, groups)
