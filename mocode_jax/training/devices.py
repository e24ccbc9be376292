"""Dividing the devices between trials and data. This is the only module that names `pmap`."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Bool

from mocode_jax.batch import Batch
from mocode_jax.errors import MocodeError
from mocode_jax.models.base import Metrics
from mocode_jax.ops.collectives import ALONE, Axis
from mocode_jax.training.hparams import Hparams
from mocode_jax.training.step import State

AXIS = "devices"


class Report(NamedTuple):
    """What every host learns from a step, so that all of them decide alike."""

    metrics: Metrics
    """Each is `[trials]`."""
    stop: Bool[Array, ""]
    """Whether any host was asked to stop."""


class Devices:
    """Devices form submeshes. Those of one submesh split each batch, and each holds all of its trials.

    What they are given has two leading axes: this host's devices, and the trials of one device. One
    run is a sweep of one trial, on one submesh.
    """

    def __init__(self, batch: int, trials: int = 1, stack: int = 0, devices: Sequence[Any] | None = None) -> None:
        """A sweep gives `stack`, the most trials on a device. Its trials then run in waves of `self.trials`."""
        self.devices = sorted(devices or jax.devices(), key=lambda device: device.process_index)
        count = len(self.devices)
        if batch % count and not stack:
            raise MocodeError(
                f"train.batch={batch} does not divide over {count} devices. "
                f"Use a multiple of {count}, such as train.batch={batch + -batch % count}."
            )

        def layout(submeshes: int) -> tuple[float, int, int]:
            """Its cost is the places that it takes, idle or not, and a tenth more for each doubling of a submesh."""
            waves = math.ceil(trials / submeshes / (stack or trials))
            stacked = math.ceil(trials / submeshes / waves)
            return waves * submeshes * stacked * (1 + math.log2(count // submeshes) / 10), count // submeshes, stacked

        possible = (
            submeshes
            for submeshes in range(1, count + 1)
            if count % submeshes == 0 and batch % (count // submeshes) == 0
        )
        _, self.size, self.stacked = min(map(layout, possible))
        self.submeshes = count // self.size
        self.trials = min(trials, self.submeshes * self.stacked)
        self._batch, self._compiled = batch, dict[Any, Any]()
        self._local = [i for i, device in enumerate(self.devices) if device.process_index == jax.process_index()]
        mesh = jax.sharding.Mesh(np.array(self.devices)[self._local], (AXIS,))
        self._sharding = jax.NamedSharding(mesh, jax.P(AXIS))

    def __str__(self) -> str:
        hosts = len(self.devices) // len(self._local)
        return f"{len(self.devices)} × {self.devices[0].device_kind}" + (f" in {hosts} processes" if hosts > 1 else "")

    def parallelize(
        self, step: Callable[[State, Batch, Hparams, Axis], tuple[State, Metrics]]
    ) -> Callable[[State, Batch, Hparams, Array], tuple[State, Report]]:
        """Compile `pmap(vmap(step))`. The result reuses the memory of the state that it is given."""
        step_of = partial(on_one_device, step, self.submeshes, self.size, self.trials)
        if step not in self._compiled:
            self._compiled[step] = jax.pmap(step_of, AXIS, out_axes=(0, None), devices=self.devices, donate_argnums=0)
        return self._compiled[step]

    def place(self, trees: Sequence[Any]) -> Any:
        """Each trial's tree, on every device of its submesh."""
        return self._put(lambda trial, _: trees[trial], len(trees))

    def shard(self, batches: Sequence[Callable[[slice], Batch]]) -> Batch:
        """Each trial's function is called only for the shares of the batch that this host's devices take."""
        share = self._batch // self.size
        return self._put(
            lambda trial, member: batches[trial](slice(member * share, (member + 1) * share)), len(batches)
        )

    def fetch(self, state: State) -> list[State]:
        """A copy of each trial's state. Every host must call this."""
        if self.submeshes > 1 and len(self._local) < len(self.devices):
            submeshes = jax.tree.map(
                lambda x: x[:: self.size], multihost_utils.process_allgather(jax.device_get(state), tiled=True)
            )
        else:
            submeshes = jax.tree.map(lambda x: [np.array(s.data)[0] for s in x.addressable_shards[:: self.size]], state)
        places = (divmod(trial, self.stacked) for trial in range(self.trials))
        return [jax.tree.map(lambda _, x, g=g, i=i: np.asarray(x[g][i]), state, submeshes) for g, i in places]

    def _put(self, make: Callable[[int, int], Any], trials: int) -> Any:
        """Places that no trial needs repeat the last one."""
        trees = [
            make(min(device // self.size * self.stacked + i, trials - 1), device % self.size)
            for device in self._local
            for i in range(self.stacked)
        ]
        stacked = jax.tree.map(
            lambda *xs: np.stack(xs).reshape(len(self._local), self.stacked, *np.shape(xs[0])), *trees
        )
        return jax.device_put(stacked, self._sharding, may_alias=False)


def on_one_device(
    step: Callable[..., tuple[State, Metrics]],
    submeshes: int,
    size: int,
    trials: int,
    state: State,
    batch: Batch,
    hparams: Hparams,
    stop: Bool[Array, " stacked"],
) -> tuple[State, Report]:
    members = tuple(tuple(range(first, first + size)) for first in range(0, submeshes * size, size))
    step = partial(step, axis=Axis(AXIS, size, members if submeshes > 1 else None) if size > 1 else ALONE)
    if len(stop) > 1:
        state, metrics = jax.vmap(step)(state, batch, hparams)
    else:  # XLA's CPU kernels are slower with a batch axis, even of one
        state, metrics = jax.tree.map(lambda x: x[None], step(*jax.tree.map(lambda x: x[0], (state, batch, hparams))))
    flat, unravel = ravel_pytree((metrics, stop))  # one exchange, not one for each metric
    metrics, stop = jax.vmap(unravel)(jax.lax.all_gather(flat, AXIS))
    return state, Report({name: jnp.ravel(x[::size])[:trials] for name, x in metrics.items()}, stop.any())
