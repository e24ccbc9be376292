"""Reading a user's folder: its recordings, with the labels and subjects that lie beside them."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mocode_jax.datasets.custom import labelled_whole, spelled_alike
from mocode_jax.errors import MocodeError
from mocode_jax.io.annotations import annotation_kind, with_labels
from mocode_jax.io.arrays import read_stack
from mocode_jax.io.delimited import NoTable
from mocode_jax.io.facts import with_attributes
from mocode_jax.io.hints import Hints
from mocode_jax.io.reading import TEXT, find_files, read, reading
from mocode_jax.io.table import Table, listed, tell

log = logging.getLogger(__name__)


def read_source(
    config: Any, hints: Hints, *, skipped: Callable[[Path], bool] | None = None, strict: bool = True
) -> list[Table]:
    """`skipped` is asked about each path from the source. Unless `strict`, an unreadable file is only logged."""
    if not config.source or not Path(config.source).exists():
        problem = f"{config.source} does not exist" if config.source else "data.source is not set"
        raise MocodeError(f"{problem}. Add data.source=PATH, giving a folder of recordings or one file.")
    source, labels = Path(config.source), getattr(config, "labels", "")
    named = {kind: find_files(Path(path), TEXT) for kind, path in (("labels", labels), ("table", config.table)) if path}
    files: dict[str, list[Path]] = {"": [], "labels": [], "table": [], "codes": []}
    for path in find_files(source):
        passed_over = skipped and path != source and skipped(path.relative_to(source))
        if not passed_over and not any(path in paths for paths in named.values()):
            files[annotation_kind(path)].append(path)
    tell((path.name, "it holds codes or tables of ours, and is left out") for path in files["codes"])
    tell((path.name, f"data.{kind} is read in its place") for kind in named for path in files[kind])
    files |= named
    if not files[""]:
        raise MocodeError(f"{source} holds no recording, only labels or codes. Give the folder of recordings.")

    tables = []
    if config.clips and source.suffix.lower() in (".npy", ".npz"):
        with reading(source):
            tables = read_stack(source)
    if not tables:
        tables = _distinct(
            [table for path in files[""] for table in _read_file(path, source, hints, strict)], source, strict
        )
    if not tables:
        raise MocodeError(f"{source} holds no file with rows of numbers. Give the folder of recordings.")
    tell((table.name, note) for table in tables for note in table.notes)
    if config.label_column and all(table.labels is None for table in tables):
        raise MocodeError(f"No file in {source} has a column called {config.label_column}. Correct data.label_column.")
    if config.time_column and all(table.times is None for table in tables):
        raise MocodeError(f"No file in {source} has times in column {config.time_column}. Correct data.time_column.")
    if annotations := files["table"] + ([] if config.clips else files["labels"]):
        log.info("Labels and subjects are read from %s", listed([path.name for path in annotations]))
    if labels and any(table.labels is not None for table in tables):
        log.warning("data.labels is read in place of the recordings' own column of labels")
        tables = [replace(table, labels=None) for table in tables]
    tables = [labelled_whole(table) for table in tables] if config.clips else with_labels(tables, files["labels"])
    return spelled_alike(with_attributes(tables, files["table"]))


def _read_file(path: Path, source: Path, hints: Hints, strict: bool) -> list[Table]:
    try:
        return read(path, **hints._asdict())
    except MocodeError as error:
        if path == source:
            raise
        if strict and not isinstance(error, NoTable):
            raise MocodeError(f"{error} If it is no recording, move it out of the folder.") from None
        log.warning("%s It is left out", error)
        return []


def _distinct(tables: Sequence[Table], source: Path, strict: bool) -> list[Table]:
    """Files of one name are told apart by their folders. One recording in two formats counts once."""
    counts, kept = Counter(table.name.casefold() for table in tables), dict[str, Table]()
    for table in tables:
        if table.file and counts[table.name.casefold()] > 1 and source.is_dir():
            table = replace(table, name="_".join([*table.file.parent.relative_to(source).parts, table.name]))
        other = kept.setdefault(table.name.casefold(), table)
        if other.values.shape != table.values.shape or not (
            other is table or np.allclose(other.values, table.values, equal_nan=True)
        ):
            if strict or not table.file:
                raise MocodeError(f"{other} and {table} differ, and have one name. Rename or remove one.")
            name = f"{table.name}_{table.file.suffix[1:]}"  # the run knows its own by content
            kept[name.casefold()] = replace(table, name=name)
    return list(kept.values())
