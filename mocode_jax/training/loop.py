"""The training loop, for one run or for several trials in one program."""

import logging
import math
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

import jax
import numpy as np
from tqdm import tqdm

from mocode_jax.config import Config
from mocode_jax.errors import Stopped
from mocode_jax.models.base import Variables
from mocode_jax.training import hosts
from mocode_jax.training.checkpoints import Checkpoints, open_checkpoints
from mocode_jax.training.devices import Devices, Report
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.feed import feed
from mocode_jax.training.hparams import hparams_of
from mocode_jax.training.logs import Logs, open_logs
from mocode_jax.training.step import State
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)


class Trial(NamedTuple):
    config: Config
    workdir: Workdir
    warm_start: Callable[[Variables], Variables] | None = None
    """Replaces the random first weights."""


class Progress:
    """One trial's place in its run. Only on the writing host does it have logs and checkpoints."""

    def __init__(self, trial: Trial, experiment: Experiment, files: ExitStack) -> None:
        self.config, self.failure = trial.config, ""
        self._checkpoints: Checkpoints | None = None
        self._logs: Logs | None = None
        state = jax.device_get(experiment.init(trial.config.seed))
        if hosts.is_writer():
            self._checkpoints = files.enter_context(open_checkpoints(trial.workdir.checkpoints, writing=True))
            state = self._checkpoints.restore(state)
            if trial.warm_start and not state.step:
                state = state._replace(variables=trial.warm_start(state.variables))
            self._logs = files.enter_context(open_logs(trial.workdir, trial.config.train, int(state.step)))
        self.first: State | None = hosts.from_writer(state)
        self.start = self.step = self.saved = int(self.first.step)

    @property
    def running(self) -> bool:
        return self.step < self.config.train.steps and not self.failure

    def due(self, turn: int) -> bool:
        """Whether a checkpoint follows the loop's `turn`-th update."""
        step, train = self.start + turn, self.config.train
        return self.running and (step % train.checkpoint_every == 0 or step == train.steps)

    def record(self, report: Report, index: int) -> None:
        self.step += 1
        for name in ("loss", "gradient_norm"):
            if not math.isfinite(value := np.asarray(report.metrics[name])[index]):
                kept = f"The checkpoint of step {self.saved} is kept." if self.saved else "There was no checkpoint yet."
                cause = f"the {name.replace('_', ' ')} is not finite ({value})"
                self.failure = f"Training stopped at step {self.step}: {cause}. {kept}"
                return
        if self._logs and self._logs.wants(self.step):
            self._logs.record(self.step, {name: np.asarray(x)[index].item() for name, x in report.metrics.items()})

    def save(self, state: State) -> None:
        self.saved = self.step
        if self._logs and self._checkpoints:
            self._logs.flush()
            self._checkpoints.save(state)


def run(experiment: Experiment, trials: Sequence[Trial], devices: Devices) -> list[str]:
    """Train each trial from its newest checkpoint to the last step. Returns why each diverged, or "".

    On SIGTERM every trial is saved, and `Stopped` is raised.
    """
    with _termination() as asked_to_stop, ExitStack() as files:
        runs = [Progress(trial, experiment, files) for trial in trials]
        steps, start = trials[0].config.train.steps, min(run.start for run in runs)
        if start:
            log.info("All %d steps are already done" if start == steps else "Resuming after step %d", start)
        if start < steps:
            shown = tqdm(
                desc="Training", initial=start, total=steps, unit="step", mininterval=1, disable=not hosts.is_writer()
            )
            _train(experiment, runs, devices, asked_to_stop, files.enter_context(shown))
    if hosts.on_any(asked_to_stop.is_set()):  # the last checkpoint is whole before any process passes this
        raise Stopped(
            f"Stopped, and saved after step {max(run.saved for run in runs)}. Run the same command again to continue."
        )
    return [run.failure for run in runs]


def _train(
    experiment: Experiment, runs: Sequence[Progress], devices: Devices, asked_to_stop: threading.Event, bar: tqdm
) -> None:
    state, update = devices.place([run.first for run in runs]), devices.parallelize(experiment.step)
    hparams = devices.place([hparams_of(run.config) for run in runs])
    flags = devices.place([False]), devices.place([True])
    for run in runs:
        run.first = None
    unread: list[Report] = []
    stopping = False

    def read() -> None:
        nonlocal stopping
        report = unread.pop(0)
        stopping |= bool(report.stop)
        for index, run in enumerate(runs):
            if run.running:
                run.record(report, index)
        bar.set_postfix_str(f"loss {np.fmin.reduce(np.asarray(report.metrics['loss'])):.3f}", refresh=False)
        bar.update()

    with closing(feed(experiment, devices, [run.config.seed for run in runs], [run.start for run in runs])) as batches:
        for turn, batch in enumerate(batches, start=1):
            state, report = update(state, batch, hparams, flags[asked_to_stop.is_set()])
            unread.append(report)
            if len(unread) > 1:  # reports are read a step late, so that the devices always have work
                read()
            due = [run.due(turn) for run in runs]
            if stopping or any(due):
                read()
                for run, wanted, own in zip(runs, due, devices.fetch(state), strict=False):
                    if not run.failure and (wanted or (stopping and run.running)):
                        run.save(own)
                hosts.wait_for_all()  # a save can be slow, and the next step's exchanges have time limits
            if stopping or not any(run.running for run in runs):
                return


@contextmanager
def _termination() -> Iterator[threading.Event]:
    """An event that SIGTERM sets. Only the main thread can catch signals."""
    event = threading.Event()
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            before = signal.signal(signal.SIGTERM, lambda *_: event.set())
            undo.callback(signal.signal, signal.SIGTERM, before or signal.SIG_DFL)
        yield event
