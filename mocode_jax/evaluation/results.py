"""A probe's results, and their forms on screen and on disk."""

import textwrap
from typing import Any

import msgspec

Scores = dict[str, float]
Table = tuple[dict[str, str], dict[str, dict[str, Scores]]]
"""The heading of each column; and under the title of each section, its rows."""
HEADINGS = {"accuracy": "Accuracy", "macro_recall": "Recall", "edit": "Edit", "without_copies": "No copies"}
HEADINGS |= {name: name.title() for name in ("purity", "recall", "precision", "rows")}
NO_LABELS = (
    "The training and the held-out recordings must both have labels to probe with. "
    "Add a column of labels, data.labels=FILE or data.table=FILE; or look at the run with `mocode report`."
)
NOT_SCORED = (
    "Nothing was scored, since the training and the held-out recordings do not both have labels. "
    "Label some of another subject or recording to learn how good the classifier is."
)
ONE_CLASS = "All labels are of one class, so there is no classifier to keep. Label a segment of something else too."


class Row(msgspec.Struct, frozen=True):
    """The probe on one kind of features."""

    scores: dict[str, Scores]
    """By output; the default output comes first."""
    settings: dict[str, float]
    """What tuning on the training subjects chose."""


class BySubject(msgspec.Struct, frozen=True):
    """The decoded labels of all labelled subjects, each by a classifier that was fitted to others."""

    folds: int
    pooled: Scores
    subjects: dict[str, Scores]
    classes: dict[str, Scores]
    caveat: str

    @property
    def title(self) -> str:
        count = len(self.subjects)
        how = (
            f"each of {count} subjects out in turn"
            if self.folds >= count
            else f"{count} subjects out, in {self.folds} folds"
        )
        return f"Leaving {how}, without retraining the encoder"

    def tables(self) -> list[Table]:
        return [
            _table({"Subject": self.subjects, "Together": {"all subjects": self.pooled}}),
            _table({"Class": self.classes}),
        ]

    def __str__(self) -> str:
        return "\n\n".join([self.title, *map(_text, self.tables()), textwrap.fill(self.caveat, 90)])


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
    checksums: dict[str, int] = {}
    """Of those files."""
    basis: str = ""
    """The dataset's, when it was scored."""
    archive: int = 0
    """The checksum of `predictions.npz`."""
    schemes: "dict[str, Results]" = {}
    """Under cross-validation: each scheme, pooled over its folds. The other fields are then the first scheme's."""
    by_subject: BySubject | None = None

    def sections(self) -> Table:
        """Each row's scores under the title of their output."""
        sections: dict[str, dict[str, Scores]] = {}
        for name, row in self.features.items():
            for output, scores in row.scores.items():
                sections.setdefault(output[0].upper() + output[1:].replace("_", " "), {})[name] = scores
        headings, _ = _table(sections)
        return headings, sections | ({"Published": self.published} if self.published else {})

    @property
    def title(self) -> str:
        counts = ", ".join(f"{count:,} {name}" for name, count in self.counts.items())
        return f"Step {self.step:,}, {self.split} split: {counts}"

    def __str__(self) -> str:
        if self.schemes:
            return "\n\n".join(f"Leaving out {scheme} in turn\n{results}" for scheme, results in self.schemes.items())
        usage = ", ".join(f"{name.replace('_', ' ')} {round(value, 1)}" for name, value in self.usage.items())
        notes = "\n".join([*textwrap.wrap(usage.capitalize(), 90), *textwrap.wrap(self.caveat, 90)])
        parts = [self.title, _text(self.sections())] if self.features else []
        return "\n\n".join(map(str, filter(None, [*parts, notes, self.by_subject])))


def cell(scores: Scores, column: str) -> str:
    return "" if column not in scores else f"{scores[column]:,.{0 if column == 'rows' else 1}f}"


def _table(sections: dict[str, dict[str, Scores]]) -> Table:
    columns = (column for rows in sections.values() for scores in rows.values() for column in scores)
    return {column: HEADINGS.get(column, column.upper()) for column in columns}, sections


def _text(table: Table) -> str:
    headings, sections = table
    width = max(len(name) for rows in sections.values() for name in rows) + 2
    lines = [" " * (width + 2) + "".join(f"{heading:>10}" for heading in headings.values())]
    for title, rows in sections.items():
        lines.append(title)
        for name, scores in rows.items():
            lines.append(f"  {name:{width}}{''.join(f'{cell(scores, column):>10}' for column in headings)}".rstrip())
    return "\n".join(lines)
