"""A probe's results, and their forms on screen and on disk."""

import csv
import io
import textwrap
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

Scores = dict[str, float]
HEADINGS = {"accuracy": "Accuracy", "macro_recall": "Recall", "edit": "Edit", "without_copies": "No copies"}


class Row(msgspec.Struct, frozen=True):
    """The probe on one kind of features."""

    scores: dict[str, Scores]
    """By output; the default output comes first."""
    settings: dict[str, float]
    """What tuning on the training subjects chose."""


class Evaluation(NamedTuple):
    rows: dict[str, Row]
    counts: dict[str, int]
    predictions: dict[str, str]
    """CSV text by file stem."""


class Results(msgspec.Struct, frozen=True):
    step: int
    split: str
    settings: dict[str, Any]
    """The settings that can differ between two probes of one run."""
    counts: dict[str, int]
    """How much was scored."""
    features: dict[str, Row]
    published: dict[str, Scores]
    caveat: str
    usage: dict[str, float]
    """How the model's codes are used on the scored recordings."""
    predictions: list[str]
    """The stems of the files in `predictions/`."""

    def __str__(self) -> str:
        first = next(iter(self.features.values())).scores
        columns = list(next(iter(first.values())))
        groups = {output: {name: row.scores[output] for name, row in self.features.items()} for output in first}
        if self.published:
            groups["published"] = self.published
        width = max(len(name) for rows in groups.values() for name in rows) + 2
        counts = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        lines = [
            f"Step {self.step:,}, {self.split} split: {counts}\n",
            " " * (width + 2) + "".join(f"{HEADINGS.get(column, column.upper()):>10}" for column in columns),
        ]
        for title, rows in groups.items():
            lines.append(title[0].upper() + title[1:].replace("_", " "))
            for name, scores in rows.items():
                cells = (f"{scores[column]:10.1f}" if column in scores else " " * 10 for column in columns)
                lines.append(f"  {name:{width}}{''.join(cells)}".rstrip())
        usage = ", ".join(f"{name.replace('_', ' ')} {round(value, 1)}" for name, value in self.usage.items())
        return "\n".join([*lines, "", *textwrap.wrap(usage.capitalize(), 90), *textwrap.wrap(self.caveat, 90)])


def table_csv(**columns: Iterable[Any]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([columns, *zip(*columns.values(), strict=True)])
    return text.getvalue()
