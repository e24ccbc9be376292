"""A user's own files as a dataset, of long recordings or of clips."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from mocode_jax.configs.schema import ClipsConfig, OwnSection, RecordingsConfig
from mocode_jax.data.files.annotations import annotation_kind, with_attributes, with_labels
from mocode_jax.data.files.arrays import read_stack
from mocode_jax.data.files.columns import hints_of
from mocode_jax.data.files.delimited import NoTable
from mocode_jax.data.files.reading import TEXT, find_files, read, reading, tell
from mocode_jax.data.preprocessing.clip import ClipPreprocessing
from mocode_jax.data.preprocessing.fitting import common_channels, find_points, fit_body, fit_preprocessing
from mocode_jax.data.recording import UNLABELLED, Dataset, Recording, clip_recording
from mocode_jax.data.splits import Split, choose_split, natural_order
from mocode_jax.data.summary import Preparation
from mocode_jax.data.table import Table, listed, word_key
from mocode_jax.errors import MocodeError

log = logging.getLogger(__name__)

CLIP_SIZE = 0.5
"""The deviation of clips' coordinates that MCAE's templates and noise are made for."""
SEEN = "The model was trained before there were labels, so it has seen the scored recordings, though not their labels."


def load_own(config: RecordingsConfig | ClipsConfig, frames: int, fitted: Preparation | None, scoring: bool) -> Dataset:
    """Some recordings are held out if there is anything to score them on. `fitted` repeats a run's choices."""
    tables = _read_source(config)
    splits, late = fitted.splits if fitted else (), bool(fitted and scoring and not fitted.splits)
    if (late or not fitted) and (config.split == "validation" or any(table.classes for table in tables)):
        splits = _choose_splits(tables, config)
    train, held_out = tables, list[Table]()
    for split in splits:
        train, held_out = split(train)
    if not train:
        raise MocodeError(f"{config.source} holds too few recordings to hold some out. Add more, or remove the labels.")
    if held_out and not fitted:
        log.info("Held out for the probe (data.held_out): %s", listed([table.name for table in held_out]))

    row_classes = _classes(table.labels for table in tables if table.labels is not None)
    whole_classes = _classes([table.attributes.get("label", "")] for table in tables)
    if isinstance(config, ClipsConfig):
        clips = (fitted and fitted.clips) or _fit_clips(train, config, frames)
        preparation, channels, used = (
            Preparation(clips=clips, splits=splits),
            clips.channels,
            np.ravel(clips.points).tolist(),
        )
        row_classes = whole_classes

        def convert(table: Table) -> Recording:
            return clip_recording(table.name, clips(table, frames), clips.layout, 1.0, UNLABELLED)
    else:
        inputs = (fitted and fitted.inputs) or fit_preprocessing(train, config)
        preparation, channels, used, convert = Preparation(inputs, splits=splits), inputs.channels, inputs.used, inputs

    digest = hashlib.sha256()
    for table in tables:
        for column in table.used_columns(channels, used):
            digest.update(np.nan_to_num(table.values[:, column]).data)
    parts = [[_labelled(convert, table, row_classes, whole_classes) for table in part] for part in (train, held_out)]
    tell((r.name, "it has no values, and is left out") for part in parts for r in part if not r.valid.any())
    kept, scored = ([recording for recording in part if recording.valid.any()] for part in parts)
    caveat = SEEN if late else ""
    if scored and not all("subject" in r.attributes for r in scored):
        caveat += " Subjects are unknown, so the scores may not hold for a new person."
    return Dataset(
        kept, scored, row_classes, {}, caveat.strip(), digest.hexdigest(), None, whole_classes, True, preparation
    )


def _read_source(config: RecordingsConfig | ClipsConfig) -> list[Table]:
    """Files of labels that lie among the recordings are used as such."""
    if not config.source or not Path(config.source).exists():
        problem = f"{config.source} does not exist" if config.source else "data.source is not set"
        raise MocodeError(f"{problem}. Add data.source=PATH, giving a folder of recordings or one file.")
    source, labels = Path(config.source), getattr(config, "labels", "")
    named = {kind: find_files(Path(path), TEXT) for kind, path in (("labels", labels), ("table", config.table)) if path}
    files: dict[str, list[Path]] = {"": [], "labels": [], "table": []}
    for path in find_files(source):
        if not any(path in paths for paths in named.values()):
            files.setdefault(annotation_kind(path), []).append(path)
    files |= named
    if not files[""]:
        raise MocodeError(f"{source} holds no recording, only labels or codes. Give the folder of recordings.")

    tables = []
    if config.clips and source.suffix.lower() in (".npy", ".npz"):
        with reading(source):
            tables = read_stack(source)
    if not tables:
        tables = _distinct([table for path in files[""] for table in _read_file(path, config)], source)
    if not tables:
        raise MocodeError(f"{source} holds no file with rows of numbers. Give the folder of recordings.")
    tell((table.name, note) for table in tables for note in table.notes)
    if config.label_column and all(table.labels is None for table in tables):
        raise MocodeError(f"No file in {source} has a column called {config.label_column}. Correct data.label_column.")
    if annotations := files["table"] + ([] if config.clips else files["labels"]):
        log.info("Labels and subjects are read from %s", listed([path.name for path in annotations]))
    if isinstance(config, ClipsConfig):
        tables = [_labelled_whole(table) for table in tables]
    else:
        tables = with_labels(tables, files["labels"])
    return _spelled_alike(with_attributes(tables, files["table"]))


