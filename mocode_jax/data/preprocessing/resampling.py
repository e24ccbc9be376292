"""Rows at any times to frames at one rate, without looking ahead."""

import numpy as np
from jaxtyping import Float, Int

SNAP = 0.1
"""A row this close to a frame's time, in frames, is on it. Clocks round."""
LONGEST_PAUSE = 2.0
"""Seconds of missing frames that stand for any longer pause between two rows."""


class Resampler:
    """A frame is made as soon as a row reaches its time, so a row's frame is known when the row arrives.

    Where rows are denser than frames, a frame is their mean since the frame before, which filters
    out what the lower rate cannot carry. Where they are sparser it is interpolated between two.
    """

    def __init__(self, rate: float, gap: float) -> None:
        """Rows more than `gap` seconds apart have missing frames between them."""
        self._rate, self._gap = rate, max(gap * rate, 2)
        self.time: float | None = None
        """Of the latest row."""
        self._start, self._skipped, self._made = 0.0, 0.0, 0
        self._places, self._rows = np.array([-1.0]), np.zeros((0, 0))

    def push(
        self, rows: Float[np.ndarray, "rows columns"], times: Float[np.ndarray, " rows"]
    ) -> tuple[Float[np.ndarray, "frames columns"], Int[np.ndarray, " rows"]]:
        """The new frames, and for each row the number of the last frame that is not after it."""
        if self.time is None:
            self._rows = np.full((1, rows.shape[1]), np.nan)
        new = self.place(times)
        grid = np.arange(self._made, int(new[-1]) + 1)
        self._made += len(grid)
        if np.array_equal(new, grid) and new[0] - self._places[-1] == 1:
            self._places, self._rows = new[-1:], rows[-1:].copy()
            return rows, grid
        places, rows = np.concatenate([self._places, new]), np.concatenate([self._rows, rows])
        kept = max(0, int(np.searchsorted(places, self._made - 1, side="right")) - 1)
        self._places, self._rows = places[kept:], rows[kept:]
        return _sample(places, rows, grid, self._gap), new.astype(int)

    def place(self, times: Float[np.ndarray, " rows"]) -> Float[np.ndarray, " rows"]:
        """Times as fractional frame numbers. A row that is out of order counts as a repeat."""
        if self.time is None:
            self.time = self._start = times[0]
        times = np.maximum.accumulate(np.concatenate([[self.time], times]))
        pauses = np.diff(times) * self._rate - (self._gap + LONGEST_PAUSE * self._rate)
        skipped = self._skipped + np.cumsum(np.floor(np.maximum(pauses, 0)))
        self.time, self._skipped = times[-1], skipped[-1]
        places = (times[1:] - self._start) * self._rate - skipped
        return np.where(np.abs(places - places.round()) < SNAP + 1e-6, places.round(), places)


def _sample(
    places: Float[np.ndarray, " rows"],
    rows: Float[np.ndarray, "rows columns"],
    grid: Int[np.ndarray, " frames"],
    gap: float,
) -> Float[np.ndarray, "frames columns"]:
    if not len(grid):
        return rows[:0]
    edges = np.r_[grid[0] - 1, grid]
    after: np.ndarray = np.asarray(np.searchsorted(places, edges))  # the first row at or after each edge
    early, steps = (places[after] - edges)[:, None], np.diff(places, prepend=places[0])[:, None]

    def within_frames(x: np.ndarray) -> np.ndarray:
        """The integral of `x` over each frame, a row's value holding since the row before."""
        return np.diff(np.cumsum(x * steps, axis=0)[after] - early * x[after], axis=0)

    known = np.isfinite(rows)
    covered = 1.0 if known.all() else within_frames(known)
    means = within_frames(np.where(known, rows, 0)) / np.where(np.greater(covered, 1e-6), covered, np.nan)

    after, early, step = after[1:], early[1:], steps[after[1:]]
    if not (sparse := step >= 1).any():
        return means
    change = np.where(known[after - 1] & (step <= gap), rows[after] - rows[after - 1], 0)
    between = np.where((step > gap) & (early >= 1), np.nan, rows[after] - change * early / np.maximum(step, 1))
    return np.where(sparse, between, means)
