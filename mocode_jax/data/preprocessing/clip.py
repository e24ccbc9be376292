"""Bringing a user's trajectories and skeleton clips to one place, size and length."""

import msgspec
import numpy as np
from jaxtyping import Float

from mocode_jax.data.preprocessing.body import Body
from mocode_jax.data.recording import Layout
from mocode_jax.data.table import Table
from mocode_jax.errors import MocodeError


class ClipPreprocessing(msgspec.Struct, frozen=True):
    channels: tuple[str, ...]
    points: tuple[tuple[int, ...], ...]
    """The columns of each."""
    body: Body | None
    """If set, a clip starts at the origin, facing one way."""
    centre: tuple[float, ...] | None
    """Otherwise this is subtracted; or if it is None, each clip's own mean."""
    scale: float = 1.0

    @property
    def layout(self) -> Layout:
        return Layout(1, len(self.points), len(self.points[0]))

    def __call__(self, table: Table, frames: int) -> Float[np.ndarray, "frames channels"]:
        """`frames` evenly spaced moments, with gaps interpolated."""
        used = np.ravel(self.points)
        rows = table.values[:, table.used_columns(self.channels, used.tolist())]
        times = np.arange(len(table)) if table.times is None else np.maximum.accumulate(table.times)
        moments = np.linspace(times[0], times[-1], frames)
        clip: np.ndarray = np.full((frames, len(used)), np.nan)
        for i, column in enumerate(rows.T):
            if (known := np.isfinite(column)).any():
                clip[:, i] = np.interp(moments, times[known], column[known])
        clip = clip.reshape(frames, len(self.points), -1)
        if self.body:
            clip = self.body.seen_from(clip, *self.body.align(clip[:1])[1:])
            if np.isfinite(clip).any():
                clip = np.where(np.isnan(clip), self.body.usual, clip)
        else:
            clip = clip - (clip.mean((0, 1)) if self.centre is None else self.centre)
        if np.isnan(clip).any():
            absent = self.channels[used[np.isfinite(rows).any(0).argmin()]]
            raise MocodeError(f"{table} has no value of {absent} in any frame. Remove that clip.")
        return (clip / self.scale).reshape(frames, -1).astype(np.float32)
