"""What working sensors gave in training, and what is wrong with those of another recording."""

from collections.abc import Sequence

import msgspec
import numpy as np
from jaxtyping import Bool, Float

from mocode_jax.data.checks.levels import Level, fit_levels, log_deviations
from mocode_jax.data.checks.swaps import Gaussians
from mocode_jax.data.checks.windows import MOST, Windows
from mocode_jax.data.recording import Recording
from mocode_jax.io.points import sensor_columns, words
from mocode_jax.io.table import listed

LEAST_WINDOWS, TRAINING_WINDOWS = 8, 8192
GRAVITIES = np.array([1, 9.81, 981, 1000])
UNITS_APART = 4.0
"""Posture and activity change a magnitude by less than this, and a change of units by more."""


class Sensor(msgspec.Struct, frozen=True):
    """Three axes, or one channel. `columns` count the reference's."""

    columns: list[int]
    gravity: float
    """Of an accelerometer, in its units; otherwise 0."""


class SensorReference(msgspec.Struct, frozen=True):
    """It covers the features that are no keypoints. No check fails a recording for being still."""

    columns: list[int]
    """Among a recording's."""
    names: list[str]
    scale: list[float]
    sensors: list[Sensor]
    analogue: list[bool]
    """Whether a channel keeps changing while the body moves, unlike a switch or a thermometer."""
    levels: list[Level]
    magnitudes: tuple[float, float] | None
    """The least and greatest size of the median channel, where offsets are most of it."""
    gaussians: Gaussians | None

    @classmethod
    def fit(cls, recordings: Sequence[Recording], columns: Sequence[int]) -> "SensorReference | None":
        recordings = recordings[:: 1 + len(recordings) // 1000]
        most = int(np.clip(TRAINING_WINDOWS // len(recordings), 8, 4 * MOST))
        every = [own for recording in recordings if (own := Windows.of(recording, columns, most)).size]
        if sum(own.size for own in every) < LEAST_WINDOWS or not columns:
            return None
        names = [recordings[0].channels[i] for i in columns]
        means, deviations = (np.concatenate([getattr(own, name) for own in every]) for name in ("means", "deviations"))
        scale = np.maximum(np.sqrt(means.var(0) + np.square(deviations).mean(0)), 1e-30).tolist()
        sensors = [Sensor(own, _gravity(every, own, names[own[0]])) for own in sensor_columns(names)]
        moving = [own for windows in every if (own := windows.moving(scale)).size]

        analogue, levels = np.zeros(len(names), bool), []
        if moving:
            repeats = np.concatenate([(np.diff(own.frames, axis=1) == 0).mean(1) for own in moving]).mean(0)
            analogue = (repeats < 0.5) & (np.mean([_stuck(own, scale) for own in moving], axis=0) < 0.1)
            logs = np.concatenate([log_deviations(own, scale) for own in moving])
            with_gravity = [i for own in sensors if own.gravity for i in own.columns]
            columns_of = [own.columns for own in sensors]
            levels = fit_levels(logs, names, columns_of, np.flatnonzero(analogue).tolist(), with_gravity)
        sizes, magnitudes = np.concatenate([_magnitudes(own, scale) for own in every]), None
        if np.mean(np.abs(means) > deviations) > 0.4 and sizes.max() < 20 * sizes.min():
            magnitudes = float(sizes.min()), float(sizes.max())
        subjects = {recording.attributes.get("subject", i) for i, recording in enumerate(recordings)}
        gaussians = Gaussians.fit(moving, scale, len(subjects))
        return cls(list(columns), names, scale, sensors, analogue.tolist(), levels, magnitudes, gaussians)

    def fault(self, recording: Recording) -> str:
        """The first thing that is wrong, or nothing."""
        if not (windows := Windows.of(recording, self.columns)).size:
            return ""
        moving = windows.moving(self.scale)
        stuck = _stuck(moving, self.scale) & self.analogue
        saturated = [i for own in self.sensors if not stuck[own.columns].all() for i in own.columns if stuck[i]]
        saturated = [i for i in saturated if _at_rail(moving.frames[..., i])]
        if dead := [i for i in np.flatnonzero(stuck).tolist() if i not in saturated]:
            return f"{self._named(dead)} stuck or missing while the other channels move"
        swap = self.gaussians and not saturated and self.gaussians.swapped(moving, [s.columns for s in self.sensors])
        if swap:
            return f"{' and '.join(listed([self.names[i] for i in own]) for own in swap)} seem to be swapped"
        return self._other_gravity(windows) or self._other_level(moving, saturated) or self._other_magnitude(windows)

    def is_still(self, recording: Recording) -> bool:
        return not Windows.of(recording, self.columns).moving(self.scale).size

    def _other_gravity(self, windows: Windows) -> str:
        for sensor in self.sensors:
            found = float(np.median(np.linalg.norm(windows.means[:, sensor.columns], axis=1)))
            if sensor.gravity and not 1 / UNITS_APART < found / sensor.gravity < UNITS_APART:
                return (
                    f"{self._named(sensor.columns)} dead or in other units: gravity measures {found:.3g}, "
                    f"and {sensor.gravity:.3g} in training"
                )
        return ""

    def _other_magnitude(self, windows: Windows) -> str:
        """Channels that are all small may be those of someone still, unless they trace a motion of their own size."""
        if not self.magnitudes:
            return ""
        size, (least, most) = float(np.median(_magnitudes(windows, self.scale))), self.magnitudes
        variance = np.square(windows.deviations / self.scale).mean()
        noise = np.square(np.diff(windows.frames, axis=1) / self.scale).mean()
        if size > UNITS_APART * most or (UNITS_APART * size < least and variance > max(noise, 0.04 * size**2)):
            return f"{self._named(range(len(self.names)))} in other units: {_times(size / np.sqrt(least * most))}"
        return ""

    def _other_level(self, moving: Windows, saturated: Sequence[int]) -> str:
        if moving.size < 2:
            return ""
        logs = log_deviations(moving, self.scale)
        changes = [
            (level.change(logs), level.columns) for level in self.levels if set(level.columns).isdisjoint(saturated)
        ]
        change, columns = max(changes, key=lambda x: abs(x[0]) * len(x[1]) ** 0.25, default=(0, []))
        return f"{self._named(columns)} dead or in other units: {_times(np.exp(change))}" if change else ""

    def _named(self, columns: Sequence[int]) -> str:
        return f"{listed([self.names[i] for i in columns])} {'are' if len(columns) > 1 else 'is'}"


def _gravity(recordings: Sequence[Windows], columns: list[int], name: str) -> float:
    """An accelerometer's mean has one length in most windows, whichever way it points."""
    lengths = [np.linalg.norm(own.means[:, columns], axis=1) for own in recordings]
    usual = float(np.quantile([np.median(own) for own in lengths], 0.5, method="lower"))
    steady = np.mean([np.mean(np.abs(own - np.median(own)) < 0.15 * np.median(own)) for own in lengths]) > 0.75
    known = "acc" in name.casefold() or "a" in words(name) or (np.abs(usual / GRAVITIES - 1) < 0.1).any()
    return usual if len(columns) == 3 and steady and known else 0.0


def _stuck(moving: Windows, scale: Sequence[float]) -> Bool[np.ndarray, " channels"]:
    """Whether a channel stands still for a twentieth of the motion and 10 s of it; or for a third, if there is less."""
    frozen = (moving.deviations < 1e-5 * np.array(scale)).sum(0)
    return frozen >= max(1, min(5, moving.size / 3), moving.size / 20)


def _at_rail(values: Float[np.ndarray, "windows time"]) -> bool:
    """One axis that sits at the end of its converter's range is saturated, as happens to working sensors."""
    return bool(np.isin(np.abs(values).max().round(), [2**bits - less for bits in (11, 15, 23) for less in (0, 1)]))


def _magnitudes(windows: Windows, scale: Sequence[float]) -> Float[np.ndarray, " windows"]:
    return np.median(np.hypot(windows.means, windows.deviations) / scale, axis=1)


def _times(ratio: float) -> str:
    return (
        f"about {float(f'{max(ratio, 1 / ratio):.2g}'):g} times as {'large' if ratio > 1 else 'small'} as in training"
    )
