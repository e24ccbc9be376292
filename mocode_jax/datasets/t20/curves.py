"""The twenty curves of Trajectory20 (Xu, Shen, Wong and Kankanhalli, 2021)."""

import functools
from itertools import pairwise

import numpy as np
from jaxtyping import Float
from numpy import cos, sin

POINTS = 640
BRANCH_POINTS = 500
"""Cubics are traced at equal steps in x, which leaves small gaps where they are steep, as in the authors' data."""
CLOSED = 9
"""The curves before this one are closed."""

Curve = Float[np.ndarray, "points 2"]


@functools.cache
def curves() -> dict[str, Curve]:
    """By name, in the order of their labels."""
    t, s = np.linspace(0, 2 * np.pi, POINTS), np.linspace(-1, 1, POINTS)
    hippopede = np.sqrt(38 * (10 - 9.5 * sin(t) ** 2))
    heart = 13 * cos(t) - 5 * cos(2 * t) - 2 * cos(3 * t) - cos(4 * t)
    half = np.sqrt(np.linspace(0, 4, 2 * POINTS))
    nodal = np.r_[-half[::-1], half]

    def bell(start: float, stop: float, sign: int) -> Curve:
        t = np.linspace(start, stop, BRANCH_POINTS)
        return np.c_[17.483 * t, sign * 10.1255 * np.sqrt((t**3 + 2).clip(0))]

    def loop(start: float, stop: float, sign: int) -> Curve:
        t = np.linspace(start, stop, BRANCH_POINTS)
        t = t[abs(t + 1) > 1e-6]  # a removable 0/0
        return np.c_[10 * t, 7.1429 * (2 + sign * np.sqrt((6 * t**2 + t**3 - t**4).clip(0))) / (t + 1)]

    return {
        "triangle": _polygon((0, 0), (50, 0), (25, 50)),
        "rectangle": _polygon((0, 0), (50, 0), (50, 50), (0, 50)),
        "pentagon": _polygon((0, 0), (32.48, 0), (42.51, 30.89), (16.24, 49.98), (-10.03, 30.89)),
        "hexagon": _polygon((0, 0), (25, 0), (37.5, 21.65), (25, 43.3), (0, 43.3), (-12.5, 21.65)),
        "astroid": 25 * np.c_[cos(t) ** 3, sin(t) ** 3],
        "circle": 25 * np.c_[sin(t), cos(t)],
        "hippopede": np.c_[1.25 * hippopede * cos(t), 2.5 * hippopede * sin(t)],
        "lemniscate": 25 * np.c_[sin(t), sin(2 * t)],
        "heart": np.c_[25 * sin(t) ** 3, 1.7287 * heart],
        "spiral": (25 - 3 * t[:, None]) * np.c_[cos(2 * t), sin(2 * t)],
        "sine": np.c_[7.9677 * t, 25 * sin(t)],
        "rectified sine": np.c_[7.9677 * t, 50 * abs(sin(t))],
        "tanh": 25 * np.c_[s, np.tanh(4 * s)],
        "line": 25 * np.c_[s + 1, s + 1],
        "parabola": np.c_[25 * s, 50 * s**2],
        "bell": _evenly(bell(1.6, -1.25992, 1), bell(-1.25992, 1.6, -1)),
        "cusp": np.c_[50 * s**2, 25 * s**3],
        "nodal cubic": _evenly(12.5 * np.c_[nodal**2 - 2, nodal**3 - 3 * nodal]),
        "serpentine": np.c_[8.3333 * (72 * s / (144 * s**2 + 1) - 1), 2.0833 * 12 * s],
        "looped cubic": _evenly(
            loop(-1.9595, -2, 1), loop(-2, 0, -1), loop(0, 3, 1), loop(3, 0, -1), loop(0, -0.31428, 1)
        ),
    }


def _polygon(*corners: tuple[float, float]) -> Curve:
    return _evenly(*(np.linspace(*side, 20 * POINTS) for side in pairwise([*corners, corners[0]])))


def _evenly(*pieces: Curve) -> Curve:
    """The pieces' points that are nearest to equal arc lengths."""
    path = np.concatenate(pieces)
    length = np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()]
    return path[np.searchsorted((length[:-1] + length[1:]) / 2, np.linspace(0, length[-1], POINTS))]
