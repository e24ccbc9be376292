"""Scoring a sweep's trials and its baselines on the validation split."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from urllib.parse import quote

import jax
import msgspec
import numpy as np
from etils import epath

from mocode_jax.config import Config
from mocode_jax.data.dataset import Dataset
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.predictions import MAIN_OUTPUT, TRAINED, UNTRAINED
from mocode_jax.evaluation.probing import predict, score, untrained
from mocode_jax.evaluation.results import Scores
from mocode_jax.inference.codes import CodeModel
from mocode_jax.inference.loading import build_model, load
from mocode_jax.inference.model import Features, Model
from mocode_jax.io.storage import read_derived, read_json, write_json
from mocode_jax.models.base import Variables
from mocode_jax.ops.collectives import ALONE
from mocode_jax.settings.fields import flatten
from mocode_jax.sweeps.plan import Planned, SweepData
from mocode_jax.sweeps.ranking import Outcome
from mocode_jax.training import loop
from mocode_jax.training.data import resolve_auto
from mocode_jax.training.experiment import Experiment

LOSS_BATCHES = 20
SCORES = ("accuracy", "macro_recall", "edit", "f1@10", "f1@25", "f1@50", "without_copies")
OUTPUTS = ("decoded", "per_frame", "whole_recordings", "linear", "1-NN")
WITHOUT_LABELS = ("explained_variance", "loss")


def check_metric(metric: str) -> None:
    outputs = ("", *(f"{output}." for output in OUTPUTS))
    if metric and metric not in (known := [*(x + score for x in outputs for score in SCORES), *WITHOUT_LABELS]):
        raise MocodeError(
            f"sweep.metric={metric} is not possible. Choose from {', '.join(known[: len(SCORES)] + known[-2:])}; "
            f"or put an output before a score, as in per_frame.accuracy."
        )


def record(trial: loop.Trial, failure: str, dataset: Dataset, basis: str, metric: str) -> None:
    scores = {} if failure else _scores(load(trial.workdir.path), dataset, metric)
    if not np.isfinite(list(scores.values())).all():
        scores, failure = {}, "Its score is not finite."
    write_json(trial.workdir.outcome, Outcome(scores, failure, basis))
    if metric and not failure and metric not in scores:
        raise MocodeError(f"These trials have no {metric}. Set sweep.metric to one of {', '.join([*scores, 'loss'])}.")


def _probed(candidates: Mapping[str, Features], dataset: Dataset, config: Config) -> dict[str, Scores]:
    """The scores of the main output under their own names, and the others as `OUTPUT.SCORE`."""
    tasks = predict(candidates, dataset, config)
    main, rows = MAIN_OUTPUT[tasks[0].task], score(tasks, dataset)
    return {name: {**row.scores[main], **flatten(row.scores)} for name, row in rows.items() if main in row.scores}


def _scores(model: Model, dataset: Dataset, metric: str) -> Scores:
    labelled = dataset.classes or dataset.recording_classes
    scores = _probed({TRAINED: model.features()}, dataset, model.config)[TRAINED] if labelled else {}
    if metric == "loss":
        scores["loss"] = _held_out_loss(model, dataset)
    elif (coder := model.coder) and (metric == "explained_variance" or not (labelled or metric)):
        with suppress(*() if metric else (MocodeError,)):  # a user's model may have no decoder
            scores["explained_variance"] = _explained_variance(coder, dataset)
    return scores


def _explained_variance(model: CodeModel, dataset: Dataset) -> float:
    """How much of the held-out motion the decoded codes of all levels keep."""
    method, variables, truths, estimates = model.method, model.variables, [], []
    for inputs, valid in map(model.network_inputs, dataset.held_out):
        codes = (method.tokenize if method.token_levels > 1 else method.encode)(variables, inputs, valid)
        truths.append(inputs[valid])
        estimates.append(method.decode(variables, codes)[valid])
    truth, decoded = np.concatenate(truths), np.concatenate(estimates)
    return float(100 - 100 * np.square(decoded - truth).mean(0).sum() / truth.var(0).sum())


def _held_out_loss(model: Model, dataset: Dataset) -> float:
    """Every trial gets the same batches and noise."""
    experiment = Experiment.of(model.config, replace(dataset, train=dataset.held_out, draw=None), model.stats)
    loss = jax.jit(lambda variables, batch, step: model.method.loss(variables, batch, jax.random.key(step), ALONE)[0])
    return float(np.mean([loss(model.variables, experiment.batch(0, step), step) for step in range(LOSS_BATCHES)]))


class _Baselines(msgspec.Struct):
    basis: str
    scores: dict[str, Scores]


def find_baselines(first: Planned, data: SweepData, root: epath.Path, metric: str) -> None:
    """The raw inputs, and the first trial's model before training."""
    (dataset, stats), basis = data.of(first), data.basis(first)
    known = stored_baselines(first, basis, root)
    known = known if "." not in metric or all(metric in scores for scores in known.values()) else {}
    if dataset.held_out and (dataset.classes or dataset.recording_classes) and not known:
        config = resolve_auto(first.settings, "", dataset, stats)
        model = untrained(build_model(config, stats, Variables({}, {}), 0, first.workdir), dataset)
        scores = _probed({UNTRAINED: model.features(), **model.baselines()}, dataset, config)
        write_json(_baselines_file(first, root), _Baselines(f"{first.workdir.path.name} {basis}", scores))


def stored_baselines(first: Planned, basis: str, root: epath.Path) -> dict[str, Scores]:
    stored = read_derived(_baselines_file(first, root), lambda file: read_json(file, _Baselines))
    return stored.scores if stored and stored.basis == f"{first.workdir.path.name} {basis}" else {}


def mean_baselines(firsts: Sequence[Planned], data: SweepData, root: epath.Path) -> dict[str, Scores]:
    """Over the first trial of each fold, as the trials' own scores are."""
    folds = [stored_baselines(first, data.basis(first), root) for first in firsts]
    shared = {
        name: [x for x in own if all(x in fold.get(name, ()) for fold in folds)] for name, own in folds[0].items()
    }
    return {name: {x: fmean(fold[name][x] for fold in folds) for x in scores} for name, scores in shared.items()}


def _baselines_file(first: Planned, root: epath.Path) -> epath.Path:
    fold = quote(first.config.data.fold, safe="%")
    return root / (f"baselines_{fold}.json" if fold else "baselines.json")
