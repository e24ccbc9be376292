"""Dividing recordings into those that are learned from and those that are scored."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import msgspec
import numpy as np
from jaxtyping import Int

from mocode_jax.data.recording import Recording
from mocode_jax.io.table import UNLABELLED, Table, listed

STAND_IN_SUBJECTS = 16
TUNING_SHARE = 2 / 7
"""The share of the training subjects, the first by number, that is held out for tuning."""


def with_few_labels(recordings: Sequence[Recording], share: float) -> list[Recording]:
    """Only `share` of the labelled recordings keep their labels: a fixed random choice that starts with each class."""
    none = {("frames", UNLABELLED), ("whole", UNLABELLED)}
    classes = [{("whole", r.label), *(("frames", x) for x in np.unique(r.frame_labels))} - none for r in recordings]
    order = [i for i in np.random.default_rng(0).permutation(len(recordings)).tolist() if classes[i]]
    covering, seen = [], set[tuple[str, int]]()
    for i in order:
        if classes[i] - seen:
            covering.append(i)
            seen |= classes[i]
    kept = set(list(dict.fromkeys(covering + order))[: math.ceil(share * len(order))])
    return [
        r if i in kept else replace(r, labels=None, row_labels=None, label=UNLABELLED) for i, r in enumerate(recordings)
    ]


def subject_indices(recordings: Sequence[Recording]) -> Int[np.ndarray, " recordings"]:
    """Each recording's subject, numbered from 0 in sorted order. If any is unknown, all are taken to be one."""
    if not _have_subjects(recordings):
        return np.zeros(len(recordings), int)
    return np.unique([r.attributes["subject"] for r in recordings], return_inverse=True)[1]


def _have_subjects(recordings: Sequence[Recording]) -> bool:
    return all("subject" in recording.attributes for recording in recordings)


def subjects_or_stand_ins(recordings: Sequence[Recording]) -> Int[np.ndarray, " recordings"]:
    """Each recording's subject, or a random one if subjects are unknown."""
    if _have_subjects(recordings):
        return subject_indices(recordings)
    return np.random.default_rng(0).permutation(len(recordings)) % STAND_IN_SUBJECTS


class Split(msgspec.Struct, frozen=True):
    """The recordings that are held out, by name; or if `tail` is set, that share at the end of each."""

    names: tuple[str, ...]
    tail: float = 0.0
    reason: str = ""
    """What they are and why, for the user."""

    @classmethod
    def where(cls, tables: Sequence[Table], attribute: str, values: Collection[object], reason: str = "") -> "Split":
        """The tables whose `attribute` is one of `values`."""
        return cls(tuple(table.name for table in tables if table.attributes[attribute] in values), 0, reason)

    def __str__(self) -> str:
        what = self.reason or ("the ends of recordings" if self.tail else "whole recordings")
        return f"Held out: {what} ({listed(self.names, 3)})."

    def __call__(self, tables: Sequence[Table]) -> tuple[list[Table], list[Table]]:
        names = set(self.names)
        kept, held = [t for t in tables if t.name not in names], [t for t in tables if t.name in names]
        if not self.tail:
            return kept, held
        cuts = [(t, round(len(t) * (1 - self.tail))) for t in held]
        return kept + [t.rows(slice(cut), t.name) for t, cut in cuts], [
            t.rows(slice(cut, None), f"{t.name}_end") for t, cut in cuts
        ]


def natural_order(name: object) -> list[str | int]:
    """Puts "s2" before "s10"."""
    return [int(part) if i % 2 else part.casefold() for i, part in enumerate(re.split(r"(\d+)", str(name)))]
