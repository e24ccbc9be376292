"""Points of a body, made independent of where it stands and which way it faces."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from jaxtyping import Float
from msgspec.structs import replace

from mocode_jax.data.preprocessing.parts import Part, Rows
from mocode_jax.io.points import Points


class Body(Part, frozen=True, tag="body"):
    """Each row is moved, and turned about the vertical, to fit the usual pose as well as it can.

    The fit needs no names and any two points will do. What it takes out comes back as the body's
    velocity in its own frame and its rate of turning, which do not depend on the place either.
    """

    up: int | None
    """The vertical axis; None in a plane."""
    usual: tuple[tuple[float, ...], ...]
    """`[points, axes]`: the mean pose of the training data."""
    weights: tuple[float, ...]
    """Points that move little against the rest, such as the trunk's, count most."""

    @classmethod
    def fit(cls, columns: Sequence[int], points: Points, up: int | None) -> "Body":
        """Generalised Procrustes analysis, from the most complete row."""
        start = points[np.isfinite(points).sum((1, 2)).argmax()]
        start = start - np.nanmean(start, axis=0, keepdims=True)
        body = cls(tuple(columns), up, _tuples(np.nan_to_num(start)), tuple(1e-9 + np.isfinite(start).all(1)))
        for _ in range(4):
            aligned = np.ma.masked_invalid(body.align(points)[0])
            spread = aligned.var(0).sum(1).filled(np.inf)
            floor = np.mean(spread[spread < np.inf]) / 4 + (body.resolution + 1e-12) ** 2
            weights, usual = 1e-9 + floor / (spread + floor), aligned.mean(0).filled(0)
            usual -= np.average(usual, axis=0, weights=weights)[None]
            body = replace(body, usual=_tuples(usual), weights=tuple(weights.tolist()))
        flat = usual[:, body.ground[0]] + 1j * usual[:, body.ground[1]]
        along = np.exp(0.5j * np.angle(np.sum(weights * flat**2)))  # the long axis becomes the first
        along *= np.copysign(1, np.sum((flat / along).real ** 3))
        return replace(body, usual=_tuples(body.turned(usual, -np.angle(along))))

    @property
    def axes(self) -> int:
        return 2 if self.up is None else 3

    @property
    def resolution(self) -> float:
        return 0.01 * float(np.sqrt(np.mean(np.square(self.usual))))

    def names(self, channels: Sequence[str]) -> list[str]:
        return [*super().names(channels), *(f"body_velocity_{axis}" for axis in "xyz"[: self.axes]), "body_turning"]

    def align(self, points: Points) -> tuple[Points, Float[np.ndarray, "rows axes"], Float[np.ndarray, " rows"]]:
        """The points in the body's frame, its place, and its heading in radians. NaN without two points."""
        xp, (usual, weights, turned) = points.__array_namespace__(), _template(self)
        seen = xp.isfinite(points).all(2)
        weights = seen * weights
        weights = weights / xp.where(seen.sum(1) >= 2, weights.sum(1), np.nan)[:, None]
        known = xp.where(seen[..., None], points, 0)
        centre = xp.einsum("rp,rpa->ra", weights, known)
        overlap = (weights[..., None] * (known - centre[:, None])).reshape(len(points), -1) @ turned
        heading = xp.atan2(overlap[:, 1], overlap[:, 0])
        place = centre - self.turned(weights @ usual, heading)
        return self.seen_from(xp.where(seen[..., None], points, np.nan), place, heading), place, heading

    def seen_from(
        self, points: Points, place: Float[np.ndarray, "#rows axes"], heading: Float[np.ndarray, " #rows"]
    ) -> Points:
        return self.turned(points - place[:, None], -heading[:, None])

    def forward(self, rows: Rows) -> Rows:
        xp, (aligned, place, heading) = rows.__array_namespace__(), self.align(rows.reshape(len(rows), -1, self.axes))
        return xp.concat(
            [aligned.reshape(rows.shape), place, xp.cos(heading[:, None]), xp.sin(heading[:, None])], axis=1
        )

    def finish(self, frames: Rows, rate: float) -> Rows:
        xp, place = frames.__array_namespace__(), frames[:, len(self.columns) : -2]
        heading = xp.atan2(frames[:, -1], frames[:, -2])
        velocity = self.turned(place[1:] - place[:-1], -heading[1:])
        turning = (heading[1:, None] - heading[:-1, None] + np.pi) % (2 * np.pi) - np.pi
        return xp.concat([frames[1:, : len(self.columns)], velocity * rate, turning * rate], axis=1)

    def backward(self, features: Rows) -> Rows:
        return features[:, : len(self.columns)]

    @property
    def ground(self) -> tuple[int, int]:
        """The two horizontal axes, in the order that turning goes."""
        return (0, 1) if self.up is None else ((self.up + 1) % 3, (self.up + 2) % 3)

    def turned(
        self, points: Float[np.ndarray, "*shape axes"], angle: Float[np.ndarray, "*#shape"]
    ) -> Float[np.ndarray, "*shape axes"]:
        """About the vertical."""
        xp, (first, second) = points.__array_namespace__(), self.ground
        cos, sin, axes = (
            xp.cos(angle)[..., None],
            xp.sin(angle)[..., None],
            [points[..., i : i + 1] for i in range(self.axes)],
        )
        axes[first], axes[second] = cos * axes[first] - sin * axes[second], sin * axes[first] + cos * axes[second]
        return xp.concat(axes, axis=-1)


@lru_cache(64)
def _template(body: Body) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The usual pose and the weights as arrays; and that pose on the ground, as it is and after a quarter turn."""
    usual = np.array(body.usual)
    flat = usual * np.isin(range(body.axes), body.ground)
    return usual, np.array([body.weights]), np.stack([flat.ravel(), body.turned(flat, np.array(np.pi / 2)).ravel()], 1)


def vertical_axis(points: Float[np.ndarray, "rows points 3"], custom: int | None) -> int:
    """The axis along which the body has most extent that lasts, and travels least.

    The format's `custom` gives way only to a body that is plainly upright along another.
    """
    known = np.ma.masked_invalid(points)
    centre = known.mean(1, keepdims=True)
    offsets = known - centre
    lasting = np.square(offsets.mean(0)).mean(0)
    scores = lasting - offsets.var(0).mean(0) - centre.var(0)[0]
    best = int(np.argmax(scores))
    return best if custom is None or scores[best] > 2 * (lasting.sum() - lasting[best]) else custom


def _tuples(array: Float[np.ndarray, "points axes"]) -> tuple[tuple[float, ...], ...]:
    return tuple(map(tuple, array.tolist()))
