"""Sweeps: many trials, as few programs as their shapes allow."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import compress
from pathlib import Path

import numpy as np
from etils import epath

from mocode_jax.errors import MocodeError
from mocode_jax.io.storage import location, write_whole
from mocode_jax.paths import Place
from mocode_jax.settings.files import Overrides
from mocode_jax.sweeps.grid import trial_settings
from mocode_jax.sweeps.plan import Planned, SweepData, by_shape, plan
from mocode_jax.sweeps.ranking import Ranking, rank
from mocode_jax.sweeps.scores import check_metric, find_baselines, mean_baselines, record
from mocode_jax.training import hosts, loop
from mocode_jax.training.data import resolve_auto
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.fine_tuning import warm_start

log = logging.getLogger(__name__)


@hosts.together()
def sweep(
    config: str | Path, workdir: Place, overrides: Overrides = None, *, share: tuple[int, int] = (0, 1), stack: int = 8
) -> Ranking:
    """Train and score the trials that are not yet finished, and rank all that are.

    Args:
        overrides: As for `train`. A list makes a grid, and a range such as "loguniform(1e-4,1e-2)" a random search.
        share: This job's number, from 0, and the number of jobs that divide the trials between them.
        stack: The most trials that one device holds at a time.
    """
    if share[0] not in range(share[1]) or stack < 1:
        raise MocodeError("--share I/N needs I from 0 to N − 1, and --stack at least 1.")
    root = location(workdir)
    if (root / "config.json").exists():
        raise MocodeError(f"{root} holds a single run. Give the sweep another --workdir.")
    settings, metric = trial_settings(config, overrides)
    check_metric(metric)
    trials = plan(settings, str(config), root)
    mine = trials[len(trials) * share[0] // share[1] : len(trials) * (share[0] + 1) // share[1]]
    data = SweepData()
    finished = hosts.from_writer(np.array([data.outcome(trial, metric) is not None for trial in mine], bool))
    log.info("Trials: %d in all, %d for this job, %d of those finished", len(trials), len(mine), finished.sum())
    for alike in by_shape(compress(mine, ~finished)):
        _run(alike, str(config), data, stack, metric)
    for first in _first_of_each_fold(trials) if hosts.is_writer() and share[0] == 0 else ():
        find_baselines(first, data, root, metric)
    hosts.wait_for_all()  # the others rank what the writer has scored
    return _conclude(trials, root, data, metric)


def _run(alike: Sequence[Planned], origin: str, data: SweepData, stack: int, metric: str) -> None:
    dataset, stats = data.of(alike[0])
    if not dataset.held_out:
        raise MocodeError("The source has no recording of the validation split, so trials could not be ranked.")
    if dataset.check:
        dataset.check()
    configs = [resolve_auto(trial.settings, origin, dataset, stats) for trial in alike]
    trials = [loop.Trial(own, trial.workdir, warm_start(own)) for own, trial in zip(configs, alike, strict=True)]
    experiment = Experiment.of(trials[0].config, dataset, stats)
    devices = Devices(trials[0].config.train.batch, len(trials), stack)  # every wave has one shape, and so one program
    hosts.check_agreement(trials[0].config, stats)
    for wave in (trials[start : start + devices.trials] for start in range(0, len(trials), devices.trials)):
        with ExitStack() as claims:
            with ThreadPoolExecutor(64) as threads:  # a lease in a bucket takes seconds
                claimed = [trial.workdir.claim(trial.config, stats) for trial in wave if hosts.is_writer()]
                list(threads.map(claims.enter_context, claimed))
            log.info("%d trials on %s, %d to a trial", len(wave), devices, devices.size)
            failures = loop.run(experiment, wave, devices)
            for trial, failure in zip(wave, failures, strict=True) if hosts.is_writer() else ():
                record(trial, failure, dataset, data.basis(alike[0]), metric)


def _first_of_each_fold(trials: Sequence[Planned]) -> list[Planned]:
    return list({trial.config.data.fold: trial for trial in reversed(trials)}.values())


def _conclude(trials: Sequence[Planned], root: epath.Path, data: SweepData, metric: str) -> Ranking:
    """Another job may finish a trial while this one writes the table, so it looks again afterwards."""
    named = {f"trials/{trial.workdir.path.name}": trial for trial in trials}
    outcomes = None
    while outcomes != (outcomes := {name: (trial.flat, data.outcome(trial, metric)) for name, trial in named.items()}):
        ranking = rank(outcomes, metric)
        if hosts.is_writer():
            if ranking.scores:
                baselines = mean_baselines(_first_of_each_fold(trials), data, root)
                ranking.baselines.update({name: own for name, own in baselines.items() if ranking.metric in own})
            (root / "results.png").unlink(missing_ok=True)
            for name, content in ranking.files().items():
                write_whole(root / name, content)
    return ranking
