"""What every trained model has."""

import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from mocode_jax.configs.loading import absolute_path
from mocode_jax.configs.schema import CONFIDENCE, Config
from mocode_jax.data.summary import Summary
from mocode_jax.data.table import Table, listed
from mocode_jax.errors import MocodeError
from mocode_jax.models.method import Variables
from mocode_jax.training.workdir import Workdir


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    config: Config
    summary: Summary
    method: Any
    variables: Variables
    step: int
    workdir: Workdir

    @abstractmethod
    def embed(self, x: Any) -> np.ndarray:
        """The frozen features that probes read."""

    @abstractmethod
    def inputs(self, x: Any) -> np.ndarray:
        """`x` as the network sees it: the features of the raw baseline."""

    @property
    def engineered(self) -> Callable[[Any], np.ndarray] | None:
        """What the model makes of its inputs before it learns anything, if it does: another baseline."""
        return None

    def read(self, path: str | os.PathLike[str], rate: float | None = None) -> list[Table]:
        """The recordings in a file, read as the training files were."""
        from mocode_jax.data.files.reading import read, tell  # pandas is slow to import

        tables = read(path, **self._hints(rate))
        tell((table.name, note) for table in tables for note in table.notes)
        return tables

    def save(self, workdir: str | os.PathLike[str]) -> None:
        """Copy the model's work directory to a new place, such as that of `mocode_jax.fit` before it is deleted."""
        if (target := absolute_path(workdir)).exists() and any(target.iterdir()):
            raise MocodeError(f"{target} is not empty. Choose a new folder.")
        shutil.copytree(self.workdir.path, target, dirs_exist_ok=True)

    def _table(self, x: Any, rate: float | None = None, **facts: Any) -> Table:
        """A file, table, data frame or array as one recording."""
        from mocode_jax.data.files.columns import Hints
        from mocode_jax.data.files.reading import given_table

        if isinstance(x, str | os.PathLike):
            x, *others = tables = self.read(x, rate)
            if others:
                raise MocodeError(
                    f"{x.file} holds {listed([t.name for t in tables])}. Pass each of model.read(path) in turn."
                )
        return given_table(x, "the recording", Hints(**self._hints(rate)), **facts)

    def _hints(self, rate: float | None) -> dict[str, Any]:
        preprocessing = self.summary.preprocessing
        channels = tuple(preprocessing.channels[i] for i in preprocessing.used)
        return {"rate": rate, "channels": channels, "confidence": getattr(self.config.data, "confidence", CONFIDENCE)}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {len(self.summary.channels)} channels, step {self.step}>"
