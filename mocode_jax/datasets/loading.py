"""From any dataset's tables to recordings: one path for splits, folds, preprocessing and checks."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import msgspec
import numpy as np

from mocode_jax.data import format_1, manifest
from mocode_jax.data.checks.faults import check_new, check_training
from mocode_jax.data.dataset import Dataset, Preparation, Purpose
from mocode_jax.data.folds import fold_splits, folds, named_subjects, scheme_of
from mocode_jax.data.splits import Split, with_few_labels
from mocode_jax.datasets.base import Benchmark, Corpus, DataConfig, Request
from mocode_jax.datasets.conversion import to_recordings
from mocode_jax.errors import MocodeError
from mocode_jax.io.hints import Hints
from mocode_jax.io.table import Table, listed

log = logging.getLogger(__name__)

SEEN = "The model was trained before there were labels, so it has seen the scored recordings, though not their labels."


def load_dataset(
    data: DataConfig,
    frames: int,
    fitted: Preparation | None = None,
    purpose: Purpose = "train",
    inherited: Preparation | None = None,
) -> Dataset:
    """A run that has begun gives what it `fitted` then. One that starts from another gives what it `inherited`."""
    corpus = _corpus(data, frames, fitted, purpose, inherited)
    (tables, benchmark), splits, identity = _of_run(corpus, fitted, purpose)
    late = splits == () and purpose == "score"  # there were no labels to hold anything out for
    if splits is None or late:
        splits = _choose_splits(tables, data, benchmark)
        splits = tuple(Split(x.names, x.tail) for x in splits) if late else splits  # reasons would promise unseen data
    train, held_out = list(tables), list[Table]()
    for split in splits:
        train, held_out = split(train)
    if not train:
        fix = "Point data.source at the whole dataset" if benchmark else "Add recordings, or remove the labels"
        raise MocodeError(f"With data.split={data.split}, too few recordings are left: nothing to train on. {fix}.")

    preparation = fitted or inherited or data.fit(train, frames)
    if not benchmark and not fitted:
        preparation = _with_manifest(preparation, tables, splits)
        identity = manifest.identity(preparation.members, splits)
    dataset = to_recordings(tables, (train, held_out), preparation, frames, benchmark)
    caveat = _describe(splits[-1], held_out, tables, benchmark) if held_out else ""
    if benchmark:
        as_published = not (data.test_subjects or data.folds or (data.fold and benchmark.splits))
        published, caveat = (benchmark.published, benchmark.caveat) if as_published else ({}, caveat)
        identity = benchmark.identity(train) if benchmark.identity else ""
        dataset = replace(dataset, published=published, draw=benchmark.draw, pooled=benchmark.pooled)
    elif splits and not fitted:
        log.warning("%s%s", caveat, "" if data.fold or data.test_subjects else " Change the share with data.held_out")
    if data.checked and preparation.inputs and preparation.members:
        if inherited:
            check_new(train, (), preparation.inputs)
        if not fitted:
            by_name = {table.name: table for table in train}
            check_training([by_name[recording.name] for recording in dataset.train], dataset.train, preparation.inputs)
        dataset = replace(dataset, check=partial(check_new, held_out, dataset.train, preparation.inputs))
    if purpose == "score" and not (benchmark and data.clips):  # those may be read on demand
        dataset = replace(dataset, basis=_basis(dataset, () if benchmark else held_out), tables=corpus.tables)
    kept = with_few_labels(dataset.train, data.labelled) if data.labelled < 1 else dataset.train
    return replace(dataset, train=kept, identity=identity, caveat=f"{SEEN * bool(late and splits)} {caveat}".strip())


def fold_names(data: DataConfig, frames: int, fitted: Preparation | None = None) -> dict[str, list[str]]:
    """The values of `data.fold` in each scheme that a cross-validated config asks for."""
    tables = _of_run(_corpus(data, frames, fitted, "score"), fitted, "score")[0].tables
    tables = named_subjects(tables, data.test_subjects)(tables)[0] if data.test_subjects else tables
    schemes = data.schemes if data.fold.lower() == "all" else [scheme_of(data.fold)]
    return {scheme: list(folds(tables, scheme, data.folds)) for scheme in schemes}


def file_hints(data: DataConfig, preparation: Preparation | None, *, placeholders: bool) -> Hints:
    """A run reads files as it did when it began."""
    if not preparation or not (own := preparation.inputs or preparation.clips):
        return data.hints()
    channels = (*data.hints().channels, *(own.channels[i] for i in own.used))
    return data.hints()._replace(channels=channels, width=len(own.channels), placeholders=placeholders)


def source_tables(data: DataConfig, frames: int, fitted: Preparation) -> Sequence[Table]:
    """All that the source holds now, read as the run read it."""
    return _corpus(data, frames, fitted, "score").tables


def _corpus(
    data: DataConfig, frames: int, fitted: Preparation | None, purpose: Purpose, inherited: Preparation | None = None
) -> Corpus:
    hints = file_hints(data, fitted or inherited, placeholders=not fitted or bool(fitted.members))
    return data.read(Request(frames, hints, fitted, purpose))


def _of_run(
    corpus: Corpus, fitted: Preparation | None, purpose: Purpose
) -> tuple[Corpus, tuple[Split, ...] | None, str]:
    """If a run on a user's data has begun, its own tables are picked out, and its splits and identity come along."""
    tables, benchmark = corpus
    if benchmark or not fitted or not (own := fitted.of_tables):
        return corpus, None, ""
    if not fitted.members:
        return corpus, fitted.splits, format_1.identity(tables, fitted.splits, own.channels, own.used)
    tables, members, splits = manifest.recognize(
        tables, fitted.members, fitted.splits, own.channels, own.used, resuming=purpose == "train"
    )
    if purpose == "segment":
        facts = ({"subject": member.subject} if member.subject else {} for member in members)
        tables = [replace(table, attributes=subject) for table, subject in zip(tables, facts, strict=True)]
    return Corpus(tables), splits, manifest.identity(fitted.members, fitted.splits)


