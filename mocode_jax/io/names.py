"""`names.csv`: what a user calls the groups. Groups of one name are one group."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mocode_jax.errors import MocodeError
from mocode_jax.io.spreadsheets import from_cell, table_csv

LONGEST_NAME = 100


class Name(NamedTuple):
    group: int
    name: str
    grouping: str
    """Which groups it is for. This ends with their checksum."""


def read_names(path: Path) -> list[Name]:
    """Only the rows that have a name."""
    from mocode_jax.io.columns import role_key  # pandas is slow to import
    from mocode_jax.io.listings import find_header, read_rows
    from mocode_jax.io.reading import reading

    with reading(path):
        if not (header := find_header(path, lambda x: {"group", "name"} <= set(map(role_key, x.names)))):
            raise MocodeError("no line of UTF-8 text names the columns group, name and grouping. Add that header.")
        found, keys = dict[tuple[int, str], Name](), list(map(role_key, header.names))
        for line, cells in read_rows(path, header):
            row = dict(zip(keys, cells, strict=True))
            if not (name := " ".join(from_cell(row["name"]).split())):
                continue
            if not (number := re.fullmatch(r"(\d{1,3})([.,]0*)?", row["group"])):
                raise MocodeError(f"line {line} has {row['group'][:20]!r} where a group's number belongs. Mend it.")
            if len(name) > LONGEST_NAME or re.search(r"[\x00-\x1f]", name):
                raise MocodeError(f"line {line}: a name is up to {LONGEST_NAME} printable characters. Shorten it.")
            if not (grouping := row.get("grouping", "")):
                raise MocodeError(
                    f"line {line} has no grouping, so it could be for any groups. Move the file away, run "
                    "`mocode segment`, and type the names into the file that it writes here."
                )
            if found.setdefault((int(number[1]), grouping.lower()), Name(int(number[1]), name, grouping)).name != name:
                raise MocodeError(f"line {line} gives group {number[1]} a second name. Keep one.")
    return list(found.values())


def names_csv(names: Sequence[Name]) -> str:
    return table_csv(**dict(zip(Name._fields, zip(*names, strict=True), strict=True)))
