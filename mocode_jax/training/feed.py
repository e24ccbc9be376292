"""Getting batches to the devices before they are needed."""

from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, repeat

from mocode_jax.batch import Batch
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment


def feed(
    experiment: Experiment, devices: Devices, seeds: Sequence[int], starts: Sequence[int]
) -> Generator[Batch, None, None]:
    """The batches of the steps after each trial's start, sharded. A thread makes the next one meanwhile."""

    def make(turn: int) -> Batch:
        return devices.shard(
            [partial(experiment.batch, seed, start + turn) for seed, start in zip(seeds, starts, strict=True)]
        )

    batch = make(1)
    if not batch.inputs.size:  # the step makes its own data, so one empty batch serves throughout
        yield from repeat(batch)
    with ThreadPoolExecutor(1) as thread:
        for turn in count(2):
            upcoming = thread.submit(make, turn)
            yield batch
            batch = upcoming.result()
