"""From channels to signals that suit their kind: a body's distances and speeds, and a sensor's magnitude."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mocode_jax.data.preprocessing.bodies import Bodies, Individual
from mocode_jax.data.preprocessing.preprocessor import AnyPart
from mocode_jax.data.stats import Normalization
from mocode_jax.io.points import sensor_columns

PAIRS = 50
"""About the most distances that are taken within a body, or between two."""
FLOOR = 0.1
"""Added to a speed in body lengths a second, or a distance in body lengths, before its logarithm is taken."""


class BodyChannels(NamedTuple):
    """Where one individual's features are."""

    individual: Individual
    pose: Int[np.ndarray, "points axes"]
    velocity: Int[np.ndarray, " axes"]
    turning: int
    others: Int[np.ndarray, " between"]
    """What it sees of its neighbours, the nearest first, and then of objects."""

    @property
    def all(self) -> Int[np.ndarray, " channels"]:
        return np.r_[self.pose.ravel(), self.velocity, self.turning, self.others]


@dataclass(frozen=True)
class Signals:
    parts: tuple[AnyPart, ...]
    columns: tuple[str, ...]
    rate: float
    """These three are the preprocessing's."""
    normalization: Normalization

    @cached_property
    def bodies(self) -> list[BodyChannels]:
        found, start = [], 0
        for part in self.parts:
            if isinstance(part, Bodies):
                own = start
                for one in part.individuals:
                    ends = own + np.cumsum([len(one.body.columns), part.axes, 1, part.between])
                    pose, velocity, turning, others = map(np.arange, [own, *ends], ends)
                    found.append(BodyChannels(one, pose.reshape(-1, part.axes), velocity, int(turning[0]), others))
                    own = ends[-1]
            start += len(part.names(self.columns))
        return found

    @property
    def channels(self) -> int:
        return len(self.normalization.mean)

    def in_units(self, inputs: Float[Array, "time channels"]) -> Float[Array, "time channels"]:
        return inputs * np.array([self.normalization.scale], np.float32) + np.array(
            [self.normalization.mean], np.float32
        )

    def __call__(self, x: Float[Array, "time channels"]) -> Float[Array, "time-1 signals"]:
        """`x` is in the data's units. Its first frame only gives the speeds of the second."""
        plain = np.setdiff1d(range(self.channels), [i for body in self.bodies for i in body.all])
        names = [name for part in self.parts for name in part.names(self.columns)]
        triples = [plain[own] for own in sensor_columns([names[i] for i in plain]) if len(own) == 3]
        found = [x[1:, plain], _length(_axes(x[1:], np.array(triples, int).reshape(-1, 3)))]
        for body in self.bodies:
            found += _of_body(x, body, self.rate)
            found.append(x[1:, body.others[len(body.velocity) + 3 :] if len(self.bodies) == 2 else body.others])
        if len(self.bodies) == 2:
            found.append(_between(x[1:], *self.bodies))
        return jnp.concatenate(found, axis=1)


def _of_body(x: Float[Array, "time channels"], body: BodyChannels, rate: float) -> Iterator[Array]:
    """Its velocity and turning, the distances between its points and their speeds over the ground.

    In a plane, distances fix the pose. In space a sample of them does not, so the coordinates follow.
    """
    shape, span = body.individual.body, body.individual.proportions.span
    poses, velocity, turning = _axes(x, body.pose, span), x[1:, body.velocity] / span, x[1:, body.turning, None]
    pose, (forward, sideways) = [axis[1:] for axis in poses], shape.ground
    first, second = _some(list(combinations(range(len(body.pose)), 2)), len(body.pose), len(body.pose))
    velocities = [jnp.diff(axis, axis=0) * rate + velocity[:, i, None] for i, axis in enumerate(poses)]
    velocities[forward] -= turning * pose[sideways]
    velocities[sideways] += turning * pose[forward]
    yield jnp.arcsinh(jnp.concatenate([3 * velocity, turning], axis=1))
    yield _length([_product(axis, first - second) for axis in pose])
    yield jnp.log(_length(velocities) + FLOOR)
    if shape.up is not None:
        yield from pose


def _between(x: Float[Array, "time channels"], one: BodyChannels, other: BodyChannels) -> Float[Array, "time pairs"]:
    """The distances from one body's points to the other's. This undoes `Individual.egocentric`."""
    (forward, sideways), span = one.individual.body.ground, one.individual.proportions.span
    own, theirs = _axes(x, one.pose, span), _axes(x, other.pose, span)
    *offset, nearness, cos, sin = (x[:, i, None] for i in one.others[: len(own) + 3])
    along, across = theirs[forward], theirs[sideways]
    theirs[forward], theirs[sideways] = cos * along - sin * across, sin * along + cos * across
    theirs = [axis + shift / jnp.maximum(nearness, 1e-3) for axis, shift in zip(theirs, offset, strict=True)]
    first, second = _some(list(np.ndindex(len(one.pose), len(other.pose))), len(one.pose), len(other.pose))
    return jnp.log(
        _length([_product(a, first) - _product(b, second) for a, b in zip(own, theirs, strict=True)]) + FLOOR
    )


def _axes(x: Float[Array, "time channels"], columns: Int[np.ndarray, "points axes"], unit: float = 1) -> list[Array]:
    """`[time, points]` for each axis. XLA is many times slower on a last axis of two or three."""
    return [x[:, own] / unit for own in columns.T]


def _length(axes: list[Array]) -> Array:
    return jnp.sqrt(sum(map(jnp.square, axes)))


def _product(x: Float[Array, "time points"], choice: Float[np.ndarray, "points pairs"]) -> Float[Array, "time pairs"]:
    return jnp.matmul(x, choice, precision="highest")


def _some(pairs: list[tuple[int, ...]], *points: int) -> list[Float[np.ndarray, "_ pairs"]]:
    """An even sample of pairs, but enough for each point to be in several. Each side is a one-hot matrix."""
    chosen = np.linspace(0, len(pairs) - 1, min(len(pairs), max(PAIRS, 2 * points[0]))).astype(int)
    return [
        np.eye(size, dtype=np.float32)[:, side] for size, side in zip(points, np.array(pairs)[chosen].T, strict=True)
    ]
