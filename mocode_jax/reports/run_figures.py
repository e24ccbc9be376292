"""Figures that every kind of run has."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from mocode_jax.data.splits import natural_order
from mocode_jax.reports.style import plain

CLASSES = 40


def curves_figure(runs: Sequence[Sequence[Mapping[str, float]]]) -> Figure:
    """Every logged figure against the step, with its running mean, and a colour for each run."""
    names = [name for name in runs[0][0] if name != "step"]
    rows = math.ceil(len(names) / 5)
    figure = Figure(figsize=(12, 2 * rows + 0.3))
    grid = figure.subplots(
        rows,
        5,
        squeeze=False,
        gridspec_kw={"top": 0.94, "bottom": 0.08, "left": 0.05, "right": 0.98, "hspace": 0.55, "wspace": 0.35},
    )
    for i, axes in enumerate(grid.flat):
        if i >= len(names):
            axes.set_axis_off()
            continue
        for run in runs:
            steps, values = np.array([(row["step"], row.get(names[i], np.nan)) for row in run]).T
            (line,) = axes.plot(steps, values, linewidth=0.6, alpha=0.35)
            window = np.ones(width := 1 + len(run) // 20) / width
            axes.plot(
                *(np.convolve(x, window, "valid") for x in (steps, values)), color=line.get_color(), linewidth=1.2
            )
        axes.set_title(names[i].replace("_", " "), fontsize=9)
        axes.tick_params(labelsize=7)
    return figure


def confusion_figure(pairs: Counter[tuple[str, str]]) -> Figure:
    """From the count of each (label, prediction). A row is a label, in per cent."""
    totals = Counter[str]()
    for (label, prediction), count in pairs.items():
        totals.update({label: count})
        totals.update({prediction: 0})
    names = sorted((name for name, _ in totals.most_common(CLASSES)), key=natural_order)
    counts = np.array([[pairs[label, prediction] for prediction in names] for label in names])
    return shares_figure(counts, names, names, ("label", "prediction"), np.array([totals[name] for name in names]))


def shares_figure(
    counts: np.ndarray,
    rows: Sequence[str],
    columns: Sequence[str],
    kinds: tuple[str, str],
    totals: np.ndarray | None = None,
) -> Figure:
    """Each row of `counts`, in per cent. `kinds` say what a row and a column are."""
    shares = 100 * counts / np.maximum(counts.sum(1) if totals is None else totals, 1)[:, None]
    width, height = (min(11, 2.8 + 0.3 * len(names)) for names in (columns, rows))
    figure = Figure(figsize=(width + 0.5, height), layout="constrained")
    axes = figure.subplots()
    axes.pcolormesh(range(len(columns)), range(len(rows)), shares, cmap="Blues", vmin=0, vmax=100)
    for i, j in (
        np.argwhere(shares >= (0.5 if shares.size <= 400 else 5)).tolist() if max(shares.shape) <= CLASSES else ()
    ):
        colour = "white" if shares[i, j] > 55 else "black"
        axes.text(j, i, f"{shares[i, j]:.0f}", ha="center", va="center", fontsize=8, color=colour, in_layout=False)
    axes.set_xticks(range(len(columns)), [plain(name, 24) for name in columns], rotation=45, ha="right", fontsize=8)
    axes.set_yticks(range(len(rows)), [plain(name, 24) for name in rows], fontsize=8)
    axes.set(xlabel=kinds[1], ylabel=kinds[0], title=f"% of each {kinds[0]}", ylim=(len(rows) - 0.5, -0.5))
    return figure
