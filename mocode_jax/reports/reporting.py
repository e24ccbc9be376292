"""A run's figures and its report."""

import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import networkx as nx
import numpy as np
from matplotlib.figure import Figure

from mocode_jax.data.clips import Clips
from mocode_jax.data.crops import Crops
from mocode_jax.data.dataset import Dataset
from mocode_jax.data.recording import Recording
from mocode_jax.ethograms.cohorts import Comparison
from mocode_jax.evaluation.predictions import FRAMES, Predictions
from mocode_jax.inference.frames import FrameModel
from mocode_jax.inference.groups import training_codes
from mocode_jax.inference.model import Model
from mocode_jax.inference.named_groups import Count, Groups, groups_in_use
from mocode_jax.io.storage import write_json, write_whole
from mocode_jax.io.table import UNLABELLED
from mocode_jax.io.videos import VideoFolder
from mocode_jax.paths import Place, is_remote
from mocode_jax.reports import code_figures
from mocode_jax.reports.figure_files import png, svg
from mocode_jax.reports.group_figures import group_figures
from mocode_jax.reports.group_study import GroupStudy
from mocode_jax.reports.loading import ScoredRun, open_run, predicted_rows, study_of
from mocode_jax.reports.page.rendering import Material, render
from mocode_jax.reports.page.script_data import script_data
from mocode_jax.reports.run_figures import confusion_figure, curves_figure
from mocode_jax.reports.strips import Snippets, snippets
from mocode_jax.reports.study import Study
from mocode_jax.segmentation.grouping import TooLittleData
from mocode_jax.settings.fields import Role
from mocode_jax.settings.files import Overrides
from mocode_jax.training.logs import logged_lines
from mocode_jax.training.workdir import Workdir

PASSING = [
    f"{name}.{ending}"
    for name in ("confusion", "confusion_of_wholes", "groups_and_labels")
    for ending in ("png", "svg")
]
"""Figures that the next report may lack. They are removed, so that none is of an earlier checkpoint."""


def figures(
    workdir: Place,
    overrides: Overrides = None,
    *,
    groups: Count | None = None,
    seconds: float | None = None,
    by: str | None = None,
) -> list[Path]:
    """Write the report's figures as PNG and SVG, and the code graphs as GraphML, into `figures/`."""
    directory = Workdir(workdir)
    return _gather(directory, open_run(directory, overrides), groups, seconds, by)[1]


def report(
    workdir: Place,
    overrides: Overrides = None,
    *,
    groups: Count | None = None,
    seconds: float | None = None,
    by: str | None = None,
    videos: Place | None = None,
) -> Path:
    """Write `report.html`, and the figures. It shows what `probe` last found, if that still holds.

    Args:
        groups, seconds: As for `segment`. By default those of the last command, and at first "auto".
        by: The column of `data.table` to compare cohorts by. By default, each that gives a few.
        videos: A folder with the recordings' videos. Clips of them go into the page.
    """
    directory, folder = Workdir(workdir), VideoFolder(videos) if videos else None
    run, data = open_run(directory, overrides), None
    made = _gather(directory, run, groups, seconds, by)[0]
    if study := made.groups:
        stats, found = run.model.stats, folder.of(study.tables) if folder else [None] * len(study.tables)
        preprocessing, home = (
            stats.preparation.targets or stats.preprocessing,
            None if is_remote(workdir) else Path(directory.path),
        )
        data = script_data(study, preprocessing, predicted_rows(run.tasks, study.tables), made.comparisons, found, home)
    config = directory.config()
    paths, settings = config.select(Role.PATH), config.select()
    settings |= {
        key: Path(x).name for key, x in settings.items() if key in paths or str(x)[:1] == "/"
    }  # it gets shared
    names = str(run.model.workdir.names).removeprefix(f"{directory.path.parent}/")
    write_whole(directory.report, render(directory.path.name, settings, made, data, names))
    return directory.report


def _gather(
    directory: Workdir, run: ScoredRun, count: Count | None, seconds: float | None, by: str | None
) -> tuple[Material, list[Path]]:
    model, study, groups, drawn = run.model, None, None, dict[str, Figure]()
    comparisons, tiles = list[Comparison](), list[Snippets]()
    if isinstance(model, FrameModel):
        represent = model.features().represent
        groups = GroupStudy.of(model, run.dataset, _groups(run, represent, count, seconds), represent)
        if groups.groups:
            drawn |= dict(group_figures(groups, comparisons := groups.comparisons(by)))
        study = study_of(model, run.dataset, run.own_tasks, represent)
        tiles = snippets(study) if study.codebook is not None else []
        drawn |= dict(_study_figures(study, tiles))
        write_json(directory.figures / "statistics.json", study.statistics)
    logs = [directory] if model.workdir.path == directory.path else map(Workdir, sorted(directory.folds.iterdir()))
    curves = [rows for x in logs if x.metrics.exists() and (rows := [json.loads(line) for _, line in logged_lines(x)])]
    drawn |= ({"training": curves_figure(curves)} if curves else {}) | dict(_confusions(run.tasks))
    own = {f"model_{name}" if name in drawn else name: x for name, x in _model_figures(model, run.dataset).items()}
    drawn = {re.sub(r"[^\w-]+", "_", name)[:100]: figure for name, figure in (drawn | own).items()}
    pictures = {name: png(figure) for name, figure in drawn.items()}
    contents = {f"{name}.png": x for name, x in pictures.items()} | {f"{name}.svg": svg(x) for name, x in drawn.items()}
    contents |= dict(_graphml(study)) if study and tiles else {}
    for file in PASSING:
        (directory.figures / file).unlink(missing_ok=True)
    for name, content in contents.items():
        write_whole(directory.figures / name, content)
    probes = (run.results.schemes or {"": run.results}) if run.results else {}
    material = Material(run.notes, pictures, list(own), probes, study, groups, comparisons, tiles)
    return material, [directory.figures / name for name in contents]


def _groups(
    run: ScoredRun, represent: Callable[[Recording], np.ndarray], count: Count | None, seconds: float | None
) -> Groups | None:
    """Unless they were asked for, a run with too little data for groups is reported without."""
    if not (coder := run.model.coder):
        return None
    if not coder.config.data.custom:  # such a run has them already
        training_codes(coder, run.dataset.train, represent)
    try:
        return groups_in_use(coder, count, seconds)
    except TooLittleData as error:
        if count is not None:
            raise
        run.notes.append(str(error))
        return None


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
