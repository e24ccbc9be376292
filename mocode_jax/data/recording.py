"""The types that every source of data yields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Float, Int

UNLABELLED = -1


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
    """Indices into the dataset's classes, or `UNLABELLED`. Only probes read them."""
    attributes: Mapping[str, int | str] = field(default_factory=dict)
    """Facts about the whole recording, such as `subject`."""

    def __post_init__(self) -> None:
        if self.values.ndim != 2 or self.values.shape[1] != len(self.channels):
            raise ValueError(f"{self.name}: expected values [time, {len(self.channels)}], got {self.values.shape}")
        for name in ("valid", "targets", "labels"):
            if (array := getattr(self, name)) is not None and len(array) != len(self):
                raise ValueError(f"{self.name}: {name} has {len(array)} frames and values has {len(self)}")

    def __len__(self) -> int:
        return len(self.values)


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
