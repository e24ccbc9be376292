"""What `probe` leaves in a work directory: `probe.json`, tables for people, and the same as arrays for `report`."""

import io
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
from etils import epath
from msgspec.structs import replace

from mocode_jax.data.dataset import Dataset
from mocode_jax.evaluation.migrations import predictions_from_tables, upgraded_results
from mocode_jax.evaluation.predictions import FRAMES, MAIN_OUTPUT, TRAINED, Predictions
from mocode_jax.evaluation.results import Results
from mocode_jax.io.storage import read_arrays, read_derived, read_json, write_json, write_whole
from mocode_jax.training.workdir import Workdir

FIELDS = ("classes", "names", "lengths", "truth", "main")


def write_scores(directory: Workdir, results: Results, tasks: Sequence[Predictions]) -> Results:
    tables = {stem: table for task in tasks for stem, table in task.tables()}
    arrays: dict[str, Any] = {f"{task.task}.{field}": getattr(task, field) for task in tasks for field in FIELDS}
    np.savez_compressed(archive := io.BytesIO(), **arrays)
    directory.write_predictions(tables)
    write_whole(directory.predictions_archive, archive.getvalue())
    checksums = {stem: zlib.crc32(table.encode()) for stem, table in tables.items()}
    results = replace(results, predictions=list(tables), checksums=checksums, archive=zlib.crc32(archive.getvalue()))
    write_json(directory.probe, results)
    return results


def read_results(directory: Workdir) -> Results | None:
    def results(file: epath.Path) -> Results:
        stored = read_json(file, dict[str, Any])
        return msgspec.convert(upgraded_results(stored), Results)

    return read_derived(directory.probe, results)


class StoredScores(NamedTuple):
    results: Results | None
    tasks: Sequence[Predictions] = ()
    """With only the trained model's main output."""
    damaged: bool = False

    @classmethod
    def read(cls, directory: Workdir) -> "StoredScores":
        if not (results := read_results(directory)):
            return cls(None, (), directory.probe.exists())
        files = [file for stem in results.predictions if (file := directory.predictions / f"{stem}.csv").exists()]
        whole = [file for file in files if read_derived(file, lambda x: _checked(x, results.checksums.get(x.stem)))]
        if not results.archive:
            return cls(results, predictions_from_tables(whole), len(whole) < len(files))
        tasks = read_derived(directory.predictions_archive, lambda x: _tasks(_checked(x, results.archive)))
        return cls(results, tasks or (), not tasks or len(whole) < len(files))

    def are_of(self, step: int, basis: str, dataset: Dataset) -> bool:
        """Scores in work directory format 1 have no basis, and go by the labels beside their predictions."""
        if not self.results or self.results.step != step:
            return False
        if self.results.basis:
            return self.results.basis == basis
        truths = {k: x for t in self.tasks if t.task == FRAMES for k, x in t.by_recording(t.named(t.truth)).items()}
        names, shown = np.array([*dataset.classes, ""]), (r for r in dataset.held_out if r.name in truths)
        return not truths or all(np.array_equal(truths[r.name], names[r.truth]) for r in shown)


def _checked(file: epath.Path, checksum: int | None) -> epath.Path:
    """A table from before there were checksums must at least end with a whole line."""
    content = file.read_bytes()
    if not (content.endswith(b"\n") if checksum is None else zlib.crc32(content) == checksum):
        raise ValueError("it is not as it was written")
    return file


def _tasks(file: epath.Path) -> list[Predictions]:
    arrays, tasks = read_arrays(file), []
    for task in (task for task in MAIN_OUTPUT if f"{task}.main" in arrays):
        classes, names, lengths, truth, main = (arrays[f"{task}.{x}"] for x in FIELDS)
        outputs = {TRAINED: {MAIN_OUTPUT[task]: main}}
        tasks.append(Predictions(task, tuple(classes.tolist()), names.tolist(), lengths, truth, outputs))
    return tasks
