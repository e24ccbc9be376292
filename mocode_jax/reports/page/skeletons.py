"""Keypoints as the page draws them: seen by a camera that follows the animals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float
from scipy.ndimage import gaussian_filter1d
from scipy.sparse.csgraph import minimum_spanning_tree

from mocode_jax.data.preprocessing.bodies import Bodies, Individual
from mocode_jax.data.preprocessing.body import vertical_axis
from mocode_jax.data.preprocessing.parts import Rows
from mocode_jax.data.preprocessing.preprocessor import Preprocessing
from mocode_jax.data.preprocessing.size import at_one_zoom, distance_quantiles, median
from mocode_jax.io.points import Points

AZIMUTH, ELEVATION = np.radians(30), np.radians(20)
MARGIN, FOLLOWING = 0.6, 0.4
"""The view's radius around a body, as a share of its span; and the seconds over which the camera is smoothed."""


@dataclass(frozen=True)
class Skeletons:
    individuals: Sequence[Individual]
    objects: Sequence[int]
    """The columns of points that move alone."""
    bones: list[list[int]]
    has_usual_heading: bool
    """Whether a body in a plane mostly points one way, as in a view from the side. It is then never turned."""

    @classmethod
    def fit(cls, preprocessing: Preprocessing, samples: Sequence[Rows]) -> "Skeletons | None":
        """From rows of each recording. None if they hold no keypoints."""
        bodies, objects = next((part for part in preprocessing.parts if isinstance(part, Bodies)), None), list[int]()
        if bodies:
            individuals = list(bodies.individuals)
            objects = list(bodies.columns[sum(len(one.body.columns) for one in individuals) :])
        elif len(columns := np.array(preprocessing.placeholders)) > 1:  # they were taken as they are
            points = [rows[:, columns] for rows in samples]
            up = vertical_axis(np.concatenate(points), None) if columns.shape[1] == 3 else None
            individuals = [Individual.fit("body", columns.ravel().tolist(), points, up)]
        else:
            return None
        bones, first = [], 0
        for one in individuals:
            short, usual, long = distance_quantiles(at_one_zoom([_points(one, rows) for rows in samples]))
            tree = minimum_spanning_tree(np.nan_to_num(usual + 2 * (long - short)))  # short and steady distances
            bones += (first + np.column_stack(tree.nonzero())).tolist()
            first += len(usual)
        headings = individuals[0].body.align(_points(individuals[0], np.concatenate(samples)))[2]
        return cls(individuals, objects, bones, bool(abs(np.nan_to_num(np.exp(1j * headings)).mean()) > 0.7))

    @property
    def width(self) -> int:
        return 2 * len(self.description()["owners"]) + 3

    def description(self) -> dict[str, Any]:
        axes = self.individuals[0].body.axes
        owners = [i for i, one in enumerate(self.individuals) for _ in range(len(one.body.columns) // axes)]
        return {"bones": self.bones, "owners": owners + [len(self.individuals)] * (len(self.objects) // axes)}

    def __call__(self, rows: Rows, rate: float, facing: slice | None = None) -> Float[np.ndarray, "frames width"]:
        """Each point's x and y, and then a background grid's x, y and spacing. All are from 0 to 1 across the view.

        The scene is turned so that the first body faces the usual way during the frames `facing`.
        """
        body, parts, spans = self.individuals[0].body, [], []
        for one in self.individuals:
            size = one.proportions.size((points := _points(one, rows))[:: 1 + len(rows) // 500])
            parts.append(size * one.proportions.without_strays(points / size))
            spans.append(size * one.proportions.span)
        angle = 0.0
        if facing and not (body.up is None and self.has_usual_heading):
            angle = -np.angle(np.nansum(np.exp(1j * body.align(parts[0][facing])[2])))
        parts.append(rows[:, list(self.objects)].reshape(len(rows), -1, body.axes))
        *seen, objects = (self._projected(points, angle) for points in parts)
        middles = np.stack([_filled((np.fmin.reduce(x, 1) + np.fmax.reduce(x, 1)) / 2) for x in seen])
        centre = np.nan_to_num(gaussian_filter1d(median(middles), FOLLOWING * rate, axis=0, mode="nearest"))
        apart = np.nan_to_num(np.abs(middles - centre[None])).max((0, 2))
        size = 2 * (MARGIN * max(spans) + gaussian_filter1d(apart, FOLLOWING * rate, mode="nearest"))[:, None]
        points = 0.5 + (np.concatenate([*seen, objects], axis=1) - centre[:, None]) / size[..., None]
        spacing = max(spans) / 3
        return np.hstack([points.reshape(len(rows), -1), -centre / spacing % 1, spacing / size])

    def _projected(self, points: Points, angle: float) -> Float[np.ndarray, "rows points 2"]:
        """y runs down the screen, as it does in a video."""
        body = self.individuals[0].body
        if body.up is None:
            return body.turned(points, np.array(angle))
        points, (across, away) = body.turned(points, np.array(angle - AZIMUTH)), body.ground
        height = points[..., body.up] * np.cos(ELEVATION) + points[..., away] * np.sin(ELEVATION)
        return np.stack([points[..., across], -height], axis=2)


def _points(one: Individual, rows: Rows) -> Points:
    return rows[:, one.body.columns].reshape(len(rows), -1, one.body.axes)


def _filled(x: Float[np.ndarray, "frames 2"]) -> Float[np.ndarray, "frames 2"]:
    known = np.flatnonzero(np.isfinite(x).all(1))
    return np.column_stack([np.interp(range(len(x)), known, axis[known]) for axis in x.T]) if len(known) else x
