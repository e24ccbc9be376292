"""Data parallelism. This is the only module that names `pmap`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from mocode_jax.batch import Batch
from mocode_jax.errors import MocodeError
from mocode_jax.models.method import Metrics
from mocode_jax.training.step import State

AXIS = "devices"


class Devices:
    """The devices that share each batch, every one holding the whole state."""

    def __init__(self, batch: int, devices: Sequence[Any] | None = None) -> None:
        self.devices = list(devices or jax.local_devices())
        count = len(self.devices)
        if batch % count:
            raise MocodeError(
                f"train.batch={batch} does not divide over {count} devices. "
                f"Use a multiple of {count}, such as train.batch={batch + -batch % count}."
            )
        self._mesh = jax.sharding.Mesh(np.array(self.devices), (AXIS,))

    def parallelize(
        self, step: Callable[..., tuple[State, Metrics]]
    ) -> Callable[[State, Batch], tuple[State, Metrics]]:
        """Compile `step(state, batch, axis)`. The result reuses the memory of the state that it is given."""
        return jax.pmap(
            partial(step, axis=AXIS), AXIS, in_axes=(None, 0), out_axes=None, devices=self.devices, donate_argnums=0
        )

    def replicate(self, state: State) -> State:
        return jax.device_put(state, jax.NamedSharding(self._mesh, jax.P()), may_alias=False)

    def shard(self, batch: Batch) -> Batch:
        """`[batch, ...]` on the host to `[devices, batch / devices, ...]` on the devices."""
        split = jax.tree.map(lambda x: np.stack(np.split(x, len(self.devices))), batch)
        return jax.device_put(split, jax.NamedSharding(self._mesh, jax.P(AXIS)))
