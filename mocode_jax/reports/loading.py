"""What a run made of its recordings, and what `probe` last found if that still holds."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mocode_jax.data.dataset import Dataset
from mocode_jax.data.recording import Recording
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.predictions import FRAMES, Predictions
from mocode_jax.evaluation.probing import probe
from mocode_jax.evaluation.results import Results
from mocode_jax.evaluation.stored import StoredScores, read_results
from mocode_jax.inference.frames import FrameModel
from mocode_jax.inference.loading import overridden, reopen, trained_folds
from mocode_jax.inference.model import Model
from mocode_jax.io.failures import StorageError
from mocode_jax.io.table import UNLABELLED, Table
from mocode_jax.paths import Place
from mocode_jax.reports.study import Study, Timeline
from mocode_jax.settings.fields import Role
from mocode_jax.settings.files import Overrides
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)


class ScoredRun(NamedTuple):
    """A run, or the first fold of one, with the scores of the whole if they still hold."""

    model: Model
    dataset: Dataset
    own_tasks: Sequence[Predictions]
    results: Results | None
    tasks: Sequence[Predictions]
    notes: list[str]


def study(workdir: Place, overrides: Overrides = None) -> Study:
    """The codes, keyframes, graphs and statistics of all of a run's recordings."""
    directory = Workdir(workdir)
    overrides = with_probed_labels(directory, overrides)
    model, dataset = reopen(directory, overrides)
    if model.config.data.clips:
        raise MocodeError(f"{directory.path} is a run on clips, which have no timeline to study.")
    stored = stored_scores([directory], overrides)[directory]
    current = stored.are_of(model.step, dataset.basis, dataset)
    return study_of(model, dataset, stored.tasks if current else (), model.features().represent)


def with_probed_labels(directory: Workdir, overrides: Overrides) -> Overrides:
    """Files of labels that `probe` was given are used again, unless others are."""
    given = results.settings if (results := read_results(directory)) else {}
    paths = {key: given.get(key) for key in directory.config().select(Role.LABELS)}
    return {key: path for key, path in paths.items() if path and Path(path).exists()} | dict(overrides or {})


def stored_scores(runs: Sequence[Workdir], overrides: Overrides) -> dict[Workdir, StoredScores]:
    """If any are damaged, the first run, which holds the others, is probed again."""
    stored = {run: StoredScores.read(run) for run in dict.fromkeys(runs)}
    if not any(own.damaged for own in stored.values()):
        return stored
    given = results.settings if (results := stored[runs[0]].results) else {}
    settings = {key: given[key] for key in runs[0].config().select(Role.PROBE, without=Role.PATH) if key in given}
    try:
        probe(runs[0].path, settings | dict(overrides or {}))
    except StorageError:
        raise
    except MocodeError as error:
        log.warning("The scores could not be rebuilt. %s", error)
    return {run: StoredScores.read(run) for run in stored}


def study_of(
    model: Model, dataset: Dataset, tasks: Sequence[Predictions], represent: Callable[[Recording], np.ndarray]
) -> Study:
    assert isinstance(model, FrameModel)
    timelines, predicted, coder = [], dict[str, np.ndarray](), model.coder
    for task in (task for task in tasks if task.task == FRAMES):
        numbers = [dataset.classes.index(name) if name in dataset.classes else UNLABELLED for name in task.classes]
        predicted = task.by_recording(np.array(numbers)[task.main])
    for recording, held_out in [(r, True) for r in dataset.held_out] + [(r, False) for r in dataset.train]:
        timeline, rollout = Timeline(recording, held_out), model.method.rollout
        if rollout:
            keyframes, received = model.attention(recording, represent(recording))
            timeline = timeline._replace(keyframes=keyframes, received=received)
        if coder:
            timeline = timeline._replace(codes=coder.frame_codes(recording, represent(recording)))
        if held_out and len(predicted.get(recording.name, ())) == len(recording.by_row(recording.valid)):
            timeline = timeline._replace(predictions=recording.by_frame(predicted[recording.name]))
        timelines.append(timeline)
    stats, targets = model.stats, model.stats.preparation.targets
    channels = targets.features if targets else stats.channels
    return Study(timelines, dataset.classes, channels, stats.targets or stats.inputs, coder.codebook if coder else None)


def open_run(directory: Workdir, overrides: Overrides) -> ScoredRun:
    overrides = with_probed_labels(directory, overrides)
    config, runs, notes = overridden(directory, overrides), [directory], []
    if config.data.is_cross_validated:
        scheme, runs = next(iter(trained_folds(directory, config).items()))
        notes.append(
            f"Each recording has the predictions of the fold of {scheme} that held it out. Models differ between "
            f"folds, so the groups, the codes and the model are those of {runs[0].path.name}."
        )
    scores, steps, basis, agreeing = stored_scores([directory, *runs], overrides), [], "", True
    for run in runs:
        model, dataset = reopen(run, overrides, tables=run is runs[0])
        steps.append(model.step)
        basis += dataset.basis
        agreeing &= (current := scores[run].are_of(model.step, dataset.basis, dataset))
        if run is runs[0]:
            first = model, dataset, scores[run].tasks if current else ()
    if min(steps) < model.config.train.steps:
        notes.insert(0, f"Training is unfinished: this is step {min(steps):,} of {model.config.train.steps:,}.")
    results, tasks, _ = scores[directory]
    if results and not (agreeing and scores[directory].are_of(min(steps), basis, dataset)):
        results, tasks = None, ()
        notes.append("The checkpoint, labels or held-out recordings have changed since `mocode probe`. Run it again.")
        log.warning(notes[-1])
    return ScoredRun(*first, results, tasks, notes)


def predicted_rows(tasks: Sequence[Predictions], tables: Sequence[Table]) -> dict[str, np.ndarray]:
    """Where only the end of a recording was held out, its earlier rows are empty."""
    held = {
        name: x for task in tasks if task.task == FRAMES for name, x in task.by_recording(task.named(task.main)).items()
    }
    found = ((table, held.get(table.name, held.get(f"{table.name}_end"))) for table in tables)
    return {
        t.name: np.r_[np.full(len(t) - len(x), "", object), x] for t, x in found if x is not None and len(x) <= len(t)
    }
