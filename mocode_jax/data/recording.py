"""The types that every source of data yields."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from mocode_jax.io.table import UNLABELLED, Table

KINECT_TORSO = (0, 1, 12, 16)


class Layout(NamedTuple):
    """What channels that are coordinates stand for: bodies outermost, axes innermost. An absent body is NaN."""

    bodies: int
    joints: int
    axes: int
    torso: tuple[int, int, int, int] | None = None
    """The joints of the hip centre, the spine, the left hip and the right hip."""

    @property
    def size(self) -> int:
        return self.bodies * self.joints * self.axes


@dataclass(frozen=True, eq=False)
class Recording:
    """One sequence of frames, in its own units."""

    name: str
    values: Float[np.ndarray, "time channels"]
    valid: Bool[np.ndarray, " time"]
    """False where a frame is missing. Such frames count in no loss, statistic or score."""
    channels: tuple[str, ...]
    rate: float
    """Frames per second."""
    targets: Float[np.ndarray, "time outputs"] | None = None
    """What to reconstruct, where that is not `values`."""
    labels: Int[np.ndarray, " time"] | None = None
    """Indices into the dataset's classes, or `UNLABELLED`. Only probes and supervised baselines read them."""
    attributes: Mapping[str, int | str] = field(default_factory=dict)
    """Facts about the whole recording, such as `subject`."""
    label: int = UNLABELLED
    """The class of the whole recording. Likewise kept from self-supervised training."""
    layout: Layout | None = None
    frame_of_row: Int[np.ndarray, " rows"] | None = None
    """Where it was resampled from a table: the frame of each of the table's rows."""
    row_labels: Int[np.ndarray, " rows"] | None = None
    """Likewise: the label of each row. Scores are at the source's own rate."""

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or self.values.shape[1] != len(self.channels):
            raise ValueError(f"{self.name}: expected values [time, {len(self.channels)}], got {self.values.shape}")
        for name in ("valid", "targets", "labels"):
            if (array := getattr(self, name)) is not None and len(array) != len(self):
                raise ValueError(f"{self.name}: {name} has {len(array)} frames and values has {len(self)}")

    def __len__(self) -> int:
        return len(self.values)

    def by_row(self, x: np.ndarray) -> np.ndarray:
        """Something that is known for each frame, for each row of the source."""
        return x if self.frame_of_row is None else x[self.frame_of_row]

    def by_frame(self, x: np.ndarray) -> np.ndarray:
        """Something that is known for each row of the source, for each frame."""
        if self.frame_of_row is None:
            return x
        return x[np.searchsorted(self.frame_of_row, np.arange(len(self)))]

    @property
    def frame_labels(self) -> Int[np.ndarray, " time"]:
        """The labels that count: those of valid frames."""
        return np.where(self.valid, UNLABELLED if self.labels is None else self.labels, UNLABELLED)

    @property
    def truth(self) -> Int[np.ndarray, " rows"]:
        """The same for each row of the source."""
        labels = self.by_row(self.frame_labels)
        return labels if self.row_labels is None else np.where(self.by_row(self.valid), self.row_labels, UNLABELLED)

    def table(self) -> Table:
        """With NaN in missing frames."""
        whole = {} if self.label == UNLABELLED else {"label": self.label}
        values = np.where(self.valid[:, None], self.values, np.nan)
        return Table(self.name, values, self.channels, None, self.rate, self.labels, {**self.attributes, **whole})

    def labelled(self, rows: Int[np.ndarray, " rows"]) -> "Recording":
        return replace(self, labels=self.by_frame(rows), row_labels=None if self.frame_of_row is None else rows)


def clip_recording(
    name: str, values: Float[np.ndarray, "time channels"], layout: Layout, rate: float, label: int, **attributes: Any
) -> Recording:
    valid = np.ones(len(values), bool)
    return Recording(name, values, valid, coordinates(layout), rate, attributes=attributes, label=label, layout=layout)


@cache
def coordinates(layout: Layout) -> tuple[str, ...]:
    return tuple(f"body{body}_joint{joint}_{'xyz'[axis]}" for body, joint, axis in np.ndindex(layout[:3]))
