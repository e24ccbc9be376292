"""Figures of a `Study`. Each function returns a Matplotlib figure."""

import math
from collections.abc import Sequence

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mocode_jax.io.table import UNLABELLED
from mocode_jax.reports.strips import TILE, Snippets, strip
from mocode_jax.reports.study import Study, Timeline
from mocode_jax.reports.style import class_colours, code_colours, plain

EDGES, NAMED, PANELS, SHEET = 500, 25, 24, 64


def timeline_figure(study: Study, timeline: Timeline) -> Figure:
    """One recording's signal, with ribbons of its codes, keyframes, labels and predictions."""
    image, rows = strip(study, timeline)
    figure = Figure(figsize=(12, 3.2), layout="constrained")
    axes, heights = figure.subplots(), np.array([height for _, height in rows])
    axes.imshow(image, extent=(0, len(timeline.recording) / study.rate, int(heights.sum()), 0), aspect="auto")
    axes.set_yticks(heights.cumsum() - heights / 2, [plain(name) for name, _ in rows], fontsize=9)
    axes.set(xlabel="seconds", title=plain(timeline.recording.name, 80))
    shown = [timeline.recording.frame_labels, *([] if timeline.predictions is None else [timeline.predictions])]
    _legend(figure, study, np.unique(np.concatenate(shown)).tolist())
    return figure


def graph_figure(study: Study) -> Figure:
    """The pooled graph (Fig. 5). A code has the colour of its most common label, or without labels its own."""
    figure, graph = Figure(figsize=(10, 7), layout="constrained"), study.graph()
    axes = figure.subplots()
    _draw(axes, study, graph, 500, EDGES)
    for code in sorted(graph, key=lambda code: -graph.nodes[code]["count"])[:NAMED]:
        axes.text(graph.nodes[code]["x"], graph.nodes[code]["y"], str(code), fontsize=7, ha="center", va="center")
    axes.set_title(f"{len(graph)} codes at keyframes, by number of keyframes, and their most common transitions")
    _legend(figure, study, [study.classes.index(label) for _, label in graph.nodes(data="label") if label])
    return figure


def subject_graphs_figure(study: Study) -> Figure:
    """Each subject's graph (Fig. 15)."""
    subjects = study.subjects[:PANELS]
    columns = min(len(subjects), 6)
    rows = math.ceil(len(subjects) / columns)
    figure = Figure(figsize=(12, 12 / max(columns, 3) * rows), layout="constrained")
    for i, axes in enumerate(figure.subplots(rows, columns, squeeze=False).flat):
        axes.set_axis_off()
        if i < len(subjects):
            _draw(axes, study, study.graph(subjects[i]), 80, EDGES // 5)
            axes.set_title(f"subject {plain(subjects[i], 20)}", fontsize=9)
    return figure


def sharing_figure(study: Study) -> Figure:
    """How many subjects use each keyframe code (Fig. 10)."""
    use, count = study.keyframe_use, len(study.subjects)
    users = (use > 0).sum(0)
    figure = Figure(figsize=(10, 3), layout="constrained")
    for axes, weights, name in zip(figure.subplots(1, 2), (None, use.sum(0)), ("codes", "keyframes"), strict=True):
        axes.bar(range(1, count + 1), np.bincount(users, weights, minlength=count + 1)[1:])
        axes.set(xlabel="subjects who use the code at a keyframe", ylabel=name)
        axes.xaxis.get_major_locator().set_params(integer=True)
    return figure


def attention_figure(study: Study) -> Figure:
    """The decoder's attention on each frame (Fig. 3), where five seconds have the most keyframes."""
    timeline = study.liveliest
    assert timeline.received is not None
    assert timeline.keyframes is not None
    span = min(math.ceil(5 * study.rate), len(timeline.recording))
    sums = np.r_[0, timeline.keyframes.cumsum()]
    frames = np.arange(span) + (sums[span:] - sums[:-span]).argmax()
    keyframes, figure = frames[timeline.keyframes[frames]], Figure(figsize=(10, 2.6), layout="constrained")
    axes = figure.subplots()
    axes.fill_between(frames / study.rate, timeline.received[frames], step="mid", linewidth=0)
    axes.plot(keyframes / study.rate, timeline.received[keyframes], "k.", label="keyframe")
    axes.set(xlabel="seconds", ylabel="weight received", title=plain(timeline.recording.name, 80), ylim=(0, None))
    figure.legend(frameon=False, loc="outside upper right")
    return figure


def durations_figure(study: Study) -> Figure:
    lengths: dict[str, list[np.ndarray]] = {"runs of one code": [], "between keyframes": [], "labelled segments": []}
    for timeline in study.timelines:
        if timeline.codes is not None:
            lengths["runs of one code"].append(_runs(np.where(timeline.recording.valid, timeline.codes, -1)))
        if timeline.keyframes is not None:
            lengths["between keyframes"].append(np.diff(np.flatnonzero(timeline.keyframes)))
        lengths["labelled segments"].append(_runs(timeline.recording.frame_labels))
    figure = Figure(figsize=(10, 3), layout="constrained")
    axes = figure.subplots()
    for name, parts in lengths.items():
        if sum(map(len, parts)):
            values, counts = np.unique(seconds := np.concatenate(parts) / study.rate, return_counts=True)
            label = f"{name}: median {np.median(seconds):.2g} s, mean {seconds.mean():.2g} s"
            axes.step(
                np.r_[values[0], values], np.r_[0, 100 * counts.cumsum() / counts.sum()], where="post", label=label
            )
    axes.set(xscale="log", xlabel="seconds", ylabel="% at most this long")
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=8)
    return figure


