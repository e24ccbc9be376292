"""Scoring a sweep's trials and its baselines on the validation split."""

import msgspec
import numpy as np
from etils import epath

from mocode_jax.analysis.ranking import Outcome
from mocode_jax.api.loading import load, model_class
from mocode_jax.api.probing import RAW, TRAINED, UNTRAINED, score
from mocode_jax.api.sweep_plan import Planned, SweepData
from mocode_jax.api.training import settle
from mocode_jax.data.recording import Dataset
from mocode_jax.evaluation.results import Scores
from mocode_jax.models.method import Variables
from mocode_jax.trained.codes import CodeModel
from mocode_jax.trained.model import Model
from mocode_jax.training import loop
from mocode_jax.training.methods import build_method
from mocode_jax.training.storage import read_derived, read_json, write_json

BASELINES = "baselines.json"


def record(trial: loop.Trial, failure: str, dataset: Dataset, basis: str) -> None:
    scores = {} if failure else _scores(load(trial.workdir.path), dataset)
    if not np.isfinite(list(scores.values())).all():
        scores, failure = {}, "Its score is not finite."
    write_json(trial.workdir.outcome, Outcome(scores, failure, basis))


def _probed(model: Model, dataset: Dataset, *rows: str) -> dict[str, Scores]:
    """The scores of the probe's first output."""
    found = score(model, dataset, rows).evaluation.rows
    output = next(iter(found[rows[0]].scores))
    return {name: row.scores[output] for name, row in found.items() if output in row.scores}


def _scores(model: Model, dataset: Dataset) -> Scores:
    """The probe's; or without labels, how much of the held-out motion the codes keep."""
    if dataset.classes or dataset.recording_classes:
        return _probed(model, dataset, TRAINED)[TRAINED]
    if not isinstance(model, CodeModel):
        return {}
    truth = np.concatenate([model.summary.inputs(r.values)[r.valid] for r in dataset.held_out])
    decoded = np.concatenate(
        [model.method.decode(model.variables, model.represent(r))[r.valid] for r in dataset.held_out]
    )
    return {"explained_variance": float(100 - 100 * np.square(decoded - truth).mean(0).sum() / truth.var(0).sum())}


class _Baselines(msgspec.Struct):
    basis: str
    scores: dict[str, Scores]


def find_baselines(first: Planned, data: SweepData, root: epath.Path) -> None:
    """The raw inputs, and the first trial's model before training."""
    (dataset, summary), basis = data.of(first), data.basis(first)
    if dataset.held_out and (dataset.classes or dataset.recording_classes) and not stored_baselines(first, basis, root):
        config = settle(first.settings, "", dataset, summary)
        model = model_class(config)(config, summary, build_method(config, summary), Variables({}, {}), 0, first.workdir)
        write_json(
            root / BASELINES, _Baselines(f"{first.workdir.path.name} {basis}", _probed(model, dataset, UNTRAINED, RAW))
        )


def stored_baselines(first: Planned, basis: str, root: epath.Path) -> dict[str, Scores]:
    stored = read_derived(root / BASELINES, lambda file: read_json(file, _Baselines))
    return stored.scores if stored and stored.basis == f"{first.workdir.path.name} {basis}" else {}
