"""Figures of groups. Each function returns a Matplotlib figure."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from mocode_jax.ethograms.cohorts import FALSE_DISCOVERY_RATE, UNITS, Comparison
from mocode_jax.ethograms.ethogram import against_labels
from mocode_jax.reports.group_study import GroupStudy
from mocode_jax.reports.run_figures import CLASSES, shares_figure
from mocode_jax.reports.style import COHORT_COLOURS, class_colours, plain

ROWS, PIXELS = 60, 4000


def group_figures(study: GroupStudy, comparisons: Sequence[Comparison]) -> Iterator[tuple[str, Figure]]:
    groups, names = [*study.names], [*study.names.values()]
    yield "ethogram", ethogram_figure(study)
    yield "usage", usage_figure(study)
    yield "transitions", shares_figure(study.transitions[np.ix_(groups, groups)], names, names, ("group", "next group"))
    labels, counts = against_labels(study.ethograms, groups)
    if labels:
        common = np.sort(np.argsort(-counts.sum(0), kind="stable")[:CLASSES])
        order = np.lexsort((-counts.max(1) / np.maximum(counts.sum(1), 1), counts.argmax(1)))
        rows, columns = [names[i] for i in order], [labels[i] for i in common]
        yield "groups_and_labels", shares_figure(counts[order][:, common], rows, columns, ("group", "label"))
    for comparison in comparisons:
        for measure in ("usage", "duration"):
            yield f"{measure}_by_{comparison.by}", cohorts_figure(comparison, measure)


def ethogram_figure(study: GroupStudy) -> Figure:
    """A row for each of the first recordings."""
    shown, colours = study.ethograms[:ROWS], class_colours(max(study.names) + 1)
    times = (np.arange(PIXELS) + 0.5) / PIXELS * (longest := max(max(x.seconds for x in shown), 1e-3))
    image = np.full((len(shown), PIXELS, 3), 255, np.uint8)
    for row, (_, bouts, *_), origin in zip(image, shown, (x.origin for x in shown), strict=True):
        bout = np.searchsorted(bouts.start, times + origin, side="right") - 1
        inside = times + origin < np.r_[bouts.stop, -np.inf][bout]
        row[inside] = colours[bouts.group[bout[inside]]]
    figure = Figure(figsize=(12, 1.2 + 0.2 * len(shown) + 0.025 * len(study.names)), layout="constrained")
    axes, (unit, size) = figure.subplots(), ("minutes", 60) if longest > 180 else ("seconds", 1)
    axes.imshow(image, extent=(0, longest / size, len(shown) - 0.5, -0.5), aspect="auto", interpolation="none")
    axes.hlines(np.arange(1, len(shown)) - 0.5, 0, longest / size, "white")
    axes.set_yticks(range(len(shown)), [plain(x.name) for x in shown], fontsize=8)
    axes.set_xlabel(unit)
    patches, names = [Patch(color=colours[i] / 255) for i in study.names], [plain(x, 20) for x in study.names.values()]
    figure.legend(patches, names, loc="outside lower center", ncols=8, frameon=False, fontsize=8)
    return figure


def usage_figure(study: GroupStudy) -> Figure:
    """Each group's share of the time, and the durations of its bouts."""
    groups, bouts = [*study.names], study.bouts
    figure = Figure(figsize=(9, 1 + 0.22 * len(groups)), layout="constrained")
    (left, right), seconds = figure.subplots(1, 2, sharey=True), bouts.seconds(groups[-1] + 1)[groups]
    left.barh(range(len(groups)), 100 * seconds / seconds.sum(), color=class_colours(groups[-1] + 1)[groups] / 255)
    durations = [bouts.duration[bouts.group == group] for group in groups]
    right.boxplot(durations, positions=range(len(groups)), orientation="horizontal", whis=(5, 95), showfliers=False)
    left.set_yticks(range(len(groups)), [plain(name) for name in study.names.values()], fontsize=8)
    left.set(xlabel="% of the time", ylim=(len(groups) - 0.5, -0.5))
    right.set(xlabel="seconds a bout: median, quartiles, 5% and 95%", xscale="log")
    right.xaxis.set_major_formatter("{x:g}")
    return figure


def cohorts_figure(comparison: Comparison, measure: str) -> Figure:
    """A dot for each animal, and a bar at each cohort's median. A star marks a group with a small q."""
    animals, tests = (x[x.measure == measure] for x in (comparison.animals, comparison.tests))
    names = dict(sorted(zip(animals.group, animals.group_name, strict=True)))
    figure, width = Figure(figsize=(max(6, 0.45 * len(names)), 4), layout="constrained"), 0.8 / len(comparison.cohorts)
    axes, rng, dots = figure.subplots(), np.random.default_rng(0), []
    for i, (cohort, colour) in enumerate(zip(comparison.cohorts, COHORT_COLOURS, strict=False)):
        own = animals[animals.cohort == cohort]
        places = np.searchsorted([*names], own.group) - 0.4 + (i + 0.5) * width
        dots.append(
            axes.scatter(places + rng.uniform(-0.25, 0.25, len(own)) * width, own.value, 12, colour, alpha=0.7, lw=0)
        )
        medians = own.value.groupby(places).median()
        axes.hlines(medians, medians.index - 0.45 * width, medians.index + 0.45 * width, colour)
    for place in np.searchsorted([*names], tests.group[tests.q <= FALSE_DISCOVERY_RATE].unique()):
        axes.text(place, 1, "*", transform=axes.get_xaxis_transform(), ha="center", fontsize=14)
    axes.set_xticks(range(len(names)), [plain(x, 24) for x in names.values()], rotation=45, ha="right", fontsize=8)
    axes.set(ylabel=UNITS[measure], xlabel=f"* q ≤ {FALSE_DISCOVERY_RATE}", ylim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    labels = [plain(name) for name in comparison.cohorts]
    figure.legend(dots, labels, title=plain(comparison.by), loc="outside right upper", frameon=False)
    return figure
