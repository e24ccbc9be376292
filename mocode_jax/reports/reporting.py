"""A run's figures and its report."""

import io
import json
import logging
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

from mocode_jax.data.clips import Clips
from mocode_jax.data.crops import Crops
from mocode_jax.data.dataset import Dataset
from mocode_jax.evaluation.predictions import FRAMES, Predictions
from mocode_jax.evaluation.results import Results
from mocode_jax.inference.loading import overridden, reopen, trained_folds
from mocode_jax.inference.model import Model
from mocode_jax.io.storage import write_json, write_whole
from mocode_jax.io.table import UNLABELLED
from mocode_jax.paths import Place
from mocode_jax.reports import code_figures, page
from mocode_jax.reports.loading import stored_scores, study_of, with_probed_labels
from mocode_jax.reports.run_figures import confusion_figure, curves_figure
from mocode_jax.reports.strips import Snippets, snippets
from mocode_jax.reports.study import Study
from mocode_jax.settings.fields import Role
from mocode_jax.settings.files import Overrides
from mocode_jax.training.logs import logged_lines
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)


class _Material(NamedTuple):
    notes: list[str]
    pictures: dict[str, bytes]
    of_model: list[str]
    """The names of the pictures that the model drew."""
    probes: dict[str, Results]
    studies: list[Study]
    snippets: list[Snippets]
    files: list[Path]


def figures(workdir: Place, overrides: Overrides = None) -> list[Path]:
    """Write the report's figures, and the code graphs as GraphML, into `figures/`."""
    return _gather(Workdir(workdir), overrides).files


def report(workdir: Place, overrides: Overrides = None) -> Path:
    """Write `report.html`, and the figures. It shows what `probe` last found, if that still holds."""
    directory = Workdir(workdir)
    made, config = _gather(directory, overrides), directory.config()
    paths, settings = config.select(Role.PATH), config.select()
    settings |= {
        key: Path(x).name for key, x in settings.items() if key in paths or str(x)[:1] == "/"
    }  # it gets passed on
    text = page.render(directory.path.name, settings, *made[:-1])
    write_whole(directory.report, text)
    return directory.report


def _gather(directory: Workdir, overrides: Overrides) -> _Material:
    overrides = with_probed_labels(directory, overrides)
    config, runs, notes = overridden(directory, overrides), [directory], []
    if config.data.is_cross_validated:
        scheme, runs = next(iter(trained_folds(directory, config).items()))
        notes.append(
            f"Each recording is shown as the fold of {scheme} that held it out saw it. Models differ between folds, "
            f"so the sections on codes and on the model are those of {runs[0].path.name}."
        )
    scores = stored_scores([directory, *runs], overrides)
    studies, steps, basis, agreeing, own = list[Study](), [], "", True, {}
    for run in runs:
        model, dataset = reopen(run, overrides)
        steps.append(model.step)
        basis += dataset.basis
        agreeing &= (current := scores[run].are_of(model.step, dataset.basis, dataset))
        if not config.data.clips:
            studies.append(study_of(model, dataset, scores[run].tasks if current else (), everything=not studies))
        if run is runs[0]:
            own = _model_figures(model, dataset)
    notes.insert(0, f"The checkpoint of step {min(steps):,} of {model.config.train.steps:,}.")
    curves = [
        rows for run in runs if run.metrics.exists() and (rows := [json.loads(line) for _, line in logged_lines(run)])
    ]
    results, tasks, _ = scores[directory]
    if results and not (agreeing and scores[directory].are_of(min(steps), basis, dataset)):
        results, tasks = None, ()
        notes.append("The checkpoint, labels or held-out recordings have changed since `mocode probe`. Run it again.")
        log.warning(notes[-1])

    tiles = snippets(studies[0]) if studies and studies[0].codebook is not None else []
    drawn = ({"training": curves_figure(curves)} if curves else {}) | dict(_confusions(tasks))
    drawn |= dict(_study_figures(studies[0], tiles)) if studies else {}
    drawn |= (own := {f"model_{name}" if name in drawn else name: figure for name, figure in own.items()})
    pictures = {name: _png(figure) for name, figure in drawn.items()}
    contents = {f"{name}.png": png for name, png in pictures.items()} | (dict(_graphml(studies[0])) if tiles else {})
    for name in ("confusion.png", "confusion_of_wholes.png"):  # they may be of an earlier checkpoint
        (directory.figures / name).unlink(missing_ok=True)
    for name, content in contents.items():
        write_whole(directory.figures / name, content)
    if studies:
        write_json(directory.figures / "statistics.json", studies[0].statistics)
    probes = (results.schemes or {"": results}) if results else {}
    return _Material(
        notes, pictures, list(own), probes, studies, tiles, [directory.figures / name for name in contents]
    )


def _study_figures(study: Study, tiles: list[Snippets]) -> Iterator[tuple[str, Figure]]:
    yield "timeline", code_figures.timeline_figure(study, study.liveliest)
    if study.has_keyframes:
        yield "attention", code_figures.attention_figure(study)
    if study.has_keyframes or tiles:
        yield "durations", code_figures.durations_figure(study)
    if tiles:
        yield "snippets", code_figures.snippets_figure(tiles)
        yield "graph", code_figures.graph_figure(study)
    if tiles and len(study.subjects) > 1:
        yield "subject_graphs", code_figures.subject_graphs_figure(study)
        yield "sharing", code_figures.sharing_figure(study)


def _confusions(tasks: Sequence[Predictions]) -> Iterator[tuple[str, Figure]]:
    for task in tasks:
        known, count = task.truth != UNLABELLED, len(task.classes)
        cells, counts = np.unique(task.truth[known].astype(int) * count + task.main[known], return_counts=True)
        pairs = zip(task.named(cells // count), task.named(cells % count), strict=True)
        figure = confusion_figure(Counter(dict(zip(pairs, counts.tolist(), strict=True))))
        yield "confusion" if task.task == FRAMES else "confusion_of_wholes", figure


def _model_figures(model: Model, dataset: Dataset) -> dict[str, Figure]:
    shown, stats = dataset.held_out or dataset.train, model.stats
    batch = (
        Clips(shown).batch(0, 0, 100) if stats.layout else Crops(shown, stats, model.config.train.frames).batch(0, 0, 8)
    )
    found = model.method.figures(model.variables, np.asarray(batch.inputs))
    return {re.sub(r"[^\w-]+", "_", name): figure for name, figure in found.items()}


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
