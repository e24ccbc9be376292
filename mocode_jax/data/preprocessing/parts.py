"""Kinds of channel. Each turns its columns into features that are safe to average, and back.

What leads from rows to features takes its functions from the array's namespace. It thus runs on NumPy arrays for
files and streams, and JAX can trace it for export.
"""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from jaxtyping import Float
from scipy.spatial.transform import Rotation as Rotations

Rows = Float[np.ndarray, "rows columns"]


class Part(msgspec.Struct, frozen=True, tag_field="kind"):
    """As it stands, a part passes its columns through."""

    columns: tuple[int, ...]

    def names(self, channels: Sequence[str]) -> list[str]:
        return [channels[i] for i in self.columns]

    def start(self) -> Callable[[Rows], Rows]:
        """What is applied to the rows of one recording, piece by piece, before resampling."""
        return self.forward

    def forward(self, rows: Rows) -> Rows:
        """That, for a part that treats each row alone."""
        return rows

    def finish(self, frames: Rows, rate: float) -> Rows:
        """Applied after resampling. `frames` begins with the frame before, for which nothing is returned."""
        return frames[1:]

    def backward(self, features: Rows) -> Rows:
        return features

    @property
    def resolution(self) -> float:
        """Variation below this is rounding or noise, which standardising must not blow up."""
        return 0.0

    def resolutions(self, channels: Sequence[str], rate: float) -> list[float]:
        """Of each feature."""
        return [self.resolution] * len(self.names(channels))


class Plain(Part, frozen=True, tag="plain"):
    pass


class Angle(Part, frozen=True, tag="angle"):
    """One angle that wraps from `low + period` to `low`, as its cosine and sine."""

    low: float
    period: float

    def names(self, channels: Sequence[str]) -> list[str]:
        return [f"{channels[self.columns[0]]}_{function}" for function in ("cos", "sin")]

    def forward(self, rows: Rows) -> Rows:
        xp, radians = rows.__array_namespace__(), rows * (2 * np.pi / self.period)
        return xp.concat([xp.cos(radians), xp.sin(radians)], axis=1)

    def backward(self, features: Rows) -> Rows:
        angle = np.arctan2(features[:, 1:], features[:, :1]) * (self.period / (2 * np.pi))
        return (angle - self.low) % self.period + self.low

    @property
    def resolution(self) -> float:
        return 0.01


class Rotation(Part, frozen=True, tag="rotation"):
    """A row-major rotation matrix, as the rotation vector that leads to it from a usual orientation.

    That is continuous until the orientation is half a turn from the usual one.
    """

    name: str
    usual: tuple[float, ...]
    """A quaternion."""

    @classmethod
    def fit(cls, name: str, columns: Sequence[int], rows: Rows) -> "Rotation":
        matrices = rows[:, columns].reshape(-1, 3, 3)
        usual = Rotations.from_matrix(matrices[_proper(matrices)]).mean()
        return cls(tuple(columns), name, tuple(usual.as_quat().tolist()))

    def names(self, channels: Sequence[str]) -> list[str]:
        return [f"{self.name}_{axis}" for axis in "xyz"]

    def forward(self, rows: Rows) -> Rows:
        matrices = Rotations.from_quat(self.usual).as_matrix().T @ rows.reshape(-1, 3, 3)
        vectors, proper = np.full((len(rows), 3), np.nan), _proper(matrices)
        if proper.any():
            vectors[proper] = Rotations.from_matrix(matrices[proper], assume_valid=True).as_rotvec()
        return vectors

    def backward(self, features: Rows) -> Rows:
        return (Rotations.from_quat(self.usual) * Rotations.from_rotvec(features)).as_matrix().reshape(-1, 9)


def _proper(matrices: Float[np.ndarray, "rows 3 3"]) -> np.ndarray:
    return np.linalg.det(np.nan_to_num(matrices)) > 0.5
