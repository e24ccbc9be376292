"""Files that hold one recording twice: raw and filtered, tracked twice, or copied."""

import hashlib
import logging
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
from jaxtyping import Int
from scipy.cluster.hierarchy import DisjointSet

from mocode_jax.io.table import Table, listed, word_key

log = logging.getLogger(__name__)

_FILTERED = re.compile(r"[_ .-]filtered$", re.IGNORECASE)
_VIDEO = re.compile(r"(.+?)(DLC|DeepCut)_.+")
_PROCESSING = re.compile(
    r"(?<![a-z])(raw|orig(inal)?|(un)?filt(ered)?|smooth(ed)?|clean(ed)?|interp(olated)?|(pre)?processed"
    r"|copy( of)?)(?![a-z])|[\W_]+"
)
ALIKE = 0.8
"""The correlation above which files with related names are one recording."""


def without_unfiltered(tables: Sequence[Table], known: Collection[str] = ()) -> list[Table]:
    """Of `NAME` and `NAME_filtered` one stays, with the labels of either: the filtered, unless the other is `known`."""
    alike = defaultdict(list)
    for table in tables:
        stem, animal = _stem_and_animal(table)
        alike[table.file and table.file.parent, word_key(_FILTERED.sub("", stem)), animal, table.values.shape].append(
            table
        )
    kept, dropped = [], []
    for twins in alike.values():
        *others, one = sorted(twins, key=lambda t: (t.name in known, bool(_FILTERED.search(_stem_and_animal(t)[0]))))
        for other in others:
            labels = other.labels if one.labels is None else one.labels
            one = replace(one, labels=labels, attributes={**other.attributes, **one.attributes})
        kept.append(one)
        dropped += [other.name for other in others]
    if dropped:
        log.warning("%s: there twice, raw and filtered, so this form is left out", listed(dropped, 3))
    return kept


def families(tables: Sequence[Table]) -> Int[np.ndarray, " tables"]:
    """A number for each table that it shares with its twins, so that a split can keep them on one side."""
    sets, by_key, by_stem = DisjointSet(range(len(tables))), dict[object, int](), defaultdict(list)
    stems = [_stem_and_animal(table) for table in tables]
    for i, (table, (stem, animal)) in enumerate(zip(tables, stems, strict=True)):
        if (table.values != table.values[0]).any():
            sets.merge(i, by_key.setdefault(hashlib.sha256(table.values.tobytes()).digest(), i))
        if video := _VIDEO.fullmatch(stem):
            sets.merge(i, by_key.setdefault((video[1], animal, len(table)), i))
        by_stem[word_key(stem), animal, table.values.shape].append(i)
        core = tuple(_PROCESSING.sub(" ", word_key(stem)).split())
        other = by_key.setdefault((table.file and table.file.parent, core, animal), i)
        if abs(len(table) - len(tables[other])) < 0.05 * len(table):  # walk1_raw and walk1_filtered
            sets.merge(i, other)
    for i, (table, (stem, animal)) in enumerate(zip(tables, stems, strict=True)):
        cuts = [(0, None), *(cut for x in re.finditer(r"[\W_]+", stem) for cut in ((0, x.start()), (x.end(), None)))]
        for start, stop in cuts:  # walk1_smooth, Copy of walk1, and smooth/walk1
            for other in by_stem.get((word_key(stem[start:stop]), animal, table.values.shape), ())[:8]:
                if not sets.connected(i, other) and _correlation(table, tables[other]) > ALIKE:
                    sets.merge(i, other)
    return np.array([sets[i] for i in range(len(tables))])


def _stem_and_animal(table: Table) -> tuple[str, str]:
    return (table.file.stem, table.name.rpartition(table.file.stem)[2]) if table.file else (table.name, "")


def _correlation(first: Table, second: Table) -> float:
    """The median over the channels."""
    pair = np.ma.masked_invalid([table.values[:: 1 + len(table) // 1000] for table in (first, second)]).astype(float)
    pair = (pair - pair.mean(1, keepdims=True)) / pair.std(1, keepdims=True)
    return float(np.ma.filled(np.ma.median((pair[0] * pair[1]).mean(0)), 0))
