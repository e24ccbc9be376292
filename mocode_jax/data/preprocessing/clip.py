"""Bringing trajectories and skeleton clips to one place, size and length."""

import logging
from collections.abc import Sequence

import msgspec
import numpy as np
from jaxtyping import Float
from msgspec.structs import replace

from mocode_jax.data.preprocessing.body import Body
from mocode_jax.data.preprocessing.channels import common_channels
from mocode_jax.data.preprocessing.glitches import plausible_range
from mocode_jax.data.preprocessing.keypoints import find_keypoints, find_points, fit_bodies, without_fixed
from mocode_jax.data.preprocessing.options import Options
from mocode_jax.data.preprocessing.size import Proportions, quantiles
from mocode_jax.data.recording import Layout, coordinates
from mocode_jax.errors import MocodeError
from mocode_jax.io.points import Points, at_placeholder
from mocode_jax.io.table import Table, listed

log = logging.getLogger(__name__)

CLIP_SIZE = 0.5
"""The deviation of clips' coordinates that MCAE's templates and noise are made for."""


class ClipPreprocessing(msgspec.Struct, frozen=True):
    channels: tuple[str, ...]
    points: tuple[tuple[int, ...], ...]
    """The columns of each."""
    body: Body | None
    """If set, a clip starts at the origin, facing one way."""
    centre: tuple[float, ...] | None
    """Otherwise this is subtracted; or if it is None, each clip's own mean."""
    scale: float = 1.0
    proportions: Proportions | None = None
    """If set, each clip's body is brought to the usual size."""
    placeholders: tuple[int, ...] = msgspec.field(default=(), name="losable")
    """The points for which a placeholder means that they are lost."""
    reach: float | None = None
    """A point that is further than this from its median in the clip, along any axis, is a glitch."""
    bodies: int = 1
    torso: tuple[int, int, int, int] | None = None
    """As in `Layout`. If set, a clip starts upright, at the origin, facing one way."""
    repeat: bool = False
    """Whether a short clip is repeated and a long one thinned, where otherwise it is interpolated."""

    @classmethod
    def published(cls, layout: Layout) -> "ClipPreprocessing":
        """As in the MCAE paper, which leaves a benchmark's units as they are."""
        points = tuple(map(tuple, np.arange(layout.size).reshape(-1, layout.axes).tolist()))
        origin = (0.0,) * layout.axes
        return cls(coordinates(layout), points, None, origin, bodies=layout.bodies, torso=layout.torso, repeat=True)

    @property
    def layout(self) -> Layout:
        return Layout(self.bodies, len(self.points) // self.bodies, len(self.points[0]), self.torso)

    @property
    def used(self) -> list[int]:
        return [column for point in self.points for column in point]

    def __call__(self, table: Table, frames: int) -> Float[np.ndarray, "frames channels"]:
        """The clip at a length of `frames`, in its own frame of reference. An absent body after the first is NaN."""
        clip = self._repeated(table, frames) if self.repeat else self._interpolated(table, frames)
        if self.torso:
            hips, spine, left, right = clip[0, list(self.torso)]
            axes, lengths = np.linalg.qr(np.column_stack([spine - hips, left - right]))
            z, x = (axes * np.copysign(1, lengths.diagonal())).T
            clip = (clip - hips) @ np.column_stack([x, np.cross(z, x), z])
        elif self.body:
            clip = self.body.seen_from(clip, *self.body.align(clip[:1])[1:])
            clip = np.where(np.isnan(clip) & np.isfinite(clip).any(), self.body.usual, clip)
        else:
            clip = clip - (clip.mean((0, 1)) if self.centre is None else self.centre)
        if not self.repeat and np.isnan(clip).any():
            absent = self.channels[self.used[np.isfinite(self.screened(table)).any(0).argmin()]]
            raise MocodeError(f"{table} has no value of {absent} in any frame. Remove that clip.")
        return (clip / self.scale).reshape(frames, -1).astype(np.float32)

    def _repeated(self, table: Table, frames: int) -> Points:
        values = table.values
        if values.shape[1] != len(self.channels):
            wanted = ", ".join(str(n) for n in self.layout[:3] if n > 1)
            raise MocodeError(f"Expected each clip as [time, {wanted}], got {list(values.shape)}.")
        if not np.isfinite(values).all():
            bodies = values.reshape(len(values), self.bodies, -1)
            present, absent = np.isfinite(bodies).all((0, 2)), np.isnan(bodies).all((0, 2))
            if not (present[0] and (present | absent).all()):
                raise MocodeError(f"{table} has gaps. Fill them; only a body after the first may be NaN, throughout.")
        time = len(values)
        chosen = np.arange(frames) % time if time <= frames else np.linspace(0, time - 1, frames).round().astype(int)
        return values[chosen].reshape(frames, len(self.points), -1)

    def _interpolated(self, table: Table, frames: int) -> Points:
        """Evenly spaced moments, with gaps bridged."""
        rows = self.screened(table).reshape(len(table), -1)
        times = np.arange(len(table)) if table.times is None else np.maximum.accumulate(table.times)
        moments = np.linspace(times[0], times[-1], frames)
        clip: np.ndarray = np.full((frames, rows.shape[1]), np.nan)
        for i, column in enumerate(rows.T):
            if (known := np.isfinite(column)).any():
                clip[:, i] = np.interp(moments, times[known], column[known])
        return clip.reshape(frames, len(self.points), -1)

    def screened(self, table: Table) -> Points:
        """At the usual size, with lost points and glitches as NaN."""
        rows = table.values[:, table.used_columns(self.channels, self.used)].astype(float)
        points = np.where(np.isfinite(rows), rows, np.nan).reshape(len(table), len(self.points), -1)
        points[at_placeholder(points) & np.isin(range(len(self.points)), self.placeholders)] = np.nan
        if self.proportions:
            points = self.proportions.without_strays(points / self.proportions.size(points))
        if self.reach:
            points[(np.abs(_offsets(points)) > self.reach).any(2)] = np.nan
        return points


def fit_clips(tables: Sequence[Table], config: Options, frames: int) -> ClipPreprocessing:
    common, body, proportions, placeholders = common_channels(tables, config), None, None, tuple[int, ...]()
    columns = find_points(common).columns or ([common.wanted] if len(common.wanted) in (2, 3) else [])
    if not columns:
        raise MocodeError(
            f"MCAE learns from points, and {tables[0]} has the channels {listed(common.names)}. "
            "Name them like nose_x and nose_y, or save arrays as [time, points, axes]."
        )
    if points := find_keypoints(common, tables, config):
        points = points if config.positions == "absolute" else without_fixed(points)
        columns, placeholders = points.columns, tuple(np.flatnonzero(points.placeholders).tolist())
        if config.positions != "absolute" and points.form_body:
            (one,) = fit_bodies(points, tables[0].up, config).individuals
            body, proportions = one.body, one.proportions
    fitted = ClipPreprocessing(common.names, tuple(map(tuple, columns)), body, None, 1.0, proportions, placeholders)

    some = tables[:: 1 + len(tables) // 500]
    offsets = np.concatenate([_offsets(fitted.screened(table)).T.ravel() for table in some])
    fitted = replace(fitted, reach=plausible_range(np.r_[0, offsets])[1])
    if config.positions == "absolute":
        fitted = replace(
            fitted, centre=tuple(np.nanmean(np.concatenate([*map(fitted.screened, some)]), (0, 1)).tolist())
        )
    elif not body:
        log.warning("Each clip is moved to the origin (data.positions)")
    if not (size := np.sqrt(np.mean([np.square(fitted(table, frames), dtype=float) for table in some]))):
        raise MocodeError(f"Nothing moves in {listed(tables, 3)}, so there is nothing to learn.")
    return replace(fitted, scale=float(size) / CLIP_SIZE)


def _offsets(points: Points) -> Points:
    return points - quantiles(points, [0.5])
