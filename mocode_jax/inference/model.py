"""What every trained model has."""

import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from mocode_jax.batch import Batch
from mocode_jax.config import Config
from mocode_jax.data.dataset import Preparation
from mocode_jax.data.stats import DatasetStats
from mocode_jax.datasets.loading import file_hints
from mocode_jax.errors import MocodeError
from mocode_jax.inference.classifier import Classifier, read_classifier
from mocode_jax.inference.saving import save_model
from mocode_jax.io.hints import Hints
from mocode_jax.io.table import Table, listed, tell
from mocode_jax.models.base import Method, Tree, Variables
from mocode_jax.training.fine_tuning import shapes
from mocode_jax.training.workdir import Workdir

if TYPE_CHECKING:
    from mocode_jax.inference.codes import CodeModel

RAW, ENGINEERED = "raw inputs", "engineered inputs"


class Features(NamedTuple):
    """What a probe reads, in two steps. The first may be costly, and the second large."""

    represent: Callable[[Any], np.ndarray]
    vectors: Callable[[np.ndarray], np.ndarray] = np.asarray
    stride: int = 1
    """How many frames of a recording each vector holds for."""

    def __call__(self, x: Any) -> np.ndarray:
        return self.vectors(self.represent(x))


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    config: Config
    stats: DatasetStats
    method: Method
    variables: Variables
    step: int
    workdir: Workdir
    checksum: int = 0
    """Of the variables in the checkpoint."""
    loaded: tuple[Array, ...] = ()
    """Those arrays."""

    @abstractmethod
    def embed(self, x: Any) -> np.ndarray:
        """The frozen features that probes read."""

    @abstractmethod
    def batch(self, x: Any) -> Batch:
        """`x` as the network takes it, preprocessed and normalised: for `method.apply` and `method.loss`."""

    @abstractmethod
    def features(self) -> Features:
        """The model's own features of a prepared recording, or of several clips."""

    @abstractmethod
    def baselines(self) -> dict[str, Features]:
        """The same for what takes no learning, by name."""

    @abstractmethod
    def probabilities(self, x: Any, classifier: Classifier, **facts: Any) -> Float[np.ndarray, "rows classes"]:
        """`predict_proba`, by a given classifier."""

    @property
    def classes(self) -> np.ndarray:
        """The labels that the last `probe` was given, in the order of `predict_proba`'s columns."""
        return np.array(read_classifier(self).classes, object)

    def predict(self, x: Any, **facts: Any) -> np.ndarray:
        """The label of each row or clip, by the classifier of the last `probe`. A missing row's is empty."""
        classifier = read_classifier(self)
        return np.array([*classifier.classes, ""], object)[likeliest(self.probabilities(x, classifier, **facts))]

    def predict_proba(self, x: Any, **facts: Any) -> Float[np.ndarray, "rows classes"]:
        """The probability of each of `classes`, which is greatest for the label of `predict`. NaN in a missing row."""
        return self.probabilities(x, read_classifier(self), **facts)

    @property
    def coder(self) -> "CodeModel | None":
        """This model, if it gives codes."""
        return None

    def read(self, path: str | os.PathLike[str], rate: float | None = None) -> list[Table]:
        """The recordings in a file, read as the training files were."""
        from mocode_jax.io.reading import read  # pandas is slow to import

        job = self.config.data.pretraining(self.config.train)
        tables = (job and job.read(self.workdir.path / job.name, Path(path))) or read(
            path, **self._hints(rate)._asdict()
        )
        tell((table.name, note) for table in tables for note in table.notes)
        return tables

    def with_params(self, params: Tree) -> Self:
        """The model with other weights, of the same shapes. `save` writes it."""
        given, own = shapes(params), shapes(self.variables.params)
        if wrong := [name for name in own | given if given.get(name) != own.get(name)]:
            raise MocodeError(f"Expected params{wrong[0]} with shape {own.get(wrong[0])}, got {given.get(wrong[0])}.")
        params = jax.tree.map(lambda old, new: jnp.asarray(new, old.dtype), self.variables.params, params)
        return dataclasses.replace(self, variables=self.variables._replace(params=params))

    @property
    def changed(self) -> bool:
        """Whether `variables` are no longer those of the checkpoint. JAX's arrays cannot change in place."""
        return [*map(id, jax.tree.leaves(self.variables))] != [*map(id, self.loaded)]

    @property
    def finished(self) -> bool:
        return self.step >= self.config.train.steps

    @property
    def held_out(self) -> str:
        """Which of a user's recordings were kept out of training, and why."""
        return " ".join(map(str, self.stats.preparation.splits))

    def save(self, workdir: str | os.PathLike[str]) -> None:
        """Write the model as it is now to a new work directory, with any scores, groups and classifier of its own."""
        save_model(self, workdir)

    def _table(self, x: Any, rate: float | None = None, **facts: Any) -> Table:
        """A file, table, data frame or array as one recording."""
        from mocode_jax.io.reading import given_table

        if isinstance(x, str | os.PathLike):
            x, *others = tables = self.read(x, rate)
            if others:
                raise MocodeError(
                    f"{x.file} holds {listed([t.name for t in tables])}. Pass each of model.read(path) in turn."
                )
        return given_table(x, "the recording", self._hints(rate), **facts)

    def _hints(self, rate: float | None) -> Hints:
        own = self.stats.preparation
        fitted = own if own.clips else Preparation(self.stats.preprocessing)
        return file_hints(self.config.data, fitted, placeholders=bool(own.members))._replace(rate=rate)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {len(self.stats.channels)} channels, step {self.step}>"


def likeliest(probabilities: Float[np.ndarray, "rows classes"]) -> Int[np.ndarray, " rows"]:
    """−1 in a row of NaN."""
    return np.where(np.isnan(probabilities[:, 0]), -1, probabilities.argmax(1))
