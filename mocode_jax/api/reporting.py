"""Looking at a run: its study, its figures and its report."""

import io
import json
import logging
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

from mocode_jax.analysis.keyframes import find_keyframes
from mocode_jax.analysis.study import Study, Timeline
from mocode_jax.api.loading import Overrides, Place, overridden, reopen, trained_folds
from mocode_jax.api.stored_scores import Predictions, StoredScores, rebuild_if_damaged, with_probed_labels
from mocode_jax.configs.loading import PATH_KEYS, flatten
from mocode_jax.configs.schema import McaeConfig
from mocode_jax.data.catalog import is_cross_validated
from mocode_jax.data.recording import UNLABELLED, Dataset
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.results import Results
from mocode_jax.models.causal import CausalAutoencoder
from mocode_jax.pictures import code_figures, page
from mocode_jax.pictures.capsule_figures import capsule_figures
from mocode_jax.pictures.run_figures import confusion_figure, curves_figure
from mocode_jax.pictures.strips import Snippets, snippets
from mocode_jax.spreadsheets import as_cell
from mocode_jax.trained.codes import CodeModel
from mocode_jax.trained.frames import FrameModel
from mocode_jax.trained.model import Model
from mocode_jax.training.logs import logged_lines
from mocode_jax.training.storage import write_json, write_whole
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)


class _Material(NamedTuple):
    pictures: dict[str, bytes]
    probes: dict[str, Results]
    studies: list[Study]
    snippets: list[Snippets]
    notes: list[str]
    files: list[Path]


def study(workdir: Place, overrides: Overrides = None) -> Study:
    """The codes, keyframes, graphs and statistics of all of a run's recordings."""
    directory = Workdir(workdir)
    overrides = with_probed_labels(directory, overrides)
    model, dataset = reopen(directory, overrides)
    if not isinstance(model, FrameModel):
        raise MocodeError(f"{directory.path} is a run on clips, which have no timeline to study.")
    rebuild_if_damaged(directory, [], overrides)
    stored = StoredScores.read(directory)
    current = stored.are_of(model.step, dataset.basis, dataset)
    return _study(model, dataset, stored.predictions if current else {}, everything=True)


def figures(workdir: Place, overrides: Overrides = None) -> list[Path]:
    """Write the report's figures, and the code graphs as GraphML, into `figures/`."""
    return _gather(Workdir(workdir), overrides).files


def report(workdir: Place, overrides: Overrides = None) -> Path:
    """Write `report.html`, and the figures. It shows what `probe` last found, if that still holds."""
    directory = Workdir(workdir)
    made, settings = _gather(directory, overrides), flatten(directory.config())
    settings |= {
        key: Path(settings[key]).name for key in settings if key in PATH_KEYS or str(settings[key])[:1] == "/"
    }  # reports get passed around
    text = page.render(
        directory.path.name, settings, made.notes, made.pictures, made.probes, made.studies, made.snippets
    )
    write_whole(directory.report, text)
    return directory.report


def _gather(directory: Workdir, overrides: Overrides) -> _Material:
    overrides = with_probed_labels(directory, overrides)
    config, runs, notes = overridden(directory, overrides), [directory], []
    if is_cross_validated(config):
        scheme, runs = next(iter(trained_folds(directory, config).items()))
        notes.append(
            f"Each recording is shown as the fold of {scheme} that held it out saw it. Codes differ between folds, "
            f"so the sections on codes are those of {runs[0].path.name}."
        )
    rebuild_if_damaged(directory, runs, overrides)
    studies, steps, basis, agreeing = list[Study](), [], "", True
    for run in runs:
        model, dataset = reopen(run, overrides)
        steps.append(model.step)
        stored, basis = StoredScores.read(run), basis + dataset.basis
        agreeing &= (current := stored.are_of(model.step, dataset.basis, dataset))
        if isinstance(model, FrameModel):
            studies.append(_study(model, dataset, stored.predictions if current else {}, everything=not studies))
    notes.insert(0, f"The checkpoint of step {min(steps):,} of {model.config.train.steps:,}.")

    curves = [
        rows for run in runs if run.metrics.exists() and (rows := [json.loads(line) for _, line in logged_lines(run)])
    ]
    probes, predictions, _ = stored = StoredScores.read(directory)
    if probes and not (agreeing and stored.are_of(min(steps), basis, dataset)):
        probes, predictions = {}, {}
        notes.append("The checkpoint, labels or held-out recordings have changed since `mocode probe`. Run it again.")
        log.warning(notes[-1])
    drawn = ({"training": curves_figure(curves)} if curves else {}) | dict(_confusions(predictions))
    tiles = snippets(studies[0]) if isinstance(model, CodeModel) else []
    if studies:
        drawn |= dict(_study_figures(studies[0], tiles))
    elif isinstance(config.model, McaeConfig):
        drawn |= _capsules(model, dataset)

    pictures = {name: _png(figure) for name, figure in drawn.items()}
    contents = {f"{name}.png": png for name, png in pictures.items()} | (dict(_graphml(studies[0])) if tiles else {})
    for name in ("confusion.png", "confusion_of_wholes.png"):  # they may be of an earlier checkpoint
        (directory.figures / name).unlink(missing_ok=True)
    for name, content in contents.items():
        write_whole(directory.figures / name, content)
    if studies:
        write_json(directory.figures / "statistics.json", studies[0].statistics)
    return _Material(pictures, probes, studies, tiles, notes, [directory.figures / name for name in contents])


