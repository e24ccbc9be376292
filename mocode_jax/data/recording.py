"""The types that every source of data yields."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

if TYPE_CHECKING:
    from mocode_jax.data.summary import Preparation

UNLABELLED = -1
KINECT_TORSO = (0, 1, 12, 16)
Purpose = Literal["train", "score", "group"]
"""Why data is loaded: to train or resume; to probe and report; or to fit groups to just what was trained on."""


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
    """One stretch of motion, in its own units."""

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

    def labelled(self, rows: Int[np.ndarray, " rows"]) -> "Recording":
        return replace(self, labels=self.by_frame(rows), row_labels=None if self.frame_of_row is None else rows)


@dataclass(frozen=True)
class Dataset:
    """Recordings to learn from, and others to score on."""

    train: Sequence[Recording]
    held_out: Sequence[Recording]
    classes: tuple[str, ...] = ()
    published: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Scores from the literature, by method."""
    caveat: str = ""
    """What a reader must know before comparing with `published`."""
    identity: str = ""
    """Stands for the training recordings where their values are computed, and so round differently by machine."""
    draw: Callable[[PRNGKeyArray], Float[Array, "frames channels"]] | None = None
    """Makes a fresh example on the device. Steps then use it, and `train` serves to fit probes."""
    recording_classes: tuple[str, ...] = ()
    """The classes of whole recordings, such as skill, where frames have classes of their own."""
    pooled: bool = True
    """Whether frames are scored all together, not recording by recording."""
    preparation: "Preparation | None" = None
    check: Callable[[], None] | None = None
    """Refuses held-out recordings with a fault, such as other units."""
    basis: str = ""
    """A hash of the labels, subjects and held-out recordings: all that scores depend on, besides the model."""


def clip_recording(
    name: str, values: Float[np.ndarray, "time channels"], layout: Layout, rate: float, label: int, **attributes: int
) -> Recording:
    valid = np.ones(len(values), bool)
    return Recording(name, values, valid, _coordinates(layout), rate, attributes=attributes, label=label, layout=layout)


@cache
def _coordinates(layout: Layout) -> tuple[str, ...]:
    return tuple(f"body{body}_joint{joint}_{'xyz'[axis]}" for body, joint, axis in np.ndindex(layout[:3]))
