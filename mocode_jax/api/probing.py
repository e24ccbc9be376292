"""Scoring a run, or the folds of one."""

import dataclasses
import logging
import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mocode_jax.analysis.grouping import Grouping
from mocode_jax.api.loading import Overrides, Place, overridden, reopen, trained_folds
from mocode_jax.configs.loading import LABEL_KEYS, PROBE_KEYS, flatten
from mocode_jax.configs.schema import MAX_GROUPS, Config, OwnSection
from mocode_jax.data.catalog import is_cross_validated
from mocode_jax.data.recording import UNLABELLED, Dataset, Recording
from mocode_jax.data.splits import subject_indices
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.answers import Answers, evaluate, pool
from mocode_jax.evaluation.caveats import split_caveats
from mocode_jax.evaluation.clip_probe import probe_clips
from mocode_jax.evaluation.frame_probe import probe_frames
from mocode_jax.evaluation.matching import matched_labels
from mocode_jax.evaluation.recording_probe import probe_recordings
from mocode_jax.evaluation.results import NO_LABELS, CrossValidation, Evaluation, Results, Row, Scores
from mocode_jax.evaluation.scores import segmentation_scores
from mocode_jax.evaluation.usage import code_usage
from mocode_jax.trained.codes import CodeModel
from mocode_jax.trained.frames import FrameModel, SupervisedModel
from mocode_jax.trained.groups import training_codes
from mocode_jax.trained.model import Model
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.storage import write_json
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)

ROWS = TRAINED, UNTRAINED, RAW = "trained model", "untrained model", "raw inputs"
ENGINEERED = "engineered inputs"
"""Goes with the raw inputs, for a model that does not take them as they are."""


class Probed(NamedTuple):
    evaluation: Evaluation
    usage: dict[str, float]
    frames: Answers | None = None
    wholes: Answers | None = None
    caveats: Sequence[str] = ()


@dataclasses.dataclass(frozen=True)
class _Features:
    represent: Callable[[Recording], np.ndarray]
    vectors: Callable[[np.ndarray], np.ndarray]

    def __call__(self, recording: Recording) -> np.ndarray:
        return self.vectors(self.represent(recording))


def probe(workdir: Place, overrides: Overrides = None) -> Results | CrossValidation:
    """Score the model and its baselines on the held-out recordings; write `probe.json` and `predictions/`."""
    directory = Workdir(workdir)
    config = overridden(directory, overrides)
    if not is_cross_validated(config):
        return _probe_model(*reopen(directory, overrides))[0]

    schemes, tables = {}, None
    for scheme, folds in trained_folds(directory, config).items():
        parts, steps, bases = [], [], []
        for fold in folds:
            model, dataset = reopen(fold, overrides)
            parts.append(_probe_model(model, dataset)[1])
            steps.append(model.step)
            bases.append(dataset.basis)
        evaluation = evaluate(pool([part.frames for part in parts]), pool([part.wholes for part in parts]), dataset)
        evaluation = evaluation._replace(counts={"folds": len(folds), **evaluation.counts})
        pooled = Probed(evaluation, {}, caveats=[*dict.fromkeys(x for part in parts for x in part.caveats)])
        schemes[scheme] = _results(model.config, min(steps), dataclasses.replace(dataset, basis="".join(bases)), pooled)
        tables = tables or evaluation.predictions
    assert tables
    directory.write_predictions(tables)
    write_json(directory.probe, results := CrossValidation(schemes, list(tables), _checksums(tables)))
    return results


def _probe_model(model: Model, dataset: Dataset) -> tuple[Results, Probed]:
    if dataset.check:
        dataset.check()
    log.info("%s: probing the trained model and its baselines", model.workdir.path)
    probed = score(model, dataset)._replace(caveats=split_caveats(dataset))
    model.workdir.write_predictions(probed.evaluation.predictions)
    write_json(model.workdir.probe, results := _results(model.config, model.step, dataset, probed))
    return results, probed


