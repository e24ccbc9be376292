"""Keypoints of one animal or several: each in its own frame and at one size, with what lies between them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise

import msgspec
import numpy as np
from jaxtyping import Float

from mocode_jax.data.preprocessing.body import Body
from mocode_jax.data.preprocessing.parts import Part, Rows
from mocode_jax.data.preprocessing.size import Proportions, RunningMedian
from mocode_jax.io.points import Points

NEIGHBOURS = 3
"""Of more animals than this, each sees the nearest."""
LEAP = 5.0
"""No body moves this many times its span in one frame."""


class Individual(msgspec.Struct, frozen=True):
    name: str
    body: Body
    proportions: Proportions
    resolution: float
    """Of its pose. A point that moves less than this is rigid, and standardising must not blow up its noise."""

    @classmethod
    def fit(cls, name: str, columns: Sequence[int], samples: Sequence[Points], up: int | None) -> "Individual":
        proportions = Proportions.fit(samples)
        points = np.concatenate([proportions.without_strays(x / proportions.size(x)) for x in samples])
        body = Body.fit(columns, points := points[np.isfinite(points).all(2).sum(1) >= 2], up)
        most = np.ma.masked_invalid(body.align(points)[0]).std(0).max()
        return cls(name, body, proportions, float(np.clip(most / 3, body.resolution, 5 * body.resolution)))

    def forward(self, rows: Rows, median: Callable[[np.ndarray], np.ndarray]) -> Rows:
        """`Body.forward` at the usual size, but with the place in the recording's units; and then the size."""
        points, width = rows.reshape(len(rows), -1, self.body.axes), rows.shape[1]
        size = median(self.proportions.sizes(points))[:, None]
        x = self.body.forward(self.proportions.without_strays(points / size[..., None]).reshape(rows.shape))
        return rows.__array_namespace__().concat([x[:, :width], x[:, width:-2] * size, x[:, -2:], size], axis=1)

    def finish(self, frames: Rows, rate: float) -> Rows:
        xp, x, width = frames.__array_namespace__(), self.body.finish(frames[:, :-1], rate), len(self.body.columns)
        velocity = x[:, width:-1] / frames[1:, -1:]
        velocity = xp.where(_length(velocity) > LEAP * self.proportions.span * rate, np.nan, velocity)
        return xp.concat([x[:, :width], velocity, x[:, -1:]], axis=1)

    def place(self, frames: Rows) -> Float[np.ndarray, "frames axes"]:
        return frames[:, len(self.body.columns) : -3]

    def egocentric(self, frames: Rows, target: Float[np.ndarray, "frames axes"]) -> Float[np.ndarray, "frames axes+1"]:
        """Where `target` is in the body's frame, squeezed into the unit ball; and its nearness, from 0 to 1."""
        offset = self.body.seen_from(target[:, None], self.place(frames), _heading(frames))[:, 0]
        offset /= frames[:, -1:] * self.proportions.span
        nearness = 1 / (1 + _length(offset))
        return frames.__array_namespace__().concat([offset * nearness, nearness], axis=1)


