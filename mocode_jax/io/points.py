"""Channels that are the coordinates of points, known by their names."""

import re
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from mocode_jax.io.table import channel_key

Points = Float[np.ndarray, "rows points axes"]

_POINT = re.compile(
    r"(?![xyz][\s_.:-].*[^\s_.:-][xyz]$)"  # x_body
    r"(?P<point>.*?)[\s_.:\[-]*(?P<axis>[xyz])\]?([\s_.-]*(pos(ition)?|coord(inate)?|[cm]m|px|pixels?)|[\s_.-]m)*"
    r"\s*([(\[].*)?|(?P<first>[xyz])[\s_.:-]*(?P<rest>.+)",
    re.IGNORECASE,
)
_SENSOR = re.compile(
    r"\bacc|acc\b|accel|gyr|veloc|rotat|angle|angular|force(?!ps)|moment|torque|quat|euler|orient|grav|magn|gaze|stick"
    r"|\b(mag|vel|rot|imu|cop|grf|tilt|sensor)\b"
)
NINES = (999, 9999, 99_999, 999_999)
"""What loggers write for a value that they do not have, with either sign."""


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


def are_sensors(names: Sequence[str]) -> list[bool]:
    """`ax`, `gx` and `mx` are those of an IMU, unless other points are named by letters too."""
    letters = {found[1] if (found := re.fullmatch(r"([agmqw])\W?\d*", name.casefold())) else "" for name in names}
    return [is_sensor(name) or ("a" in letters and "" not in letters and len(letters) > 1) for name in names]


def at_placeholder(points: Float[np.ndarray, "*shape axes"]) -> Bool[np.ndarray, "*shape"]:
    """Trackers write one value on every axis of a point that they have lost: 0, −1, −9999 or a huge one."""
    xp, first, alike = points.__array_namespace__(), points[..., 0], (points == points[..., :1]).all(-1)
    if xp is np and not alike.any():
        return alike
    return alike & ((first == 0) | (first == -1) | xp.isin(abs(first), xp.asarray(NINES)) | (abs(first) >= 1e6))
