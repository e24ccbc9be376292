"""Synthetic, labelled gait: the joint angles of two legs, for trying the library with no download."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
from jaxtyping import Float, Int
from msgspec import Meta

from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import Split
from mocode_jax.datasets.base import Benchmark, Corpus, DataConfig, Request
from mocode_jax.settings.registry import register_dataset

RATE = 30.0
CHANNELS = tuple(f"{side}_{joint}" for side in ("left", "right") for joint in ("hip", "knee", "ankle"))


class Activity(NamedTuple):
    """Hip, knee and ankle each swing about a posture, in degrees, with a delay in cycles."""

    cycles_per_second: float
    posture: tuple[float, float, float]
    swing: tuple[float, float, float]
    delay: tuple[float, float, float]
    between_legs: float = 0.5


ACTIVITIES = {
    "standing": Activity(0.3, (5, 8, 0), (1, 1, 1), (0, 0, 0), between_legs=0),
    "walking": Activity(0.9, (12, 24, 0), (20, 26, 10), (0, 0.75, 0.4)),
    "running": Activity(1.4, (16, 34, 2), (28, 40, 18), (0, 0.7, 0.25)),
    "stairs up": Activity(0.75, (24, 36, 4), (24, 34, 12), (0, 0.95, 0.15)),
    "stairs down": Activity(0.85, (16, 34, 4), (12, 34, 20), (0, 0.85, 0.55)),
    "hopping": Activity(1.5, (16, 30, 2), (14, 26, 20), (0, 0, 0.05), between_legs=0),
}


@register_dataset("gait")
class GaitConfig(DataConfig, frozen=True):
    subjects: Annotated[int, Meta(ge=4, le=1000)] = 12
    recordings: Annotated[int, Meta(ge=1, le=100)] = 4
    seconds: Annotated[float, Meta(ge=1, le=600)] = 60.0
    variety: Annotated[float, Meta(ge=0, le=10)] = 0.0

    def read(self, request: Request) -> Corpus:
        """The first quarter of the subjects is the test set, and the second the validation set."""
        names, subjects, quarter = np.array([*ACTIVITIES], object), range(1, self.subjects + 1), self.subjects // 4
        takes = (
            generate_gait(subject, take, self.seconds, self.variety)
            for subject in subjects
            for take in range(self.recordings)
        )
        tables = [replace(take.table(), labels=names[take.labels]) for take in takes]
        splits = tuple(Split.where(tables, "subject", subjects[i : i + quarter]) for i in (0, quarter))
        return Corpus(tables, Benchmark(tuple(ACTIVITIES), (), splits, identity=lambda _: "generated"))


def generate_gait(subject: int, take: int, seconds: float, variety: float = 0.0) -> Recording:
    """One recording. Subjects differ in tempo and range of motion, and takes in how the sensors sit.

    With `variety`, each subject's sensors also have gains and offsets of their own, which outweigh the activities.
    """
    person, rng = np.random.default_rng([0, subject]), np.random.default_rng([1, subject, take])
    tempo, reach = person.uniform(0.85, 1.15), person.uniform(0.8, 1.2, (2, 3))
    labels = _bouts(round(seconds * RATE * rng.uniform(0.8, 1.2)), rng)
    cadence, posture, swing, delay, between_legs = (
        np.array(column, float)[labels] for column in zip(*ACTIVITIES.values(), strict=True)
    )
    cycles = np.cumsum(_ease(cadence) * tempo * (1 + _ease(rng.normal(0, 0.2, len(labels))))) / RATE
    phase = 2 * np.pi * (cycles[:, None, None] - delay[:, None] + between_legs[:, None, None] * [[0], [1]])
    wave = np.cos(phase) + 0.25 * np.cos(2 * phase)
    angles = _ease(posture)[:, None] + reach * _ease(swing)[:, None] * wave + rng.normal(0, 4, (2, 3))
    angles = (angles + rng.normal(0, 1, angles.shape)).reshape(len(labels), -1).astype(np.float32)
    gain, offset = np.exp(0.4 * variety * person.normal(size=6)), 20 * variety * person.normal(size=6)
    angles = (angles * gain + offset).astype(np.float32)
    name, valid = f"gait_{subject:02}_{take:02}", np.ones(len(labels), bool)
    return Recording(name, angles, valid, CHANNELS, RATE, labels=labels, attributes={"subject": subject})


def _bouts(frames: int, rng: np.random.Generator) -> Int[np.ndarray, " frames"]:
    """Activities of 4 to 10 seconds, each different from the last."""
    count = int(frames / (4 * RATE)) + 1
    order = (rng.integers(len(ACTIVITIES)) + rng.integers(1, len(ACTIVITIES), count).cumsum()) % len(ACTIVITIES)
    return np.repeat(order, rng.integers(int(4 * RATE), int(10 * RATE), count))[:frames]


def _ease(x: Float[np.ndarray, "time *rest"], frames: int = 15) -> Float[np.ndarray, "time *rest"]:
    padded = np.pad(x, [(frames // 2, frames // 2)] + [(0, 0)] * (x.ndim - 1), mode="edge")
    return np.lib.stride_tricks.sliding_window_view(padded, frames, axis=0).mean(-1)