class Bodies(Part, frozen=True, tag="bodies"):
    """Its columns are those of each individual, and then of each object.

    A body's size is the median of its sizes so far, so a stream needs to know nothing of the zoom in advance.
    """

    individuals: tuple[Individual, ...]
    objects: tuple[str, ...] = ()
    """Single points that move on their own."""

    @classmethod
    def fit(
        cls, groups: Mapping[str, list[int]], columns: Sequence[list[int]], samples: Sequence[Points], up: int | None
    ) -> "Bodies":
        """`groups` says which points go together, and `columns` where each point is in a row."""
        flat = {name: [column for i in own for column in columns[i]] for name, own in groups.items()}
        individuals = tuple(
            Individual.fit(name, flat[name], [points[:, own] for points in samples], up)
            for name, own in groups.items()
            if len(own) > 1
        )
        objects = tuple(name for name, own in groups.items() if len(own) == 1)
        order = (*(one.name for one in individuals), *objects)
        return cls(tuple(column for name in order for column in flat[name]), individuals, objects)

    @property
    def axes(self) -> int:
        return self.individuals[0].body.axes

    def names(self, channels: Sequence[str]) -> list[str]:
        names, relative = [], [*"xyz"[: self.axes], "nearness"]
        for one in self.individuals:
            names += [channels[i] for i in one.body.columns]
            names += [*(f"{one.name}_velocity_{axis}" for axis in "xyz"[: self.axes]), f"{one.name}_turning"]
            for rank in range(1, min(len(self.individuals), NEIGHBOURS + 1)):
                names += [f"{one.name}_neighbour{rank}_{what}" for what in (*relative, "heading_cos", "heading_sin")]
            names += [f"{one.name}_to_{name}_{what}" for name in self.objects for what in relative]
        return names

    def resolutions(self, channels: Sequence[str], rate: float) -> list[float]:
        each = []
        for one in self.individuals:
            each += [one.resolution] * len(one.body.columns) + [one.body.resolution * rate] * self.axes
            each += [0.01 * rate] + [0.01] * self.between
        return each

    def start(self) -> Callable[[Rows], Rows]:
        return partial(self.forward_by, medians=[RunningMedian().push for _ in self.individuals])

    def finish(self, frames: Rows, rate: float) -> Rows:
        *own, objects = self._split(frames, self.axes + 3)
        features = [x for i in range(len(own)) for x in self._features(i, own, objects[1:], rate)]
        return frames.__array_namespace__().concat(features, axis=1)

    def backward(self, features: Rows) -> Rows:
        """Each body in its own frame. Objects are NaN."""
        *own, _ = self._split(features, self.axes + 1 + self.between)
        poses = [one.body.backward(x) for one, x in zip(self.individuals, own, strict=True)]
        return np.hstack([*poses, np.full((len(features), len(self.objects) * self.axes), np.nan)])

    @property
    def between(self) -> int:
        """How many features say what one individual sees of the others and of the objects."""
        return min(len(self.individuals) - 1, NEIGHBOURS) * (self.axes + 3) + len(self.objects) * (self.axes + 1)

    def _split(self, rows: Rows, more: int) -> list[Rows]:
        """Each individual's columns with `more` that follow them, and then the rest."""
        ends = [0, *accumulate(len(one.body.columns) + more for one in self.individuals), rows.shape[1]]
        return [rows[:, start:stop] for start, stop in pairwise(ends)]

    def forward_by(self, rows: Rows, medians: Sequence[Callable[[np.ndarray], np.ndarray]]) -> Rows:
        """`medians` give the running median of each individual's sizes."""
        *own, objects = self._split(rows, 0)
        return rows.__array_namespace__().concat(
            [*map(Individual.forward, self.individuals, own, medians), objects], axis=1
        )

    def _features(self, index: int, frames: Sequence[Rows], objects: Rows, rate: float) -> Iterator[Rows]:
        xp, one, own = objects.__array_namespace__(), self.individuals[index], frames[index][1:]
        yield one.finish(frames[index], rate)
        others = []
        for other, theirs in zip(self.individuals, frames, strict=True):
            if other is not one:
                turn, place = (_heading(theirs[1:]) - _heading(own))[:, None], other.place(theirs[1:])
                others.append(xp.concat([one.egocentric(own, place), xp.cos(turn), xp.sin(turn)], axis=1))
        if len(others) > 1:
            seen = xp.stack(others)
            others = list(xp.take_along_axis(seen, xp.argsort(-seen[..., -3:-2], axis=0)[:NEIGHBOURS], axis=0))
        yield from others
        for start in range(0, objects.shape[1], self.axes):
            yield one.egocentric(own, objects[:, start : start + self.axes])


def _heading(frames: Rows) -> Float[np.ndarray, " frames"]:
    return frames.__array_namespace__().atan2(frames[:, -2], frames[:, -3])


def _length(vectors: Float[np.ndarray, "frames axes"]) -> Float[np.ndarray, "frames 1"]:
    return (vectors * vectors).sum(1, keepdims=True) ** 0.5
