"""The training loop."""

import logging
import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import jax

from mocode_jax.batch import Batch
from mocode_jax.errors import MocodeError
from mocode_jax.models.method import Metrics
from mocode_jax.training.checkpoints import open_checkpoints
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.logs import open_logs
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)


def run(experiment: Experiment, devices: Devices, workdir: Workdir) -> None:
    """Train from the newest checkpoint, or from the start, to the last step."""
    config = experiment.config.train
    with open_checkpoints(workdir.checkpoints, writing=True) as checkpoints:
        start = checkpoints.latest
        if start == config.steps:
            log.info("All %d steps are already done", start)
            return
        if start:
            log.info("Resuming after step %d", start)
        state = checkpoints.restore(jax.eval_shape(experiment.start)) if start else experiment.start()
        state, update = devices.replicate(state), devices.parallelize(experiment.step)
        batches = _prefetch(lambda step: devices.shard(experiment.batch(step)), range(start + 1, config.steps + 1))

        with open_logs(workdir, config, start) as logs:
            unread: list[tuple[int, Metrics]] = []
            for step, batch in batches:
                state, metrics = update(state, batch)
                unread.append((step, metrics))
                saving = step % config.checkpoint_every == 0 or step == config.steps
                # Metrics are read a step late, so that the devices always have work; but all before a save.
                while len(unread) > (0 if saving else 1):
                    done, metrics = unread.pop(0)
                    logs.record(done, _finite(done, metrics, checkpoints.latest))
                if saving:
                    checkpoints.save(state)


def _finite(step: int, metrics: Metrics, saved: int) -> dict[str, float]:
    values = {name: value.item() for name, value in jax.device_get(metrics).items()}
    for name in ("loss", "gradient_norm"):
        if not math.isfinite(values[name]):
            kept = f"The checkpoint of step {saved} is kept." if saved else "There was no checkpoint yet."
            raise MocodeError(
                f"Training stopped at step {step}: the {name.replace('_', ' ')} is not finite ({values[name]}). "
                f"{kept} Try a lower train.learning_rate, in another --workdir."
            )
    return values


def _prefetch(make: Callable[[int], Batch], steps: range) -> Iterator[tuple[int, Batch]]:
    """Each step with its batch. A thread makes the next one meanwhile."""
    with ThreadPoolExecutor(1) as thread:
        upcoming = thread.submit(make, steps[0])
        for step in steps:
            batch, upcoming = upcoming.result(), thread.submit(make, step + 1)
            yield step, batch
