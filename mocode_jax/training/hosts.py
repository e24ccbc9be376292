"""Several processes as one job. The first one alone writes, and tells the others what it finds."""

import atexit
import hashlib
import ipaddress
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils

from mocode_jax.config import Config
from mocode_jax.data.stats import DatasetStats
from mocode_jax.errors import MocodeError
from mocode_jax.process import drop_default_cache
from mocode_jax.settings.fields import Role
from mocode_jax.training.rendezvous import Rendezvous

HEARTBEAT_SECONDS = 60
"""A process that is silent for this long ends the job."""

_rendezvous = Rendezvous()


def connect(
    coordinator: str | None = None, processes: int | None = None, process: int | None = None, cluster: str | None = None
) -> None:
    """Join the other processes, before JAX first computes anything.

    Give the first process's `host:port`, the number of processes and this one's number from 0; or a
    `cluster` of "tpu" or "slurm", whose environment is then asked. Nothing is detected unasked.
    """
    if cluster and cluster not in ("tpu", "slurm"):
        raise MocodeError(f"--cluster {cluster} is not possible. Choose tpu or slurm.")
    host, _, port = (coordinator or "").rpartition(":")
    if not cluster and not (host and port.isdecimal() and processes and process in range(processes)):
        raise MocodeError("Give --coordinator HOST:PORT, --processes N and --process from 0 to N − 1; or --cluster.")
    jax.config.update("jax_enable_preemption_service", False)  # it would swallow a SIGTERM outside the training loop
    try:
        jax.distributed.initialize(
            coordinator,
            processes,
            process,
            cluster_detection_method={"slurm": "slurm", "tpu": None, None: "deactivate"}[cluster],
            heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
            coordinator_bind_address=coordinator if _is_loopback(host) else None,
        )
    except ValueError as error:
        raise MocodeError(f"This does not look like a {cluster} job ({error}). Give --coordinator instead.") from None
    if _rendezvous.processes > 1:
        drop_default_cache()
        atexit.register(_leave)  # it runs before JAX's own handler, which aborts the job after 300 s


@contextmanager
def together() -> Iterator[None]:
    """No process leaves the block before all have finished it. An error on one ends the wait of the others."""
    jax.devices()  # processes must start their devices within minutes of each other, so before any long work
    _rendezvous.broken = False
    try:
        yield
    except BaseException as error:
        _rendezvous.abandon(f"failed: {error!s}" if isinstance(error, MocodeError) else f"failed: {error!r}")
        raise
    wait_for_all()


def is_writer() -> bool:
    return jax.process_index() == 0


def from_writer(tree: Any) -> Any:
    """The writer's arrays, bit for bit. The others pass arrays of the same shapes and types."""
    if jax.process_count() == 1:
        return tree
    wait_for_all()  # the devices' own exchanges have time limits
    leaves, structure = jax.tree.flatten(jax.tree.map(np.asarray, tree))
    sent = multihost_utils.broadcast_one_to_all([np.frombuffer(x.tobytes(), np.uint8) for x in leaves])
    arrays = (np.asarray(raw, np.uint8).view(x.dtype).reshape(x.shape) for raw, x in zip(sent, leaves, strict=True))
    return jax.tree.unflatten(structure, arrays)


def check_agreement(config: Config, stats: DatasetStats) -> None:
    """Refuse a job whose processes were given different settings or data."""
    job = stats.digest, config.select(without=Role.PATH), bool(config.train.init)
    digests = _rendezvous.gather(hashlib.sha256(repr(job).encode()).hexdigest())
    if others := [process for process, digest in enumerate(digests) if digest != digests[0]]:
        raise MocodeError(f"Process {others[0]} has other settings or data than process 0. Give all the same.")


def on_any(flag: bool) -> bool:
    """Whether it holds on any process. All of them wait here for the last, however long that takes."""
    return "True" in _rendezvous.gather(str(flag))


def wait_for_all() -> None:
    on_any(False)


def _leave() -> None:
    """A script may go on alone after training. After an error there is no waiting: the others may never come."""
    if hasattr(sys, "last_value"):
        _rendezvous.abandon(f"failed: {sys.last_value!r}")
    elif not _rendezvous.broken:
        with suppress(MocodeError):
            _rendezvous.leave()


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
