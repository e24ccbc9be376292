"""Saving and restoring the state. This is the only module that names Orbax."""

import logging
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import jax
import numpy as np
from etils import epath
from orbax.checkpoint import v1 as ocp

from mocode_jax.errors import MocodeError
from mocode_jax.models.method import Variables
from mocode_jax.training.step import State

log = logging.getLogger(__name__)

KEEP = 2


class Checkpoints:
    """The checkpoints of one run. They hold host arrays, so they restore on any number of devices."""

    def __init__(self, checkpointer: Any) -> None:
        self._checkpointer = checkpointer

    def save(self, state: State) -> None:
        """Write `state`, which must be on the host, in the background. An older one goes only once it is whole."""
        parts = {"variables": state.variables._asdict(), "optimizer": state.optimizer}
        checksums = {name: _checksum(part) for name, part in parts.items()}
        with self._failing_clearly():
            self._checkpointer.save_checkpointables_async(int(state.step), parts, force=True, custom_metadata=checksums)

    def close(self) -> None:
        with self._failing_clearly():
            self._checkpointer.close()

    def restore(self, first: State) -> State:
        """The newest sound state, or `first` if none was ever saved. Damaged newer ones are moved aside."""
        like = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), first)
        if not (found := self._newest({"variables": like.variables._asdict(), "optimizer": like.optimizer})):
            return first
        step, parts = found
        directory = self._checkpointer.directory
        if damaged := [checkpoint.step for checkpoint in self._checkpointer.checkpoints if checkpoint.step > step]:
            for newer in damaged:
                (directory / str(newer)).rename(directory.parent / f"damaged-{newer}-{uuid.uuid4().hex[:8]}")
            self._checkpointer.reload()
        return State(np.int32(step), Variables(**parts["variables"]), parts["optimizer"])  # type: ignore[arg-type]

    def variables(self) -> tuple[int, Variables] | None:
        found = self._newest({"variables": None})
        return found and (found[0], Variables(**found[1]["variables"]))

    def _newest(self, parts: dict[str, Any]) -> tuple[int, dict[str, Any]] | None:
        steps = sorted((checkpoint.step for checkpoint in self._checkpointer.checkpoints), reverse=True)
        for step in steps:
            try:
                loaded = self._checkpointer.load_checkpointables(step, parts)
                checksums = self._checkpointer.checkpointables_metadata(step).custom_metadata or {}
                if any(checksums.get(name) not in (None, _checksum(part)) for name, part in loaded.items()):
                    raise ValueError("its content has changed")
                return step, loaded
            except MemoryError:
                raise
            except Exception as error:  # Orbax and TensorStore raise many types, the bare one included
                problem = (
                    f"The checkpoint {self._checkpointer.directory / str(step)} cannot be read ({type(error).__name__})"
                )
                if step == steps[-1]:
                    raise MocodeError(
                        f"{problem}, and there is none before it. Copy it again, or start in another --workdir."
                    ) from error
                log.warning("%s. Falling back to the one before", problem)
        return None

    @contextmanager
    def _failing_clearly(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise MocodeError(
                f"A checkpoint could not be written to {self._checkpointer.directory} ({str(error)[:200]}). "
                "Earlier ones are kept. If the disk is full, make room and run the same command again."
            ) from error


@contextmanager
def open_checkpoints(directory: epath.Path, *, writing: bool = False) -> Iterator[Checkpoints]:
    """On leaving, waits for any save in progress. A writer clears away saves that were cut short."""
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(
        primary_host=me, active_processes={me}, barrier_sync_key_prefix=uuid.uuid4().hex
    )
    keep = ocp.training.preservation_policies.LatestN(KEEP)
    if not directory.exists():
        directory.mkdir(parents=True, exist_ok=True)
    context = ocp.Context(multiprocessing_options=alone) if jax.process_count() > 1 else None
    checkpoints = Checkpoints(
        ocp.training.Checkpointer(directory, context=context, preservation_policy=keep, cleanup_tmp_directories=writing)
    )
    try:
        yield checkpoints
    finally:
        checkpoints.close()


def _checksum(tree: Any) -> int:
    """Orbax does not notice a changed bit in an array."""
    checksum = 0
    for leaf in jax.tree.leaves(tree):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum
