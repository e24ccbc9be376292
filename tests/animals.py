"""Synthetic animals and wearables, whose true poses and faults are known."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from mocode_jax.io.table import Table

PARTS = ("nose", "neck", "back", "tail")
IMU = tuple(f"{sensor}_{axis}" for sensor in ("acc", "gyro") for axis in "xyz")


def drift(rng, shape, width):
    x = gaussian_filter1d(rng.normal(size=shape), width, axis=0)
    return x / x.std()


def mouse(seed, rows=900, softness=0.25):
    """`[rows, 4, 2]`: a body 10 long that stretches and bends, and roams an arena many times its size."""
    rng = np.random.default_rng(seed)
    bones = np.exp(softness * drift(rng, (rows, 4), 6) + 0.3j * drift(rng, (rows, 4), 6)) * [0, 2, 4, 4]
    place = 200 + 200j + 30 * drift(rng, (rows, 2), 60) @ [1, 1j]
    points = place[:, None] - bones.cumsum(1) * np.exp(2j * drift(rng, (rows, 1), 40))
    return np.stack([points.real, points.imag], axis=2)


def keypoints(points, names=PARTS, name="t"):
    channels = names and tuple(f"{point}_{axis}" for point in names for axis in "xyz"[: points.shape[2]])
    return Table(name, points.reshape(len(points), -1).astype("f"), channels, rate=30, axes=points.shape[2])


def imu(seed, seconds=60, active=True, gravity=(1, 0, 0)):
    """`[rows, 6]` at 50 Hz, in g and radians a second: bouts of walking between rests."""
    rng, time = np.random.default_rng(seed), np.arange(50 * seconds)[:, None] / 50
    phase = 2 * np.pi * rng.uniform(1.6, 2) * time + [0, 1, 2.5, 0.7, 1.9, 3]
    swing = rng.uniform(0.8, 1.2, 6) * [0.4, 0.15, 0.25, 0.5, 1.1, 0.3] * np.sin(phase * [1, 0.5, 1, 0.5, 1, 0.5])
    moving = active * (np.sin(time / 3 + seed) > -0.5)
    return (np.r_[gravity, 0, 0, 0] + moving * swing + rng.normal(0, 0.01, swing.shape)).astype("f")


def wearable(values, name="t", channels=IMU):
    return Table(name, values, channels, rate=50)
