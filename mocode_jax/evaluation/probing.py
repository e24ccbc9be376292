"""Scoring a run, or the folds of one."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from mocode_jax.config import Config
from mocode_jax.data.dataset import Dataset
from mocode_jax.data.recording import Recording
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.by_subject import leave_subjects_out
from mocode_jax.evaluation.caveats import split_caveats
from mocode_jax.evaluation.clip_probe import probe_clips
from mocode_jax.evaluation.frame_probe import labelled, probe_frames
from mocode_jax.evaluation.label_free import label_free_scores
from mocode_jax.evaluation.metrics import Labels
from mocode_jax.evaluation.predictions import FRAMES, TRAINED, UNTRAINED, WHOLE, Predictions, pool
from mocode_jax.evaluation.recording_probe import probe_recordings
from mocode_jax.evaluation.refitting import final_probe, frame_classifier, whole_classifier
from mocode_jax.evaluation.results import NO_LABELS, NOT_SCORED, ONE_CLASS, Results, Row
from mocode_jax.evaluation.stored import write_scores
from mocode_jax.evaluation.usage import code_usage
from mocode_jax.inference.classifier import write_classifier
from mocode_jax.inference.loading import overridden, reopen, trained_folds
from mocode_jax.inference.model import Features, Model
from mocode_jax.io.table import UNLABELLED, listed
from mocode_jax.paths import Place
from mocode_jax.settings.fields import Role
from mocode_jax.settings.files import Overrides
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)

SUBJECT_FOLDS = 10
SPARSE = 0.1
"""With labels on under this share of the frames, pairing them with groups says nothing."""
SUPERVISED = {"frames": FRAMES, "recordings": WHOLE}


def probe(workdir: Place, overrides: Overrides = None) -> Results:
    """Score the model and its baselines on the held-out recordings, and keep a classifier for `predict`."""
    directory = Workdir(workdir)
    config = overridden(directory, overrides)
    if not config.data.is_cross_validated:
        return _probe_model(*reopen(directory, overrides))[0]
    schemes, pooled = {}, {}
    for scheme, folds in trained_folds(directory, config).items():
        parts, steps, basis, caveats = [], [], "", list[str]()
        for fold in folds:
            model, dataset = reopen(fold, overrides)
            _, tasks, own_caveats = _probe_model(model, dataset)
            parts.append(tasks)
            steps.append(model.step)
            basis, caveats = basis + dataset.basis, caveats + own_caveats
        pooled[scheme] = pool(parts)
        caveat = "" if dataset.caveat.startswith("Held out") else dataset.caveat  # that is of one fold
        dataset = dataclasses.replace(dataset, basis=basis, caveat=caveat)
        results = _results(model.config, min(steps), dataset, pooled[scheme], [*dict.fromkeys(caveats)])
        schemes[scheme] = replace(results, counts={"folds": len(folds), **results.counts})
    first = next(iter(schemes))
    return write_scores(directory, replace(schemes[first], schemes=schemes), pooled[first])


def untrained(model: Model, dataset: Dataset) -> Model:
    state = Experiment.of(model.config, dataset, model.stats).init(model.config.seed)
    return dataclasses.replace(model, variables=state.variables)


def predict(candidates: Mapping[str, Features], dataset: Dataset, config: Config) -> list[Predictions]:
    """Fit a probe to each kind of features, for each task that the data has labels for. It must have some."""
    if not dataset.held_out:
        raise MocodeError(f"The source has no recording of the {config.data.split} split, so nothing to score.")
    if config.data.clips:
        found = [probe_clips(candidates, dataset)]
    else:
        found = [probe_frames(candidates, dataset, config.probe), probe_recordings(candidates, dataset)]
    if not any(found):
        raise MocodeError(NO_LABELS)
    return [predictions for predictions in found if predictions]


def score(tasks: Sequence[Predictions], dataset: Dataset) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for task in tasks:
        for name, outputs in task.outputs.items():
            row = rows.setdefault(name, Row({}, task.settings.get(name, {})))
            row.scores.update({output: task.scores(x, pooled=dataset.pooled) for output, x in outputs.items()})
    return rows


def _probe_model(model: Model, dataset: Dataset) -> tuple[Results, list[Predictions], list[str]]:
    """With the caveats of its split."""
    if dataset.check:
        dataset.check()
    if not dataset.classes and not dataset.recording_classes:
        raise MocodeError(NO_LABELS)
    features, tasks, caveats, config = model.features(), list[Predictions](), split_caveats(dataset), model.config
    candidates = {TRAINED: features}
    if not config.data.custom or _can_score(dataset):
        log.info("%s: probing the trained model and its baselines", model.workdir.path)
        candidates |= {UNTRAINED: untrained(model, dataset).features(), **model.baselines()}
        tasks = predict(candidates, dataset, config)
    for task in (task for task in tasks if task.task == SUPERVISED.get(config.model.supervision)):
        task.outputs[TRAINED]["own_head"] = _by_own_head(model, dataset, task)
    if final := final_probe(features, dataset, config, tasks):
        classifier = frame_classifier(model, features, final, dataset.classes)
    else:
        classifier = whole_classifier(features, dataset, config)
    if not classifier and not tasks:
        raise MocodeError(ONE_CLASS)
    results = _results(config, model.step, dataset, tasks, caveats)
    if final and classifier and not config.model.supervision:  # such an encoder has seen the labels
        results = replace(results, by_subject=leave_subjects_out(final, dataset.classes, _subject_folds(config)))
    if not tasks:
        results = replace(results, caveat="" if results.by_subject else NOT_SCORED)
    elif coder := model.coder:
        codes = [r.by_row(coder.frame_codes(r, features.represent(r)))[r.by_row(r.valid)] for r in dataset.held_out]
        results = replace(results, usage=code_usage(codes, len(coder.codebook)))
        if tasks[0].task == FRAMES and config.data.labelled == 1 and _labelled_share(dataset) >= SPARSE:
            for name, scores in label_free_scores(coder, candidates, dataset).items():
                results.features.setdefault(name, Row({}, {})).scores.update(scores)
            caveat = "Label-free groups are fitted to the training recordings, and scored on those and the held-out."
            results = replace(results, caveat=f"{results.caveat} {caveat}".strip())
    write_classifier(model, classifier)
    if classifier:
        log.info("The classifier of %s is kept for `mocode predict`", listed(classifier.classes))
    else:
        log.warning(ONE_CLASS)
    return write_scores(model.workdir, results, tasks), tasks, caveats


def _subject_folds(config: Config) -> int:
    """A benchmark has its own protocol, and so has a run that is one fold of several."""
    usual = SUBJECT_FOLDS if config.data.custom and not config.data.fold else 0
    return usual if config.probe.folds is None else config.probe.folds


def _labelled_share(dataset: Dataset) -> float:
    return float(np.concatenate([r.frame_labels != UNLABELLED for r in (*dataset.train, *dataset.held_out)]).mean())


def _can_score(dataset: Dataset) -> bool:
    """Whether training and held-out recordings have labels of the same kind."""
    parts = dataset.train, dataset.held_out
    return all(map(labelled, parts)) or all(any(r.label != UNLABELLED for r in part) for part in parts)


def _by_own_head(model: Model, dataset: Dataset, task: Predictions) -> Labels:
    features, scored = model.features(), [r for r in dataset.held_out if r.name in task.names]
    labels = [model.method.classify(model.variables, features(r), r.valid) for r in scored]
    return np.concatenate([*map(Recording.by_row, scored, labels)] if task.task == FRAMES else labels)


def _results(
    config: Config, step: int, dataset: Dataset, tasks: Sequence[Predictions], caveats: Sequence[str]
) -> Results:
    notes = [f"Training is unfinished: this is step {step:,} of {config.train.steps:,}."] * (step < config.train.steps)
    if config.train.init:
        notes.append(
            "It began from another run's weights. The scores hold only if that run never saw these recordings."
        )
    caveat = " ".join(filter(None, [*notes, dataset.caveat, *caveats]))
    counts = {name: count for task in reversed(tasks) for name, count in task.counts().items()}
    published = {name: dict(scores) for name, scores in dataset.published.items()}
    rows, settings = score(tasks, dataset), config.select(Role.PROBE)
    return Results(step, config.data.split, settings, counts, rows, published, caveat, {}, [], basis=dataset.basis)
