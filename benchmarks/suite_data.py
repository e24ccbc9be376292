"""The suite's files and its protocol. docs/suite.md describes both."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

DATASETS = ("hapt", "tug", "subtle", "rats", "uwiom")
GROUPS, FOLDS = 32, 3
Tables = dict[str, pd.DataFrame]


class Task(NamedTuple):
    train: Tables
    scored: Tables
    few: pd.DataFrame
    """Three segments of each class, in the layout of `data.labels`."""


def read_task(suite: Path, name: str, fold: int | None = None) -> Task:
    """The test subjects are the first quarter. A `fold` leaves them out, and scores a third of the others."""
    paths = sorted((suite / name).glob("*.csv"))
    tables = {path.stem: pd.read_csv(path, dtype={"label": str, "subject": str}) for path in paths}
    subjects = sorted({table.subject[0] for table in tables.values()})
    test = subjects[: max(1, round(len(subjects) / 4))]
    task = Task(*_divide(tables, test), pd.read_csv(suite / f"{name}_few_labels.csv"))
    return task if fold is None else validation(task, fold)


def validation(task: Task, fold: int, draw: int = 0) -> Task:
    subjects = sorted({table.subject[0] for table in task.train.values()})
    train, scored = _divide(task.train, subjects[fold::FOLDS])
    every = segments(train).query("stop - start > 0.25").sample(frac=1, random_state=FOLDS * draw + fold)
    few = every.groupby("label").head(3)
    return Task(train, scored, few.assign(stop=np.minimum(few.stop, few.start + 10)))


def _divide(tables: Tables, subjects: list[str]) -> tuple[Tables, Tables]:
    held = {name: table for name, table in tables.items() if table.subject[0] in subjects}
    return {name: table for name, table in tables.items() if name not in held}, held


def segments(tables: Tables) -> pd.DataFrame:
    """The labelled segments, in the layout of `data.labels`."""
    parts = []
    for name, table in tables.items():
        labels = table.label.fillna("")
        starts = np.flatnonzero(labels != labels.shift())
        times = np.r_[table.time.iloc[starts], table.time.iloc[-1] + 1e-3]
        columns = {"recording": name, "start": times[:-1], "stop": times[1:], "label": labels.iloc[starts]}
        parts.append(pd.DataFrame(columns))
    return pd.concat(parts, ignore_index=True).query("label != ''")


def labels_from(few: pd.DataFrame, name: str, table: pd.DataFrame) -> np.ndarray:
    labels = np.full(len(table), "", object)
    for row in few[few.recording == name].itertuples():
        labels[table.time.between(row.start, row.stop, inclusive="left")] = row.label
    return labels


def write_unlabelled(tables: Tables, folder: Path, *, subjects: bool) -> Path:
    if not folder.exists():
        folder.mkdir(parents=True)
        for name, table in tables.items():
            table.drop(columns=["label"] if subjects else ["label", "subject"]).to_csv(
                folder / f"{name}.csv", index=False
            )
    return folder


def truth(tables: Tables) -> np.ndarray:
    return np.concatenate([table.label.fillna("").to_numpy(object) for table in tables.values()])


def score(true: np.ndarray, predicted: np.ndarray) -> float:
    """The mean of accuracy and macro recall over the labelled rows, in per cent."""
    right = pd.Series(predicted == true)[true != ""]
    return 50 * float(right.mean() + right.groupby(true[true != ""]).mean().mean())


def named(groups: np.ndarray, known_groups: np.ndarray, known_labels: np.ndarray) -> np.ndarray:
    """Each group's most common label among the training rows."""
    counts = pd.Series(known_labels).groupby(known_groups).value_counts().drop("", level=1, errors="ignore")
    names = counts.unstack().idxmax(axis=1)
    return names.reindex(groups).fillna("").to_numpy(object)