def _study(model: FrameModel, dataset: Dataset, predictions: Predictions, *, everything: bool) -> Study:
    timelines, number = [], {as_cell(name): i for i, name in enumerate(dataset.classes)}
    recordings = [(r, True) for r in dataset.held_out] + [(r, False) for r in dataset.train if everything]
    for recording, held_out in recordings:
        timeline = Timeline(recording, held_out)
        if isinstance(model.method, CausalAutoencoder):
            representation = model.represent(recording)
            lags, received = model.method.rollout(model.variables, representation, recording.valid)
            codes = representation if isinstance(model, CodeModel) else None
            timeline = Timeline(recording, held_out, codes, find_keyframes(lags, recording.valid), received)
        if held_out and len(table := predictions.get(recording.name, ())) == len(recording.by_row(recording.valid)):
            answers = table["prediction"].map(number).fillna(UNLABELLED).to_numpy(int)
            timeline = timeline._replace(predictions=recording.by_frame(answers))
        timelines.append(timeline)
    summary, targets = model.summary, model.summary.preparation.targets
    codebook = model.codebook if isinstance(model, CodeModel) else None
    return Study(
        timelines,
        dataset.classes,
        targets.features if targets else summary.channels,
        summary.targets or summary.inputs,
        codebook,
    )


def _study_figures(study: Study, tiles: list[Snippets]) -> Iterator[tuple[str, Figure]]:
    yield "timeline", code_figures.timeline_figure(study, study.liveliest)
    if study.timelines[0].keyframes is not None:
        yield "attention", code_figures.attention_figure(study)
        yield "durations", code_figures.durations_figure(study)
    if tiles:
        yield "snippets", code_figures.snippets_figure(tiles)
        yield "graph", code_figures.graph_figure(study)
    if tiles and len(study.subjects) > 1:
        yield "subject_graphs", code_figures.subject_graphs_figure(study)
        yield "sharing", code_figures.sharing_figure(study)


def _confusions(predictions: Predictions) -> Iterator[tuple[str, Figure]]:
    for name, column in (("confusion", "frame"), ("confusion_of_wholes", "recording")):
        pairs = Counter[tuple[str, str]]()
        for table in (table[table["label"] != ""] for table in predictions.values() if column in table):
            pairs.update(table.value_counts(["label", "prediction"]).to_dict())
        if pairs:
            yield name, confusion_figure(pairs)


def _capsules(model: Model, dataset: Dataset) -> dict[str, Figure]:
    clips = dataset.held_out or dataset.train
    sample = np.random.default_rng(0).permutation(len(clips))[:100].tolist()
    return capsule_figures(model.method, model.variables, model.inputs([clips[i] for i in sample]))


def _graphml(study: Study) -> Iterator[tuple[str, bytes]]:
    names = [re.sub(r"[^\w.-]+", "_", subject)[:80] for subject in study.subjects]
    if len({name.casefold() for name in names}) < len(names):
        names = [f"{i}_{name}" for i, name in enumerate(names)]
    for name, subject in [
        ("graph", None),
        *zip((f"graph_subject_{name}" for name in names), study.subjects, strict=True),
    ]:
        nx.write_graphml(study.graph(subject), buffer := io.BytesIO())
        yield f"{name}.graphml", buffer.getvalue()


def _png(figure: Figure) -> bytes:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of letters that the font lacks
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
    return buffer.getvalue()
