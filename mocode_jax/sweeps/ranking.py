"""A sweep's results: trials that differ only in their seed or fold are taken together, best first."""

import io
import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from mocode_jax.evaluation.results import Scores
from mocode_jax.io.spreadsheets import table_csv

PLOTTED = 40
DEFAULT_METRICS = ("accuracy", "explained_variance")
"""Without `sweep.metric`, the first of these that the trials have."""


class Outcome(msgspec.Struct, frozen=True):
    """How a trial ended."""

    scores: Scores
    """On the validation split."""
    diverged: str = ""
    basis: str = ""
    """A hash of the labels and settings that it was scored with."""


class Entry(NamedTuple):
    settings: dict[str, Any]
    """Those that vary in the sweep, apart from the seed and the fold."""
    trials: dict[str, Outcome | None]
    """By directory. None is not finished."""

    def values(self, score: str) -> list[float]:
        return [outcome.scores[score] for outcome in self.trials.values() if outcome and score in outcome.scores]

    def mean(self, score: str) -> float:
        return statistics.fmean(self.values(score) or [math.nan])

    def deviation(self, score: str) -> float:
        return statistics.stdev(values) if len(values := self.values(score)) > 1 else math.nan

    @property
    def diverged(self) -> int:
        return sum(bool(outcome and outcome.diverged) for outcome in self.trials.values())

    @property
    def unfinished(self) -> int:
        return sum(outcome is None for outcome in self.trials.values())


@dataclass(frozen=True)
class Ranking:
    entries: list[Entry]
    metric: str
    """Empty if there is nothing to rank by."""
    scores: list[str]
    """The metric, and the other scores of the main output."""
    baselines: dict[str, Scores] = field(default_factory=dict)

    @property
    def best(self) -> str | None:
        """The directory of the first entry's first scored trial."""
        return next((name for name, outcome in self.entries[0].trials.items() if outcome and outcome.scores), None)

    @property
    def unfinished(self) -> int:
        return sum(entry.unfinished for entry in self.entries)

    def files(self) -> dict[str, str | bytes]:
        columns: dict[str, Any] = {"rank": range(1, len(self.entries) + 1)}
        columns |= {key: [entry.settings[key] for entry in self.entries] for key in self.entries[0].settings}
        for score in self.scores:
            columns[score] = [_number(entry.mean(score), 4) for entry in self.entries]
            columns[f"{score}_deviation"] = [_number(entry.deviation(score), 4) for entry in self.entries]
        columns |= {name: [getattr(entry, name) for entry in self.entries] for name in ("diverged", "unfinished")}
        columns["trials"] = [" ".join(entry.trials) for entry in self.entries]
        return {
            "results.txt": f"{self}\n",
            "results.csv": table_csv(**columns),
            **({"results.png": self._plot()} if self.scores else {}),
        }

    def __str__(self) -> str:
        keys, shown = list(self.entries[0].settings), [s for s in self.scores if s == self.metric or s == "f1@50"]
        rows = [["", *keys, *shown, "trials", "first trial"]]
        for place, entry in enumerate(self.entries, start=1):
            scores = [
                " ± ".join(
                    filter(None, (_number(x, 4 if s == "loss" else 1) for x in (entry.mean(s), entry.deviation(s))))
                )
                for s in shown
            ]
            faults = [f"{count} {name}" for name in ("diverged", "unfinished") if (count := getattr(entry, name))]
            seeds = f"{len(entry.trials)}" + (f" ({', '.join(faults)})" if faults else "")
            rows.append([str(place), *map(str, entry.settings.values()), *scores, seeds, next(iter(entry.trials))])
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
        title = (
            f"Ranked by {self.metric} on the validation split"
            if self.scores
            else "No trial has a score to rank by. Try sweep.metric=loss"
        )
        baselines = [
            f"{name}: " + ", ".join(f"{s} {scores[s]:.1f}" for s in shown) for name, scores in self.baselines.items()
        ]
        return "\n".join([title, "", *lines, *([""] if baselines else []), *baselines])

    def _plot(self) -> bytes:
        from matplotlib.figure import Figure  # it is slow to import

        score = self.metric
        entries = [entry for entry in self.entries if entry.values(score)][:PLOTTED]
        figure = Figure(figsize=(9, 1.4 + 0.3 * len(entries)), layout="constrained")
        axes, places = figure.subplots(), range(len(entries))
        axes.errorbar(
            [e.mean(score) for e in entries], places, xerr=[e.deviation(score) for e in entries], fmt="o", capsize=3
        )
        for place, entry in enumerate(entries):
            axes.plot(entry.values(score), [place] * len(entry.values(score)), "|", color="0.5")
        for (name, scores), style in zip(self.baselines.items(), ("--", ":", "-."), strict=False):
            axes.axvline(scores[score], color="0.4", linestyle=style, label=name)
        names = [", ".join(f"{key.rpartition('.')[2]}={value}" for key, value in e.settings.items()) for e in entries]
        axes.set_yticks(places, names, fontsize=8, parse_math=False)
        axes.set(xlabel=f"validation {score}: mean and deviation over seeds and folds", ylim=(len(entries) - 0.5, -0.5))
        if self.baselines:
            figure.legend(loc="outside upper right", ncols=3, frameon=False)
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=110)
        return buffer.getvalue()


def rank(trials: Mapping[str, tuple[Mapping[str, Any], Outcome | None]], metric: str = "") -> Ranking:
    """Settings with a diverged seed come after those with none: their mean leaves out their worst."""
    keys = dict.fromkeys(key for settings, _ in trials.values() for key in settings if key not in ("seed", "data.fold"))
    varied = [key for key in keys if len({settings.get(key) for settings, _ in trials.values()}) > 1]
    entries: dict[tuple[Any, ...], Entry] = {}
    for name, (settings, outcome) in trials.items():
        own = {key: settings.get(key, "") for key in varied}
        entries.setdefault(tuple(own.values()), Entry(own, {})).trials[name] = outcome
    scores = list(dict.fromkeys(score for _, outcome in trials.values() if outcome for score in outcome.scores))
    metric = metric or next((name for name in DEFAULT_METRICS if name in scores), "")
    scores = [metric, *(name for name in scores if name != metric and "." not in name)] if metric in scores else []

    def order(entry: Entry) -> tuple[bool, bool, float]:
        scored = bool(entry.values(metric))
        return not scored, entry.diverged > 0, entry.mean(metric) * (1 if metric == "loss" else -1) if scored else 0

    return Ranking(sorted(entries.values(), key=order), metric if scores else "", scores)


def _number(value: float, digits: int) -> str:
    return "" if math.isnan(value) else f"{value:.{digits}f}"
