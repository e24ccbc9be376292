"""Getting batches to the devices before they are needed."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

from mocode_jax.batch import Batch
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment


def feed(experiment: Experiment, devices: Devices, steps: range) -> Iterator[tuple[int, Batch]]:
    """Each step with its batch, sharded. A thread makes the next one meanwhile."""

    def make(step: int) -> Batch:
        return devices.shard(experiment.batch(step))

    if experiment.draw:  # the step makes its own data, so one empty batch serves throughout
        yield from zip(steps, repeat(make(steps[0])))
        return
    with ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(make, steps[0])
        for step in steps:
            batch, upcoming = upcoming.result(), thread.submit(make, step + 1)
            yield step, batch
