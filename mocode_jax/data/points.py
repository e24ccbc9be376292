"""Channels that are the coordinates of points, known by their names."""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from mocode_jax.data.table import channel_key

Points = Float[np.ndarray, "rows points axes"]

_POINT = re.compile(
    r"(?P<point>.*?)[\s_.:\[-]*(?P<axis>[xyz])\]?\s*([(\[].*)?|(?P<first>[xyz])[\s_.:-]*(?P<rest>.+)", re.I
)
_SENSOR = re.compile(
    r"acc|gyr|veloc|rotat|angle|angular|force(?!ps)|moment|torque|quat|euler|orient|grav|magn|gaze|stick"
    r"|\b(mag|vel|rot|imu|cop|grf|tilt|sensor)\b|^[agmqw]( \d+)?$"
)
PLACEHOLDERS = (0, -1)
"""What trackers write on every axis of a point that they have lost."""


def named_points(channels: Sequence[str]) -> dict[str, dict[str, int]]:
    """The column of each axis of each point or sensor, from names such as `nose_x` or `x1`."""
    spelling, named = dict[str, str](), dict[str, dict[str, int]]()
    for i, channel in enumerate(channels):
        if found := _POINT.fullmatch(channel):
            name = found["rest"] or found["point"]
            name = spelling.setdefault(channel_key(name), name)
            named.setdefault(name, {})[(found["first"] or found["axis"]).lower()] = i
    return {name: axes for name, axes in named.items() if {"x", "y"} <= set(axes)}


def sensor_columns(channels: Sequence[str]) -> list[list[int]]:
    """The axes of each sensor, and each other channel alone. Channels without names come in threes, if they can."""
    if len(channels) % 3 == 0 and all(name.startswith("channel_") for name in channels):
        return np.arange(len(channels)).reshape(-1, 3).tolist()
    grouped, by_stem = [sorted(axes.values()) for axes in named_points(channels).values()], dict[str, list[int]]()
    for i in sorted(set(range(len(channels))).difference(*grouped)):  # acc_1, or ankle_acc_forward
        by_stem.setdefault(" ".join(words(channels[i])[:-1]), []).append(i)
    grouped += [own for stem, own in by_stem.items() if len(own) == 3 and is_sensor(stem)]
    return sorted(grouped + [[i] for i in set(range(len(channels))).difference(*grouped)])


def words(name: str) -> list[str]:
    """ "rat1_leftEar" as rat, 1, left and ear."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def is_sensor(name: str) -> bool:
    """Whether the name is that of something else with axes, such as an accelerometer."""
    return bool(_SENSOR.search(" ".join(words(name))))


def at_placeholder(points: Float[np.ndarray, "*shape axes"]) -> Bool[np.ndarray, "*shape"]:
    return np.logical_or.reduce([(points == value).all(-1) for value in PLACEHOLDERS])
