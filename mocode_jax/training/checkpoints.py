"""Saving and restoring the state. This is the only module that names Orbax."""

import logging
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cache
from typing import Any

import jax
import numpy as np
from etils import epath
from orbax.checkpoint import v1 as ocp

from mocode_jax.errors import MocodeError
from mocode_jax.io.failures import StorageError, naming
from mocode_jax.models.base import Variables
from mocode_jax.training.migrations import FORMAT, RENAMED, renamed
from mocode_jax.training.step import State
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)

KEEP = 2


class Checkpoints:
    """The checkpoints of one run. They hold host arrays, so they restore on any number of devices."""

    def __init__(self, checkpointer: Any) -> None:
        self._checkpointer, self._writing = checkpointer, checkpointer.directory

    def save(self, state: State) -> None:
        """Write `state`, which must be on the host, in the background. An older one goes only once it is whole."""
        parts = {"variables": state.variables._asdict(), "optimizer": state.optimizer}
        facts = {"format": FORMAT} | {name: checksum_of(part) for name, part in parts.items()}
        _silence_abandoned_writes()
        with naming(self._writing, "written"):
            self._checkpointer.wait()
        self._writing = self._checkpointer.directory / str(int(state.step))
        with naming(self._writing, "written"):
            self._checkpointer.save_checkpointables_async(int(state.step), parts, force=True, custom_metadata=facts)

    def close(self) -> None:
        with naming(self._writing, "written"):
            self._checkpointer.close()

    def restore(self, first: State) -> State:
        """The newest undamaged state, or `first` if none was ever saved. Damaged newer ones are moved aside."""
        like = jax.tree.map(lambda x: np.empty(x.shape, x.dtype), first)
        if not (found := self._newest({"variables": like.variables._asdict(), "optimizer": like.optimizer})):
            return first
        step, parts, _ = found
        directory = self._checkpointer.directory
        if damaged := [checkpoint.step for checkpoint in self._checkpointer.checkpoints if checkpoint.step > step]:
            for newer in damaged:
                (directory / str(newer)).rename(directory.parent / f"damaged-{newer}-{uuid.uuid4().hex[:8]}")
            self._checkpointer.reload()
        return State(np.int32(step), Variables(**parts["variables"]), parts["optimizer"])  # type: ignore[arg-type]

    def variables(self) -> tuple[int, Variables, int] | None:
        """With their step, and their checksum as they are stored."""
        found = self._newest({"variables": None})
        return found and (found[0], Variables(**found[1]["variables"]), found[2])

    def _newest(self, parts: dict[str, Any]) -> tuple[int, dict[str, Any], int] | None:
        steps = sorted((checkpoint.step for checkpoint in self._checkpointer.checkpoints), reverse=True)
        for step in steps:
            try:
                facts = self._checkpointer.checkpointables_metadata(step).custom_metadata or {}
                names = {} if "format" in facts else RENAMED
                loaded = self._checkpointer.load_checkpointables(step, renamed(parts, {v: k for k, v in names.items()}))
                checksums = {name: checksum_of(part) for name, part in loaded.items()}
                if any(facts.get(name) not in (None, checksum) for name, checksum in checksums.items()):
                    raise ValueError("its content has changed")
                return step, renamed(loaded, names), checksums["variables"]
            except (MemoryError, StorageError):  # a bucket that does not answer says nothing about the checkpoint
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


class _Alone(ocp.options.MultiprocessingOptions):
    """Orbax skips its barriers if the only active process is this one, but its two layers number processes differently.

    v1 goes by the distributed process id, and the v0 code beneath it by `jax.process_index()`.
    On a TPU pod they differ.
    """

    def v0(self) -> Any:
        return replace(super().v0(), primary_host=jax.process_index(), active_processes={jax.process_index()})


@contextmanager
def open_checkpoints(directory: epath.Path, *, writing: bool = False) -> Iterator[Checkpoints]:
    """On leaving, waits for any save in progress. A writer clears away saves that were cut short."""
    alone = _Alone(
        primary_host=None, active_processes={ocp.multihost.process_index()}, barrier_sync_key_prefix=uuid.uuid4().hex
    )
    context = ocp.Context(multiprocessing_options=alone) if jax.process_count() > 1 else None
    keep = ocp.training.preservation_policies.LatestN(KEEP)
    with naming(directory, "opened"):
        if not directory.exists():
            directory.mkdir(parents=True, exist_ok=True)
        checkpoints = Checkpoints(
            ocp.training.Checkpointer(
                directory, context=context, preservation_policy=keep, cleanup_tmp_directories=writing
            )
        )
    try:
        yield checkpoints
    except BaseException:
        with suppress(StorageError):  # the first error is the one to report
            checkpoints.close()
        raise
    checkpoints.close()


def newest_variables(workdir: Workdir) -> tuple[int, Variables, int]:
    with open_checkpoints(workdir.checkpoints) as checkpoints:
        if not (found := checkpoints.variables()):
            raise MocodeError(f"{workdir.path} has no checkpoint yet. Run its training command again.")
    return found


@cache
def _silence_abandoned_writes() -> None:
    """When one array cannot be written, Orbax closes the event loop that TensorStore reports the others to.

    Each of those then prints a traceback from its own thread, some after the error itself has been raised.
    """
    report = sys.unraisablehook

    def report_others(unraisable: Any) -> None:
        if unraisable.object is not None or str(unraisable.exc_value) != "Event loop is closed":
            report(unraisable)

    sys.unraisablehook = report_others


def checksum_of(tree: Any) -> int:
    """Orbax does not notice a changed bit in an array."""
    checksum = 0
    for leaf in jax.tree.leaves(tree):
        checksum = zlib.crc32(np.ascontiguousarray(leaf).data, checksum)
    return checksum