def score(model: Model, dataset: Dataset, rows: Sequence[str] = ROWS) -> Probed:
    """With fewer than all `rows`, only the probes themselves are run."""
    config, models = model.config, {TRAINED: model} if TRAINED in rows else {}
    if not dataset.classes and not dataset.recording_classes:
        raise MocodeError(NO_LABELS)
    if not dataset.held_out:
        raise MocodeError(f"The source has no recording of the {config.data.split} split, so nothing to score.")
    if UNTRAINED in rows:
        start = Experiment(config, dataset, model.summary).start(config.seed)
        models[UNTRAINED] = dataclasses.replace(model, variables=start.variables)
    if not isinstance(model, FrameModel):
        embeddings: dict[str, Any] = {name: one.embed for name, one in models.items()}
        if RAW in rows:
            embeddings[RAW] = model.inputs
            embeddings |= {ENGINEERED: model.engineered} if model.engineered else {}
        return Probed(probe_clips(embeddings, dataset), {})

    remember: Any = cache if isinstance(model, CodeModel) else lambda function: function  # codes are small
    candidates = {name: _Features(remember(one.represent), one.vectors) for name, one in models.items()}  # type: ignore[attr-defined]
    if RAW in rows:
        candidates[RAW] = _Features(lambda recording: recording.values, model.summary.inputs)
        candidates |= {ENGINEERED: _Features(model.engineered, np.asarray)} if model.engineered else {}
    frames, wholes = probe_frames(candidates, dataset, config.probe), probe_recordings(candidates, dataset)
    if rows == ROWS and isinstance(model, SupervisedModel) and (own := wholes if model.method.pooled else frames):
        own.predictions[TRAINED]["own_head"] = [model.classify(candidates[TRAINED](r), r) for r in own.recordings]
    evaluation, usage = evaluate(frames, wholes, dataset), {}
    if rows == ROWS and isinstance(model, CodeModel):
        codes = [r.by_row(candidates[TRAINED].represent(r))[r.by_row(r.valid)] for r in dataset.held_out]
        usage = code_usage(codes, len(model.codebook))
        if frames and config.data.labelled == 1:
            for name, scores in _label_free(model, candidates, dataset).items():
                evaluation.rows.setdefault(name, Row({}, {})).scores.update(scores)
    return Probed(evaluation, usage, frames, wholes)


def _label_free(
    model: CodeModel, candidates: Mapping[str, _Features], dataset: Dataset
) -> dict[str, dict[str, Scores]]:
    """The model's groups are those of `segment`, and the baselines' are fitted alike. All recordings are scored.

    The held-out ones are also scored apart, under the same pairing of groups with labels.
    """
    config, everything = model.config, [*dataset.train, *dataset.held_out]
    if not isinstance(config.data, OwnSection):  # such a run may have trained on its held-out recordings too
        training_codes(model, dataset.train, candidates[TRAINED].represent)
    subjects = subject_indices(dataset.train) * model.by_subject
    truths = [recording.truth for recording in everything]
    groups = config.probe.groups or min(len(np.setdiff1d(np.concatenate(truths), [UNLABELLED])), MAX_GROUPS)
    reach, found = math.ceil(config.probe.seconds * everything[0].rate), dict[str, Sequence[np.ndarray]]()
    for name, features in candidates.items():
        vectors = features.vectors
        series = [(features.represent(recording), recording.valid) for recording in everything]
        try:
            if name == TRAINED:
                grouping = model.grouping(groups)
            else:
                grouping = Grouping.fit(series[: len(subjects)], subjects, vectors, groups, reach)
            paths = grouping(series, vectors)
            found[name] = [recording.by_row(path) for recording, path in zip(everything, paths, strict=True)]
        except MocodeError as error:
            log.warning("No label-free score for the %s. %s", name, error)
    found["one group"] = [np.zeros(len(truth), int) for truth in truths]
    parts = {"label_free": slice(None), "label_free_held_out": slice(len(dataset.train), None)}
    matched = {name: matched_labels(truths, own) for name, own in found.items()}
    return {
        name: {output: segmentation_scores(truths[part], own[part]) for output, part in parts.items()}
        for name, own in matched.items()
    }


def _results(config: Config, step: int, dataset: Dataset, probed: Probed) -> Results:
    (rows, counts, predictions), published = probed.evaluation, {name: dict(x) for name, x in dataset.published.items()}
    chosen = {
        k: value for k, value in flatten(config).items() if k.startswith(("data.source", *LABEL_KEYS, *PROBE_KEYS))
    }
    caveats = [dataset.caveat, *probed.caveats]
    if step < config.train.steps:
        caveats.insert(0, f"Training is unfinished: this is step {step:,} of {config.train.steps:,}.")
    if any("label_free" in row.scores for row in rows.values()):
        caveats.append("Label-free groups are fitted to the training recordings, and scored on those and the held-out.")
    return Results(
        step,
        config.data.split,
        chosen,
        counts,
        rows,
        published,
        " ".join(filter(None, caveats)),
        probed.usage,
        list(predictions),
        _checksums(predictions),
        dataset.basis,
    )


def _checksums(tables: Mapping[str, str]) -> dict[str, int]:
    return {stem: zlib.crc32(table.encode()) for stem, table in tables.items()}