def _read_file(path: Path, config: OwnSection) -> list[Table]:
    try:
        return read(path, **hints_of(config)._asdict())
    except MocodeError as error:
        if str(path) == config.source:
            raise
        if not isinstance(error, NoTable):
            raise MocodeError(f"{error} If it is no recording, move it out of the folder.") from None
        log.warning("%s It is left out", error)
        return []


def _spelled_alike(tables: Sequence[Table]) -> list[Table]:
    """Labels, and subjects, that differ only in letter case are one. The first spelling in sorted order stands."""
    words = set[str]().union(*(table.classes for table in tables), *(table.attributes.values() for table in tables))
    first = {word_key(word): word for word in sorted(words, reverse=True)}
    if len(first) == len(words):
        return list(tables)
    spell = np.frompyfunc({"": "", **{word: first[word_key(word)] for word in words}}.__getitem__, 1, 1)
    return [
        replace(
            t,
            labels=None if t.labels is None else spell(t.labels),
            attributes={k: spell(v) for k, v in t.attributes.items()},
        )
        for t in tables
    ]


def _distinct(tables: Sequence[Table], source: Path) -> list[Table]:
    """Files of one name are told apart by their folders. One recording in two formats counts once."""
    counts, kept = Counter(table.name.casefold() for table in tables), dict[str, Table]()
    for table in tables:
        if table.file and counts[table.name.casefold()] > 1 and source.is_dir():
            table = replace(table, name="_".join([*table.file.parent.relative_to(source).parts, table.name]))
        other = kept.setdefault(table.name.casefold(), table)
        if other.values.shape != table.values.shape or not (
            other is table or np.allclose(other.values, table.values, equal_nan=True)
        ):
            raise MocodeError(f"{other} and {table} differ, and have one name. Rename or remove one.")
    return list(kept.values())


def _choose_splits(tables: Sequence[Table], config: OwnSection) -> tuple[Split, ...]:
    test = choose_split(tables, config.held_out, divisible=not config.clips)
    if config.split == "test" or not (rest := test(tables)[0]):
        return (test,)
    return test, choose_split(rest, config.held_out, divisible=not config.clips)


def _classes(labels: Iterable[Iterable[str]]) -> tuple[str, ...]:
    return tuple(sorted(set().union(*labels) - {""}, key=lambda name: (natural_order(name), name)))


def _labelled(
    convert: Callable[[Table], Recording], table: Table, row_classes: Sequence[str], whole_classes: Sequence[str]
) -> Recording:
    recording = convert(table)
    if table.labels is not None:
        number = {"": UNLABELLED} | {name: i for i, name in enumerate(row_classes)}
        recording = recording.labelled(np.array([number[name] for name in table.labels], np.int32))
    label = whole_classes.index(table.attributes["label"]) if table.attributes.get("label") else UNLABELLED
    subject = {key: value for key, value in table.attributes.items() if key == "subject"}
    return replace(recording, label=label, attributes=subject)


def _labelled_whole(table: Table) -> Table:
    """A clip's column of labels stands for its most common one."""
    common = Counter(name for name in (() if table.labels is None else table.labels) if name).most_common(1)
    return replace(table, labels=None, attributes={**table.attributes, **({"label": common[0][0]} if common else {})})


def _fit_clips(tables: Sequence[Table], config: ClipsConfig, frames: int) -> ClipPreprocessing:
    channels, wanted, _, sample = common_channels(tables, config)
    points = find_points(channels, sample) or ([wanted] if len(wanted) in (2, 3) else [])
    if not points:
        raise MocodeError(
            f"MCAE learns from points, and {tables[0]} has the channels {listed(channels)}. "
            "Name them like nose_x and nose_y, or save arrays as [time, points, axes]."
        )
    body = fit_body(channels, sample, True, tables[0].up, config)
    centre = tuple(np.nanmean(sample[:, points], axis=(0, 1)).tolist()) if config.positions == "absolute" else None
    if not body and not centre:
        log.warning("Each clip is moved to the origin (data.positions)")
    fitted = ClipPreprocessing(channels, tuple(map(tuple, points)), body, centre)
    size = np.sqrt(
        np.mean([np.square(fitted(table, frames), dtype=float) for table in tables[:: 1 + len(tables) // 500]])
    )
    if not size:
        raise MocodeError(f"Nothing moves in {listed(tables, 3)}, so there is nothing to learn.")
    return msgspec.structs.replace(fitted, scale=float(size) / CLIP_SIZE)
