"""Saving and restoring the state. This is the only module that names Orbax."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
import numpy as np
from orbax.checkpoint import v1 as ocp

from mocode_jax.errors import MocodeError
from mocode_jax.models.method import Variables
from mocode_jax.training.step import State

KEEP = 2


class Checkpoints:
    """The checkpoints of one run. They hold host arrays, so they restore on any number of devices."""

    def __init__(self, checkpointer: Any) -> None:
        self._checkpointer = checkpointer

    @property
    def latest(self) -> int:
        """The step of the newest checkpoint; 0 if there is none."""
        return self._checkpointer.latest.step if self._checkpointer.latest else 0

    def save(self, state: State) -> None:
        """Copy `state`, so that training may overwrite it, and write the copy in the background."""
        state = jax.tree.map(np.array, state)
        parts = {"variables": state.variables._asdict(), "optimizer": state.optimizer}
        self._checkpointer.save_checkpointables_async(int(state.step), parts, force=True)

    def restore(self, like: State) -> State:
        """The newest state. `like` gives its structure."""
        like = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), like)
        parts = self._load({"variables": like.variables._asdict(), "optimizer": like.optimizer})
        return State(np.int32(self.latest), Variables(**parts["variables"]), parts["optimizer"])  # type: ignore[arg-type]

    def variables(self) -> Variables:
        return Variables(**self._load({"variables": None})["variables"])

    def _load(self, parts: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._checkpointer.load_checkpointables(self.latest, parts)
        except Exception as error:  # Orbax and TensorStore raise many types, the bare one included
            raise MocodeError(
                f"The checkpoint {self._checkpointer.directory / str(self.latest)} cannot be read "
                f"({type(error).__name__}). Copy it again, or move it away to use the one before."
            ) from error


@contextmanager
def open_checkpoints(directory: Path, *, writing: bool = False) -> Iterator[Checkpoints]:
    """On leaving, waits for any save in progress. A writer clears away saves that were cut short."""
    keep = ocp.training.preservation_policies.LatestN(KEEP)
    with ocp.training.Checkpointer(directory, preservation_policy=keep, cleanup_tmp_directories=writing) as opened:
        yield Checkpoints(opened)
