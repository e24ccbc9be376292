"""`data.table`: each recording's subject, label and other facts, such as its cohort."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

from mocode_jax.errors import MocodeError
from mocode_jax.io.annotations import NO_COLUMN, Row, column_roles, is_annotation, lists_recordings, named_tables
from mocode_jax.io.listings import Header, find_header, read_rows
from mocode_jax.io.reading import reading
from mocode_jax.io.table import Table, listed, tell, word_key


def with_attributes(tables: Sequence[Table], files: Sequence[Path], *, strict: bool = True) -> list[Table]:
    """Each recording's `subject`, `label` and metadata. Unless `strict`, a file may be mostly of other recordings."""
    facts, unsure = [dict[str, str]() for _ in tables], set[tuple[int, str]]()
    for path in files:
        rows = _facts(path)
        if rows and "recording" not in rows[0][1]:
            owners = _of_subjects(path, [row["subject"] for _, row in rows], tables, strict)
        else:
            owners = named_tables(path, [row.pop("recording") for _, row in rows], tables, strict)
        for (line, row), places in zip(rows, owners, strict=True):
            for place, (column, value) in product(places, row.items()):
                if value and facts[place].setdefault(column, value) != value:
                    if column in ("subject", "label"):
                        raise MocodeError(
                            f"{path}: line {line} gives {tables[place].name} a second {column}. Keep one."
                        )
                    unsure.add((place, column))
    for place, column in unsure:
        del facts[place][column]
    tell(
        (tables[place].name, f"it is given two values of {column}, so neither is used")
        for place, column in sorted(unsure)
    )
    joined = []
    for table, own in zip(tables, facts, strict=True):
        roles: dict[str, str] = {role: own.pop(role) for role in ("subject", "label") if role in own}
        joined.append(replace(table, attributes={**table.attributes, **roles}, metadata=own))
    return joined


def _lists_subjects(header: Header) -> bool:
    return "subject" in column_roles(header) and sum(map(bool, header.names)) > 1


def _facts(path: Path) -> list[Row]:
    """A recording, subject or label stands under its role, and every other column under its own name."""
    with reading(path):
        ways = (find_header(path, accepts) for accepts in (is_annotation, lists_recordings, _lists_subjects))
        if not (header := next(filter(None, ways), None)) or not {"recording", "subject"} & set(column_roles(header)):
            raise MocodeError(NO_COLUMN.format("recording or subject, and what is known of each"))
        roles = {role: i for role, i in column_roles(header).items() if role in ("recording", "subject", "label")}
        keys = list(map(word_key, header.names))
        names = [f"{name}_{i + 1}" if keys[i] in keys[:i] else name for i, name in enumerate(header.names)]
        others = [i for i, key in enumerate(keys) if key and key not in roles and i != roles.get("recording")]
        columns = {names[i]: i for i in others} | roles
        return [(line, {name: cells[i] for name, i in columns.items()}) for line, cells in read_rows(path, header)]


def _of_subjects(path: Path, names: Sequence[str], tables: Sequence[Table], strict: bool) -> list[list[int]]:
    """The tables of each subject. One that has none is taken to be called after it."""
    known = defaultdict(list)
    for place, table in enumerate(tables):
        known[word_key(str(table.attributes.get("subject", table.name)))].append(place)
    if strict and not any(word_key(name) in known for name in names):
        raise MocodeError(
            f"{path} names none of the subjects ({listed([*known], 3)}). Give it a column called recording."
        )
    return [known[word_key(name)] for name in names]
