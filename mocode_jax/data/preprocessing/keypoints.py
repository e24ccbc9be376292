"""Finding the keypoints among the training recordings' channels, and fitting bodies to them."""

import logging
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from mocode_jax.data.preprocessing.anatomy import are_keypoints, fixed_points, individuals, travel_with
from mocode_jax.data.preprocessing.bodies import Bodies
from mocode_jax.data.preprocessing.body import vertical_axis
from mocode_jax.data.preprocessing.channels import Channels
from mocode_jax.data.preprocessing.options import Options
from mocode_jax.data.preprocessing.size import Proportions, at_one_zoom, quantiles
from mocode_jax.errors import MocodeError
from mocode_jax.io.points import Points, are_sensors, at_placeholder, named_points
from mocode_jax.io.table import Table, listed

log = logging.getLogger(__name__)


class Keypoints(NamedTuple):
    names: list[str]
    columns: list[list[int]]
    samples: list[Points]

    def only(self, chosen: Sequence[bool] | np.ndarray) -> "Keypoints":
        names, columns = list(compress(self.names, chosen)), list(compress(self.columns, chosen))
        return Keypoints(names, columns, [points[:, np.array(chosen, bool)] for points in self.samples])

    @property
    def placeholders(self) -> np.ndarray:
        """Whether a placeholder means that the point is lost. It does not for a root that sits at the origin."""
        return at_placeholder(np.concatenate(self.samples)).mean(0) < 0.5

    @property
    def form_body(self) -> bool:
        """Whether two of them are ever seen apart."""
        return len(self.names) > 1 and any((np.fmax.reduce(x, 1) > np.fmin.reduce(x, 1)).any() for x in self.samples)


def find_points(channels: Channels) -> Keypoints:
    """Everything with x and y that is ever present. A z that never changes is left aside."""
    sample = np.concatenate(channels.samples)
    present = np.isfinite(sample).any(0)
    named = {name: {a: i for a, i in own.items() if present[i]} for name, own in named_points(channels.names).items()}
    depths = [point["z"] for point in named.values() if len(point) == 3]
    axes = "xyz" if depths and np.nanmax(sample[:, depths]) > np.nanmin(sample[:, depths]) else "xy"
    points = {name: [own[axis] for axis in axes] for name, own in named.items() if set(axes) <= set(own)}
    columns = np.array(list(points.values()), int).reshape(len(points), len(axes))
    return Keypoints(list(points), columns.tolist(), [rows[:, columns] for rows in channels.samples])


def find_keypoints(channels: Channels, tables: Sequence[Table], config: Options) -> Keypoints | None:
    """Two or more points that are no sensors, with those that are lost as NaN."""
    points, tracked = find_points(channels), any(table.keypoints for table in tables) or config.clips
    if not tracked:
        others = ~np.array(are_sensors(points.names), bool)
        others |= sum(others) > 1 and travel_with(points.samples, others)  # such as a centre of gravity
        points = points.only(others) if sum(others) > 1 or config.positions != "relative" else points
    if config.positions == "relative" and not points.form_body:
        raise MocodeError("data.positions=relative needs two or more points, with channels such as nose_x and nose_y.")
    if not points.form_body:
        if len(points.names) == 1 and config.positions == "auto" and not config.clips:
            log.warning("%s is the only point, so it is taken as it is", channels.names[points.columns[0][0]])
        return None
    placeholders = points.placeholders[None]
    points = points._replace(
        samples=[np.where((at_placeholder(x) & placeholders)[..., None], np.nan, x) for x in points.samples]
    )
    if not points.form_body:
        return None
    if tracked or config.positions != "auto" or are_keypoints(points.names, points.samples):
        return points
    log.warning(
        "%s have the values of sensors, and are taken as they are. If they are keypoints, add data.positions=relative",
        listed(points.names),
    )
    return None


def without_fixed(points: Keypoints) -> Keypoints:
    if (fixed := fixed_points(points.names, points.samples)).any():
        log.warning("Fixed points, so left out: %s", listed(list(compress(points.names, fixed))))
    return points.only(~fixed)


def fit_bodies(points: Keypoints, custom: int | None, config: Options) -> Bodies:
    """`custom` is the vertical axis that the format usually has. A clip has one frame of reference for all."""
    together = {"body": list(range(len(points.names)))}
    groups = together if config.clips else individuals(points.names, points.samples)
    for name, own in list(groups.items()):  # what is never seen as a body is its points
        if len(own) > 1 and not points.only(np.isin(together["body"], own)).form_body:
            del groups[name]
            groups |= {points.names[i]: [i] for i in own}
    groups = groups if max(map(len, groups.values())) > 1 else together
    up = None
    if len(points.columns[0]) == 3:
        largest = [x[:, max(groups.values(), key=len)] for x in points.samples]
        up = _vertical(largest, custom) if config.up == "auto" else "xyz".index(config.up)
    bodies = Bodies.fit(groups, points.columns, points.samples, up)
    several = listed([one.name for one in bodies.individuals] + list(bodies.objects))
    log.warning(
        "%d points are taken relative to %s place, heading and size (data.positions)%s%s",
        len(points.names),
        "the body's" if len(groups) == 1 else "each body's",
        "" if up is None else f", with {'xyz'[up]} as the vertical (data.up)",
        "" if len(groups) == 1 else f". These move separately: {several}",
    )
    return bodies


def _vertical(samples: Sequence[Points], custom: int | None) -> int:
    """Recordings may have origins of their own, so each is centred first. Rows that leap away are left out."""
    centred = [x - quantiles(x.reshape(-1, 3), [0.5]) for x in samples]
    proportions = Proportions.fit(samples)
    points = proportions.without_strays(at_one_zoom(centred))
    apart = np.fmin.reduce(np.linalg.norm(points, axis=2), axis=1)
    return vertical_axis(points[apart <= 3 * np.nanquantile(apart, 0.95) + proportions.span], custom)
