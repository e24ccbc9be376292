"""Recordings to learn from and to score on, and how they were made of tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
from jaxtyping import Array, Float, PRNGKeyArray

from mocode_jax.data.manifest import Member
from mocode_jax.data.preprocessing.clip import ClipPreprocessing
from mocode_jax.data.preprocessing.preprocessor import Preprocessing
from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import Split
from mocode_jax.io.table import Table

Purpose = Literal["train", "score", "segment"]
"""Why data is loaded: to train or resume; to probe and report; or to fit groups to just what was trained on."""


class Preparation(msgspec.Struct, frozen=True):
    """How a loader made recordings of tables. Loading them for a trained model repeats it, and fits nothing."""

    inputs: Preprocessing | None = None
    targets: Preprocessing | None = None
    clips: ClipPreprocessing | None = None
    splits: tuple[Split, ...] = ()
    """What was held out of a user's recordings: for testing, and then perhaps for validation."""
    members: tuple[Member, ...] = ()
    """All of a user's recordings. Work directories of format 1 have none."""

    @property
    def of_tables(self) -> Preprocessing | ClipPreprocessing | None:
        """None where tables are taken as they are."""
        return self.inputs or self.targets or self.clips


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
    preparation: Preparation = field(default_factory=Preparation)
    check: Callable[[], None] | None = None
    """Refuses held-out recordings with a fault, such as other units."""
    basis: str = ""
    """A hash of the labels, subjects and held-out recordings: all that scores depend on, besides the model."""
    tables: Sequence[Table] = ()
    """When it is loaded for scoring: all that the source holds, whole and before preprocessing."""


class OnDemand(Sequence[Recording]):
    """Recordings that are made each time they are read, so that they need no memory in between."""

    def __init__(self, convert: Callable[[Table], Recording], tables: Sequence[Table]) -> None:
        self._convert, self._tables = convert, tables

    def __len__(self) -> int:
        return len(self._tables)

    def __iter__(self) -> Iterator[Recording]:
        return map(self._convert, self._tables)

    def __getitem__(self, index: Any) -> Any:
        found: Any = self._tables[index]
        return OnDemand(self._convert, found) if isinstance(index, slice) else self._convert(found)
