"""A probe's results, and their forms on screen and on disk."""

import csv
import io
import textwrap

import msgspec

from mocode_jax.data.recording import UNLABELLED
from mocode_jax.evaluation.scores import Labels

Scores = dict[str, float]
HEADINGS = {"accuracy": "Accuracy", "macro_recall": "Recall", "edit": "Edit"}


class Row(msgspec.Struct, frozen=True):
    """The probe on one kind of features."""

    scores: dict[str, Scores]
    """By output; the default output comes first."""
    settings: dict[str, float]
    """What tuning on the training subjects chose."""


class Results(msgspec.Struct, frozen=True):
    step: int
    split: str
    recordings: int
    frames: int
    features: dict[str, Row]
    published: dict[str, Scores]
    caveat: str
    usage: dict[str, float]
    """How the model's codes are used on the scored recordings."""

    def __str__(self) -> str:
        first = next(iter(self.features.values())).scores
        columns = list(next(iter(first.values())))
        groups = {output: {name: row.scores[output] for name, row in self.features.items()} for output in first}
        if self.published:
            groups["published"] = self.published
        width = max(len(name) for rows in groups.values() for name in rows) + 2
        lines = [
            f"Step {self.step:,}, {self.split} split: {self.recordings:,} recordings, {self.frames:,} frames\n",
            " " * (width + 2) + "".join(f"{HEADINGS.get(column, column.upper()):>10}" for column in columns),
        ]
        for title, rows in groups.items():
            lines.append(title.replace("_", " ").capitalize())
            for name, scores in rows.items():
                cells = (f"{scores[column]:10.1f}" if column in scores else " " * 10 for column in columns)
                lines.append(f"  {name:{width}}{''.join(cells)}".rstrip())
        usage = ", ".join(f"{name.replace('_', ' ')} {value:.4g}" for name, value in self.usage.items())
        return "\n".join([*lines, "", *textwrap.wrap(usage.capitalize()), *textwrap.wrap(self.caveat, 90)])


def predictions_csv(truth: Labels, prediction: Labels, classes: tuple[str, ...]) -> str:
    names = {UNLABELLED: "", **dict(enumerate(classes))}
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["frame", "label", "prediction"])
    pairs = zip(truth.tolist(), prediction.tolist(), strict=True)
    writer.writerows((frame, names[label], names[predicted]) for frame, (label, predicted) in enumerate(pairs))
    return text.getvalue()
