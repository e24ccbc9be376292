"""Points of a body, made independent of where it stands and which way it faces."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Complex, Float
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
        flat = body._flat(usual)
        along = np.exp(0.5j * np.angle(np.sum(weights * flat**2)))  # the long axis becomes the first
        along *= np.copysign(1, np.sum((flat / along).real ** 3))
        return replace(body, usual=_tuples(body._turned(usual, 1 / along)))

    @property
    def axes(self) -> int:
        return 2 if self.up is None else 3

    @property
    def resolution(self) -> float:
        return 0.01 * float(np.sqrt(np.mean(np.square(self.usual))))

    def names(self, channels: Sequence[str]) -> list[str]:
        return [*super().names(channels), *(f"body_velocity_{axis}" for axis in "xyz"[: self.axes]), "body_turning"]

    def align(self, points: Points) -> tuple[Points, Float[np.ndarray, "rows axes"], Complex[np.ndarray, " rows"]]:
        """The points in the body's frame, its place, and its heading as a unit number. NaN without two points."""
        usual, seen = np.array(self.usual), np.isfinite(points).all(2)
        weights = seen * np.array(self.weights)
        weights = weights / np.where(seen.sum(1) >= 2, weights.sum(1), np.nan)[:, None]
        known = np.where(seen[..., None], points, 0)
        centre, usual_centre = np.einsum("rp,rpa->ra", weights, known), weights @ usual
        overlap = np.sum(weights * self._flat(known - centre[:, None]) * self._flat(usual).conj(), axis=1)
        heading = np.exp(1j * np.angle(overlap))
        place = centre - self._turned(usual_centre, heading)
        return self.seen_from(np.where(seen[..., None], points, np.nan), place, heading), place, heading

    def seen_from(
        self, points: Points, place: Float[np.ndarray, "#rows axes"], heading: Complex[np.ndarray, " #rows"]
    ) -> Points:
        return self._turned(points - place[:, None], heading.conj()[:, None])

    def forward(self, rows: Rows) -> Rows:
        aligned, place, heading = self.align(rows.reshape(len(rows), -1, self.axes))
        return np.column_stack([aligned.reshape(rows.shape), place, heading.real, heading.imag])

    def finish(self, frames: Rows, rate: float) -> Rows:
        place, heading = frames[:, len(self.columns) : -2], np.arctan2(frames[:, -1], frames[:, -2])
        velocity = self._turned(np.diff(place, axis=0), np.exp(-1j * heading[1:]))
        turning = (np.diff(heading) + np.pi) % (2 * np.pi) - np.pi
        return np.column_stack([frames[1:, : len(self.columns)], velocity * rate, turning * rate])

    def backward(self, features: Rows) -> Rows:
        return features[:, : len(self.columns)]

    @property
    def ground(self) -> tuple[int, int]:
        """The two horizontal axes, in the order that turning goes."""
        return (0, 1) if self.up is None else ((self.up + 1) % 3, (self.up + 2) % 3)

    def _flat(self, points: Float[np.ndarray, "*shape axes"]) -> Complex[np.ndarray, "*shape"]:
        return points[..., self.ground[0]] + 1j * points[..., self.ground[1]]

    def _turned(
        self, points: Float[np.ndarray, "*shape axes"], by: Complex[np.ndarray, "*#shape"]
    ) -> Float[np.ndarray, "*shape axes"]:
        flat, turned = self._flat(points) * by, points.astype(float)
        turned[..., self.ground[0]], turned[..., self.ground[1]] = flat.real, flat.imag
        return turned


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