def snippets_figure(snippets: Sequence[Snippets]) -> Figure:
    """The most used codes' snippets on one sheet."""
    rows, (width, height) = math.ceil(min(len(snippets), SHEET) / 8), (TILE[0] + 12, TILE[1] + 24)
    figure = Figure(figsize=(8 * width / 100, rows * height / 100))
    axes = figure.add_axes(
        (0, 0, 1, 1), xlim=(0, 8 * width), ylim=(rows * height, 0), frame_on=False, xticks=[], yticks=[]
    )
    for i, snippet in enumerate(snippets[:SHEET]):
        x, y = i % 8 * width + 6, i // 8 * height + 20
        axes.imshow(snippet.image, extent=(x, x + TILE[0], y + TILE[1], y))
        axes.text(x, y - 3, plain(f"{snippet.code} {snippet.label}", 22), fontsize=8)
    return figure


def _draw(axes: Axes, study: Study, graph: nx.DiGraph, size: float, edges: int) -> None:
    axes.set_axis_off()
    if not graph or study.codebook is None:
        axes.text(0.5, 0.5, "no keyframes", ha="center", transform=axes.transAxes)
        return
    nodes = dict(sorted(graph.nodes(data=True), key=lambda node: -node[1]["count"]))
    places = {code: (node["x"], node["y"]) for code, node in nodes.items()}
    links = sorted((link for link in graph.edges(data="weight") if link[0] != link[1]), key=lambda link: -link[2])[
        :edges
    ]
    widths = [0.2 + 1.5 * (weight / links[0][2]) ** 0.5 for *_, weight in links]
    axes.add_collection(
        LineCollection([(places[a], places[b]) for a, b, _ in links], colors="0.75", linewidths=widths, zorder=0)
    )
    if any("label" in node for node in nodes.values()):
        labels = [study.classes.index(node["label"]) if "label" in node else UNLABELLED for node in nodes.values()]
        colours = class_colours(len(study.classes))[labels]
    else:
        colours = code_colours(study.codebook)[list(nodes)]
    counts = np.array([node["count"] for node in nodes.values()])
    axes.scatter(
        [x for x, _ in places.values()],
        [y for _, y in places.values()],
        s=size * (0.02 + counts / counts.max()),
        c=colours / 255,
        edgecolors="white",
        linewidths=0.4,
    )


def _legend(figure: Figure, study: Study, labels: Sequence[int]) -> None:
    colours = class_colours(len(study.classes)) / 255
    if shown := sorted(set(labels) - {UNLABELLED})[:30]:
        patches, names = [Patch(color=colours[i]) for i in shown], [plain(study.classes[i]) for i in shown]
        figure.legend(patches, names, loc="outside lower center", ncols=5, frameon=False, fontsize=9)


def _runs(x: np.ndarray) -> np.ndarray:
    """The lengths of the runs of equal values that are not negative."""
    starts = np.flatnonzero(np.diff(x.astype(int), prepend=-2))
    return np.diff(starts, append=len(x))[x[starts] >= 0]
