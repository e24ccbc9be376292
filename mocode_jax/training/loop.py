"""The training loop."""

import logging
import math

import jax

from mocode_jax.errors import MocodeError
from mocode_jax.models.method import Metrics
from mocode_jax.training.checkpoints import Checkpoints, open_checkpoints
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.feed import feed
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

        with open_logs(workdir, config, start) as logs:
            unread: list[tuple[int, Metrics]] = []
            for step, batch in feed(experiment, devices, range(start + 1, config.steps + 1)):
                state, metrics = update(state, batch)
                unread.append((step, metrics))
                saving = step % config.checkpoint_every == 0 or step == config.steps
                # Metrics are read a step late, so that the devices always have work; but all before a save.
                while len(unread) > (0 if saving else 1):
                    done, metrics = unread.pop(0)
                    _check_finite(done, metrics, checkpoints)
                    logs.record(done, metrics)
                if saving:
                    checkpoints.save(state)


def _check_finite(step: int, metrics: Metrics, checkpoints: Checkpoints) -> None:
    for name in ("loss", "gradient_norm"):
        if not math.isfinite(value := float(metrics[name])):
            saved = checkpoints.latest
            kept = f"The checkpoint of step {saved} is kept." if saved else "There was no checkpoint yet."
            raise MocodeError(
                f"Training stopped at step {step}: the {name.replace('_', ' ')} is not finite ({value}). "
                f"{kept} Try a lower train.learning_rate, in another --workdir."
            )
