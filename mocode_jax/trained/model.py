"""What every trained model has."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace

from mocode_jax.configs.schema import Config
from mocode_jax.data.summary import Summary
from mocode_jax.data.table import Table, listed
from mocode_jax.errors import MocodeError
from mocode_jax.models.method import Variables
from mocode_jax.trained.saving import save_model
from mocode_jax.training.checkpoints import checksum_of
from mocode_jax.training.workdir import Workdir


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    config: Config
    summary: Summary
    method: Any
    variables: Variables
    step: int
    workdir: Workdir
    checksum: int = 0
    """Of the variables as they were loaded."""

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

    @property
    def changed(self) -> bool:
        """Whether `variables` are no longer those of the checkpoint."""
        return checksum_of(self.variables._asdict()) != self.checksum

    @property
    def finished(self) -> bool:
        return self.step >= self.config.train.steps

    @property
    def held_out(self) -> str:
        """Which of a user's recordings were kept out of training, and why."""
        return " ".join(map(str, self.summary.preparation.splits))

    def save(self, workdir: str | os.PathLike[str]) -> None:
        """Write the model as it is now to a new work directory. Scores and groups go along if they are its own."""
        save_model(self, workdir)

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
        from mocode_jax.data.files.columns import hints_of

        preparation = self.summary.preparation
        fitted = preparation if preparation.clips else replace(preparation, inputs=self.summary.preprocessing)
        return hints_of(self.config.data, fitted)._replace(rate=rate)._asdict()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} on {len(self.summary.channels)} channels, step {self.step}>"
