"""What a dataset gives: a config that reads tables. `loading.py` takes all of them the same way from there."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, ClassVar, Literal, NamedTuple, Protocol

from etils import epath
from jaxtyping import Array, Float, PRNGKeyArray
from msgspec import Meta

from mocode_jax.batch import Batch
from mocode_jax.data.dataset import Dataset, Preparation, Purpose
from mocode_jax.data.holdout import choose_split
from mocode_jax.data.splits import Split
from mocode_jax.data.stats import DatasetStats
from mocode_jax.io.hints import Hints
from mocode_jax.io.table import Table
from mocode_jax.models.base import Method, Tree
from mocode_jax.settings.fields import Role, Section
from mocode_jax.settings.sections import TrainConfig


class Request(NamedTuple):
    """What a dataset is told beside its own settings."""

    frames: int
    hints: Hints
    """How this run reads files."""
    fitted: Preparation | None = None
    """What the run decided when it began, if it has."""
    purpose: Purpose = "train"


class Benchmark(NamedTuple):
    """What a dataset's makers have fixed. Without it, classes and splits follow from the tables."""

    classes: tuple[str, ...] = ()
    """Of frames."""
    recording_classes: tuple[str, ...] = ()
    splits: tuple[Split, ...] = ()
    """The test split, and the validation split of the rest. There are none where the protocol is by folds."""
    published: Mapping[str, Mapping[str, float]] = {}
    caveat: str = ""
    identity: Callable[[Sequence[Table]], str] | None = None
    """A hash of the training tables, where their recordings are computed and so round differently by machine."""
    draw: Callable[[PRNGKeyArray], Float[Array, "frames channels"]] | None = None
    pooled: bool = True
    """These two are as in `Dataset`."""
    on_demand: bool = False
    """Whether the recordings are too many to keep in memory."""


class Corpus(NamedTuple):
    tables: Sequence[Table]
    benchmark: Benchmark | None = None


class Examples(Protocol):
    def batch(self, seed: int, step: int, size: int, share: slice = ...) -> Batch:
        """A share of a step's batch of `size`, as a pure function of the seed and the step."""


class Pretraining(Protocol):
    """A network that the data passes through before the model. `train` first fits it, as a run of its own."""

    name: str
    """Of that run's directory, inside the model's."""
    train: TrainConfig

    def is_done(self, directory: epath.Path) -> bool: ...

    def open(self, directory: epath.Path, *, begun: bool, writer: bool) -> tuple[Method, Tree]:
        """The method, and the parameters that it starts from."""

    def examples(self, dataset: Dataset, stats: DatasetStats) -> Examples | None:
        """None leaves the network as it is."""

    def finish(self, directory: epath.Path, params: Tree) -> None: ...

    def features(self, directory: epath.Path, dataset: Dataset) -> Dataset:
        """`dataset` as the fitted network sees it."""

    def read(self, directory: epath.Path, file: Path) -> list[Table]:
        """The same for a file; nothing if it is of another kind."""


class DataConfig(Section, frozen=True, kw_only=True):
    """The `[data]` table. A subclass's fields are its further keys."""

    clips: ClassVar[bool] = False
    """Whether an example is a whole clip, not a crop of a long recording."""
    custom: ClassVar[bool] = False
    """Whether it is a user's own data, which may be moved or deleted after training."""
    schemes: ClassVar[tuple[str, ...]] = ("subjects",)
    """What `data.fold=all` stands for."""
    name: str = ""
    split: Literal["test", "validation"] = "test"
    labelled: Annotated[float, Meta(gt=0, le=1), Role.PROBE] = 1.0
    test_subjects: tuple[str, ...] = ()
    fold: str = ""
    folds: Annotated[int, Meta(ge=0, le=1000)] = 0

    def __post_init__(self) -> None:
        if self.folds == 1 or (self.folds and not self.fold):
            raise ValueError("data.folds must be at least 2, and goes with data.fold=subjects")

    @property
    def is_cross_validated(self) -> bool:
        """Whether `fold` stands for several."""
        return bool(self.fold) and "-" not in self.fold

    def read(self, request: Request) -> Corpus:
        raise NotImplementedError

    def fit(self, train: Sequence[Table], frames: int) -> Preparation:
        """The preprocessing, from the training tables alone. By default they are taken as they are."""
        return Preparation()

    def choose_split(self, tables: Sequence[Table]) -> Split:
        """Where neither the makers nor the user have said what to hold out."""
        return choose_split(tables, 0.25, divisible=not self.clips)

    def hints(self) -> Hints:
        return Hints()

    def pretraining(self, train: TrainConfig) -> Pretraining | None:
        return None

    @property
    def checked(self) -> bool:
        """Whether recordings with a fault, such as other units, are refused."""
        return False
