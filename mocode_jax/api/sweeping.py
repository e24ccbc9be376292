"""Sweeps: many trials, as few programs as their shapes allow."""

import hashlib
import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mocode_jax.analysis.ranking import Outcome, Ranking, rank
from mocode_jax.api.loading import Overrides, Place, load
from mocode_jax.api.probing import TRAINED, probe_model, score
from mocode_jax.api.training import settle
from mocode_jax.configs.extent import is_deferred
from mocode_jax.configs.grid import expand
from mocode_jax.configs.loading import flatten, read_settings, resolve
from mocode_jax.configs.numbers import shape_of
from mocode_jax.configs.schema import Config
from mocode_jax.data.catalog import is_cross_validated
from mocode_jax.data.recording import Dataset
from mocode_jax.data.summary import Summary
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.results import Results
from mocode_jax.trained.codes import CodeModel
from mocode_jax.training import hosts, loop
from mocode_jax.training.data import open_data
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.storage import location, read_json, write_json, write_whole
from mocode_jax.training.workdir import FREE_KEYS, Workdir

log = logging.getLogger(__name__)


class _Planned(NamedTuple):
    settings: dict[str, Any]
    config: Config
    """With defaults in place of what the data will decide."""
    flat: dict[str, Any]
    """Every setting, with those as they were written."""
    workdir: Workdir

    @property
    def outcome(self) -> Outcome | None:
        return read_json(self.workdir.outcome, Outcome) if self.workdir.outcome.exists() else None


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
    trials = _plan(expand(read_settings(config, overrides)), str(config), root)
    mine = trials[len(trials) * share[0] // share[1] : len(trials) * (share[0] + 1) // share[1]]
    finished = hosts.from_writer(np.array([trial.workdir.outcome.exists() for trial in mine], bool))
    log.info("%d trials; %d for this job, of which %d are finished", len(trials), len(mine), finished.sum())

    data, groups = _Data(), dict[Any, list[_Planned]]()
    for trial in (trial for trial, done in zip(mine, finished, strict=True) if not done):
        groups.setdefault(_shape(trial), []).append(trial)
    for group in groups.values():
        _run(group, str(config), *data.of(group[0]), stack)
    return _conclude(trials, root, data)


def _plan(settings: Sequence[Mapping[str, Any]], origin: str, root: Any) -> list[_Planned]:
    """A trial's directory is named by its settings, so a wider sweep finds the trials of a narrower one."""
    trials: dict[str, _Planned] = {}
    for own in ({"data.split": "validation", **one} for one in settings):
        config = resolve(own, origin)
        if config.data.split != "validation":
            raise MocodeError("A sweep chooses settings, so it must not see the test data. Leave data.split unset.")
        if is_cross_validated(config):
            raise MocodeError("A sweep takes one fold at a time. Add data.fold=repetition-1, or a list of folds.")
        flat = flatten(config) | {key: value for key, value in own.items() if is_deferred(key, value)}
        stated = {key: flat[key] for key in sorted(flat) if not key.startswith(FREE_KEYS)}
        name = hashlib.sha256(repr(stated).encode()).hexdigest()[:12]
        if trials.setdefault(name, _Planned(own, config, flat, Workdir(root / "trials" / name))).flat != flat:
            raise MocodeError("Trials must differ in how they train. Paths, logging and probe.* take one value each.")
    order = list(dict.fromkeys(map(_shape, trials.values())))
    return sorted(trials.values(), key=lambda trial: order.index(_shape(trial)))


def _shape(trial: _Planned) -> tuple[Any, ...]:
    return tuple((key, trial.flat[key]) for key, _ in shape_of(trial.config))


class _Data:
    """The dataset that was last needed. Trials of different shape mostly share one."""

    def __init__(self) -> None:
        self._key: Any = None

    def of(self, trial: _Planned) -> tuple[Dataset, Summary]:
        config = trial.config
        if getattr(config.data, "inputs", "") == "video":
            raise MocodeError("Each run on video tunes a ViT of its own, so it cannot be swept. Use `mocode train`.")
        if (key := (config.data, config.data.clips and config.train.frames, config.model.supervision)) != self._key:
            self._key, self._data = key, open_data(config, trial.workdir)
        return self._data


def _run(group: Sequence[_Planned], origin: str, dataset: Dataset, summary: Summary, stack: int) -> None:
    if not dataset.held_out:
        raise MocodeError("The source has no recording of the validation split, so trials could not be ranked.")
    trials = [loop.Trial(settle(trial.settings, origin, dataset, summary), trial.workdir) for trial in group]
    experiment, batch = Experiment(trials[0].config, dataset, summary), trials[0].config.train.batch
    waves = math.ceil(Devices(batch, len(trials)).stacked / stack)
    size = math.ceil(len(trials) / waves)
    devices = Devices(batch, size)  # every wave has one shape, and so one program
    hosts.check_agreement(trials[0].config, summary)
    for wave in (trials[start : start + size] for start in range(0, len(trials), size)):
        with ExitStack() as claims:
            for trial in wave if hosts.is_writer() else ():
                claims.enter_context(trial.workdir.claim(trial.config, summary))
            log.info("%d trials on %s, %d to a trial", len(wave), devices, devices.size)
            for trial, failure in zip(wave, loop.run(experiment, wave, devices), strict=True):
                if hosts.is_writer():
                    write_json(trial.workdir.outcome, Outcome({}, failure) if failure else _outcome(trial, dataset))


def _outcome(trial: loop.Trial, dataset: Dataset) -> Outcome:
    """The probe's default scores; or without labels, how much of the held-out motion the codes keep."""
    model = load(trial.workdir.path)
    if dataset.classes or dataset.recording_classes:
        return Outcome(next(iter(score(model, dataset, baselines=False).evaluation.rows[TRAINED].scores.values())))
    if not isinstance(model, CodeModel):
        return Outcome({})
    truth = np.concatenate([model.summary.inputs(r.values)[r.valid] for r in dataset.held_out])
    decoded = np.concatenate(
        [model.method.decode(model.variables, model.represent(r))[r.valid] for r in dataset.held_out]
    )
    return Outcome(
        {"explained_variance": float(100 - 100 * np.square(decoded - truth).mean(0).sum() / truth.var(0).sum())}
    )


def _conclude(trials: Sequence[_Planned], root: Any, data: _Data) -> Ranking:
    """Once all trials are finished, the best one gets the whole probe, and so the table gets its baselines."""
    ranking = rank({f"trials/{trial.workdir.path.name}": (trial.flat, trial.outcome) for trial in trials})
    if hosts.is_writer():
        if ranking.best and not ranking.unfinished and "accuracy" in ranking.scores:
            best = next(trial for trial in trials if ranking.best.endswith(trial.workdir.path.name))
            if not best.workdir.probe.exists():
                probe_model(load(best.workdir.path), data.of(best)[0])
            rows = read_json(best.workdir.probe, Results).features
            output = next(iter(rows[TRAINED].scores))
            ranking.baselines.update(
                {name: row.scores[output] for name, row in rows.items() if name != TRAINED and output in row.scores}
            )
        for name, content in ranking.files().items():
            write_whole(root / name, content)
    hosts.wait_for_all()
    return ranking
