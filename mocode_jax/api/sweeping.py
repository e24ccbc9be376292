"""Sweeps: many trials, as few programs as their shapes allow."""

import dataclasses
import hashlib
import logging
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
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
from mocode_jax.evaluation.results import Scores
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
    data, groups = _Data(), dict[Any, list[_Planned]]()
    finished = hosts.from_writer(np.array([data.outcome(trial) is not None for trial in mine], bool))
    log.info("%d trials; %d for this job, of which %d are finished", len(trials), len(mine), finished.sum())
    for trial in (trial for trial, done in zip(mine, finished, strict=True) if not done):
        groups.setdefault(_shape(trial), []).append(trial)
    for group in groups.values():
        _run(group, str(config), data, stack)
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
        self._bases: dict[Any, tuple[Summary, str]] = {}

    def of(self, trial: _Planned) -> tuple[Dataset, Summary]:
        if getattr(trial.config.data, "inputs", "") == "video":
            raise MocodeError("Each run on video tunes a ViT of its own, so it cannot be swept. Use `mocode train`.")
        if (key := _data_key(trial.config)) != self._key:
            self._key, self._data = key, open_data(trial.config, trial.workdir)
            self._bases[key] = self._data[1], _digest_of_scored(self._data[0])
        return self._data

    def basis(self, trial: _Planned) -> str:
        """Stands for all that a score depends on besides the model. Other training data is refused."""
        if (key := _data_key(trial.config)) not in self._bases:
            self.of(trial)
        summary, scored = self._bases[key]
        trial.workdir.check_data(summary)
        probe = [item for item in trial.flat.items() if item[0].startswith("probe.")]
        return hashlib.sha256(f"{scored} {probe}".encode()).hexdigest()[:16]

    def outcome(self, trial: _Planned) -> Outcome | None:
        """None if the trial is unfinished, or must be scored again."""
        if not trial.workdir.outcome.exists():
            return None
        outcome = read_json(trial.workdir.outcome, Outcome)
        return outcome if self.basis(trial) == outcome.basis or outcome.diverged else None


def _data_key(config: Config) -> tuple[Any, ...]:
    return config.data, config.data.clips and config.train.frames, config.model.supervision


def _digest_of_scored(dataset: Dataset) -> str:
    digest = hashlib.sha256()
    for recording in (*dataset.train, *dataset.held_out):
        digest.update(
            f"{recording.name} {recording.label}".encode() + recording.frame_labels.astype(np.int32).tobytes()
        )
    for recording in () if dataset.identity else dataset.held_out:
        digest.update(recording.values.tobytes())
    return digest.hexdigest()


def _run(group: Sequence[_Planned], origin: str, data: _Data, stack: int) -> None:
    dataset, summary = data.of(group[0])
    if not dataset.held_out:
        raise MocodeError("The source has no recording of the validation split, so trials could not be ranked.")
    trials = [loop.Trial(settle(trial.settings, origin, dataset, summary), trial.workdir) for trial in group]
    experiment = Experiment(trials[0].config, dataset, summary)
    devices = Devices(trials[0].config.train.batch, len(trials), stack)  # every wave has one shape, and so one program
    hosts.check_agreement(trials[0].config, summary)
    for wave in (trials[start : start + devices.trials] for start in range(0, len(trials), devices.trials)):
        with ExitStack() as claims:
            with ThreadPoolExecutor(64) as threads:  # a lease in a bucket takes seconds
                claimed = [trial.workdir.claim(trial.config, summary) for trial in wave if hosts.is_writer()]
                list(threads.map(claims.enter_context, claimed))
            log.info("%d trials on %s, %d to a trial", len(wave), devices, devices.size)
            for trial, failure in zip(wave, loop.run(experiment, wave, devices), strict=True):
                if hosts.is_writer():
                    scores = {} if failure else _scores(trial, dataset)
                    if not np.isfinite(list(scores.values())).all():
                        scores, failure = {}, "Its score is not finite."
                    write_json(trial.workdir.outcome, Outcome(scores, failure, data.basis(group[0])))


def _scores(trial: loop.Trial, dataset: Dataset) -> Scores:
    """The probe's default scores; or without labels, how much of the held-out motion the codes keep."""
    model = load(trial.workdir.path)
    if dataset.classes or dataset.recording_classes:
        return next(iter(score(model, dataset, baselines=False).evaluation.rows[TRAINED].scores.values()))
    if not isinstance(model, CodeModel):
        return {}
    truth = np.concatenate([model.summary.inputs(r.values)[r.valid] for r in dataset.held_out])
    decoded = np.concatenate(
        [model.method.decode(model.variables, model.represent(r))[r.valid] for r in dataset.held_out]
    )
    return {"explained_variance": float(100 - 100 * np.square(decoded - truth).mean(0).sum() / truth.var(0).sum())}


def _conclude(trials: Sequence[_Planned], root: Any, data: _Data) -> Ranking:
    """Another job may finish a trial while this one writes the table, so it looks again afterwards."""
    named = {f"trials/{trial.workdir.path.name}": trial for trial in trials}
    outcomes = None
    while outcomes != (outcomes := {name: (trial.flat, data.outcome(trial)) for name, trial in named.items()}):
        ranking = rank(outcomes)
        if hosts.is_writer():
            if ranking.best and not ranking.unfinished and "accuracy" in ranking.scores:
                ranking.baselines.update(_baselines(named[ranking.best], data))
            (root / "results.png").unlink(missing_ok=True)
            for name, content in ranking.files().items():
                write_whole(root / name, content)
    hosts.wait_for_all()
    return ranking


def _baselines(best: _Planned, data: _Data) -> dict[str, Scores]:
    """The best trial gets the whole probe, once."""
    outcome = data.outcome(best)
    assert outcome
    if not outcome.baselines:
        model = dataclasses.replace(load(best.workdir.path), config=settle(best.settings, "", *data.of(best)))
        rows = probe_model(model, data.of(best)[0])[0].features
        output = next(iter(rows[TRAINED].scores))
        found = {name: row.scores[output] for name, row in rows.items() if name != TRAINED and output in row.scores}
        write_json(best.workdir.outcome, outcome := msgspec.structs.replace(outcome, baselines=found))
    return outcome.baselines