def _choose_splits(tables: Sequence[Table], data: DataConfig, benchmark: Benchmark | None) -> tuple[Split, ...]:
    """Each is taken out of what the one before leaves, and the last is scored."""
    count = 1 + (data.split == "validation")
    if data.test_subjects:
        test = named_subjects(tables, data.test_subjects)
        if data.fold:  # the test subjects are in no fold, so a fold can be validated on
            return test, fold_splits(test(tables)[0], data.fold, data.folds)[0]
    elif data.fold:
        return fold_splits(tables, data.fold, data.folds)[:count]
    elif benchmark and benchmark.splits:
        return benchmark.splits[:count]
    elif count == 1 and not any(table.classes for table in tables):
        return ()
    else:
        test = data.choose_split(tables)
    return (test, data.choose_split(rest)) if count > 1 and (rest := test(tables)[0]) else (test,)


def _with_manifest(preparation: Preparation, tables: Sequence[Table], splits: tuple[Split, ...]) -> Preparation:
    if 0 < len(unknown := [table.name for table in tables if "subject" not in table.attributes]) < len(tables):
        log.warning("%s: no subject is given, so those of the others are not used either", listed(unknown, 3))
    own = preparation.of_tables
    assert own, "only a benchmark is taken as it is"
    members = tuple(manifest.member_of(table, own.channels, own.used) for table in tables)
    return msgspec.structs.replace(preparation, splits=splits, members=members)


def _describe(split: Split, held_out: Sequence[Table], tables: Sequence[Table], benchmark: Benchmark | None) -> str:
    if benchmark:
        return str(split)
    sentence = f"{split} That is {sum(map(len, held_out)) / sum(map(len, tables)):.0%} of the rows."
    if split.tail:
        return f"{sentence} The scores are of the same recordings that were trained on, and so of the same person."
    if not all("subject" in table.attributes for table in tables):
        return f"{sentence} Subjects are unknown, so the scores may be of the same person that was trained on."
    return sentence


def _basis(dataset: Dataset, held_out: Sequence[Table]) -> str:
    own = dataset.preparation.of_tables
    content = " ".join(manifest.member_of(table, own.channels, own.used).digest for table in held_out) if own else ""
    digest = hashlib.sha256(repr((dataset.classes, dataset.recording_classes, len(dataset.train), content)).encode())
    for recording in (*dataset.train, *dataset.held_out):
        digest.update(f"{recording.label} {recording.attributes.get('subject')}".encode())
        digest.update(recording.truth.astype(np.int32).data)
    for recording in dataset.held_out:  # another machine may round the last bits of a value differently
        digest.update(f"{recording.name} {np.abs(recording.values).sum(dtype=float):.6g}".encode())
    return digest.hexdigest()[:24]
