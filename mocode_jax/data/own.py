"""A user's own files as a dataset, of long recordings or of clips."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from mocode_jax.configs.schema import ClipsConfig, OwnSection, RecordingsConfig
from mocode_jax.data import format_1, manifest
from mocode_jax.data.checks.faults import check_held_out, check_training
from mocode_jax.data.files.columns import hints_of
from mocode_jax.data.files.reading import tell
from mocode_jax.data.folder import read_source
from mocode_jax.data.holdout import choose_split
from mocode_jax.data.preprocessing.clip import ClipPreprocessing, fit_clips
from mocode_jax.data.preprocessing.fitting import fit_preprocessing
from mocode_jax.data.preprocessing.preprocessor import Preprocessing
from mocode_jax.data.recording import UNLABELLED, Dataset, Purpose, Recording, clip_recording
from mocode_jax.data.splits import Split, natural_order
from mocode_jax.data.summary import Preparation
from mocode_jax.data.table import Table, listed
from mocode_jax.data.twins import without_unfiltered
from mocode_jax.errors import MocodeError

log = logging.getLogger(__name__)

SEEN = "The model was trained before there were labels, so it has seen the scored recordings, though not their labels."


def load_own(
    config: RecordingsConfig | ClipsConfig, frames: int, fitted: Preparation | None, purpose: Purpose
) -> Dataset:
    """Some recordings are held out if there is anything to score them on. `fitted` repeats a run's choices."""
    if fitted:
        tables, splits, identity = _as_trained(config, fitted, purpose)
        late = _choose_splits(tables, config) if purpose == "score" and not splits else ()
        late = tuple(Split(split.names, split.tail) for split in late)  # their reasons would promise unseen recordings
        dataset = _dataset(tables, splits or late, fitted, frames, config)
        return replace(dataset, identity=identity, caveat=f"{SEEN * bool(late)} {dataset.caveat}".strip())

    tables = without_unfiltered(read_source(config, hints_of(config)))
    train, _ = _divided(tables, splits := _choose_splits(tables, config), config)
    if 0 < len(unknown := [table.name for table in train if "subject" not in table.attributes]) < len(train):
        log.warning("%s: no subject is given, so those of the others are not used either", listed(unknown, 3))
    if isinstance(config, ClipsConfig):
        fitted = Preparation(clips=fit_clips(train, config, frames))
    else:
        fitted = Preparation(fit_preprocessing(train, config))
    own = fitted.of_tables
    members = tuple(manifest.member_of(table, own.channels, own.used) for table in tables)
    dataset = _dataset(tables, splits, Preparation(fitted.inputs, None, fitted.clips, splits, members), frames, config)
    if isinstance(config, RecordingsConfig) and isinstance(own, Preprocessing) and not config.force:
        by_name = {table.name: table for table in train}
        check_training([by_name[recording.name] for recording in dataset.train], dataset.train, own)
    if splits:
        log.warning("%s Change the share with data.held_out", dataset.caveat)
    return replace(dataset, identity=manifest.identity(members, splits))


def _as_trained(
    config: OwnSection, fitted: Preparation, purpose: Purpose
) -> tuple[list[Table], tuple[Split, ...], str]:
    """A run's tables, its splits and its identity."""
    hints, own = hints_of(config, fitted), fitted.of_tables
    if not fitted.members:
        tables = read_source(config, hints, passed_over=format_1.PASSED_OVER)
        return tables, fitted.splits, format_1.identity(tables, fitted.splits, own.channels, own.used)
    tables = read_source(config, hints, strict=purpose == "train")
    tables = without_unfiltered(tables, {member.name for member in fitted.members})
    tables, members, splits = manifest.recognize(
        tables, fitted.members, fitted.splits, own.channels, own.used, resuming=purpose == "train"
    )
    if purpose == "group":
        facts = ({"subject": member.subject} if member.subject else {} for member in members)
        tables = [replace(table, attributes=subject) for table, subject in zip(tables, facts, strict=True)]
    return tables, splits, manifest.identity(fitted.members, fitted.splits)


def _choose_splits(tables: Sequence[Table], config: OwnSection) -> tuple[Split, ...]:
    if config.split == "test" and not any(table.classes for table in tables):
        return ()
    test = choose_split(tables, config.held_out, divisible=not config.clips)
    if config.split == "test" or not (rest := test(tables)[0]):
        return (test,)
    return test, choose_split(rest, config.held_out, divisible=not config.clips)


def _divided(tables: Sequence[Table], splits: Sequence[Split], config: OwnSection) -> tuple[list[Table], list[Table]]:
    train, held_out = list(tables), list[Table]()
    for split in splits:
        train, held_out = split(train)
    if not train:
        raise MocodeError(f"{config.source} holds too few recordings to hold some out. Add more, or remove the labels.")
    return train, held_out


def _dataset(
    tables: Sequence[Table], splits: Sequence[Split], fitted: Preparation, frames: int, config: OwnSection
) -> Dataset:
    own, (train, held_out) = fitted.of_tables, _divided(tables, splits, config)
    whole_classes = _classes([table.attributes.get("label", "")] for table in tables)
    row_classes = whole_classes if config.clips else _classes(t.labels for t in tables if t.labels is not None)

    def convert(table: Table) -> Recording:
        if isinstance(own, ClipPreprocessing):
            return clip_recording(table.name, own(table, frames), own.layout, 1.0, UNLABELLED)
        if glitches := own.glitched(table):
            notes.append((table.name, f"values of {listed(glitches)} that are far out of range count as missing"))
        return own(table)

    notes = list[tuple[str, str]]()
    parts = [[_labelled(convert, table, row_classes, whole_classes) for table in part] for part in (train, held_out)]
    tell(notes + [(r.name, "it has no values, and is left out") for part in parts for r in part if not r.valid.any()])
    kept, scored = ([recording for recording in part if recording.valid.any()] for part in parts)
    check, basis = None, " ".join(manifest.member_of(table, own.channels, own.used).digest for table in held_out)
    if isinstance(config, RecordingsConfig) and isinstance(own, Preprocessing) and fitted.members and not config.force:
        check = partial(check_held_out, held_out, kept, own)
    caveat = _describe(splits[-1], held_out, tables) if held_out else ""
    return Dataset(
        kept,
        scored,
        row_classes,
        caveat=caveat,
        recording_classes=whole_classes,
        preparation=fitted,
        check=check,
        basis=basis,
    )


def _describe(split: Split, held_out: Sequence[Table], tables: Sequence[Table]) -> str:
    sentence = f"{split} That is {sum(map(len, held_out)) / sum(map(len, tables)):.0%} of the rows."
    if split.tail:
        return f"{sentence} The scores are of the same recordings that were trained on, and so of the same person."
    if not all("subject" in table.attributes for table in tables):
        return f"{sentence} Subjects are unknown, so the scores may be of the same person that was trained on."
    return sentence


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
