"""Small tables of text that people type: labels, facts about recordings, and names."""

import csv
import re
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from mocode_jax.errors import MocodeError
from mocode_jax.io.delimited import SEPARATORS, split_line


class Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def find_header(path: Path, accepts: Callable[[Header], object]) -> Header | None:
    """Titles may stand above it."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(islice(file, 30), start=1):
            worded = len(line) < 2000 and "\0" not in line and re.search("[a-z]{3}", line.lower())
            for separator in SEPARATORS if worded else ():
                if accepts(header := Header(number, separator, split_line(line, separator))):
                    return header
    return None


def read_rows(path: Path, header: Header) -> list[tuple[int, list[str]]]:
    """Each with its line number, and a cell for each name. Empty rows and repeats of the header are left out."""
    (first, separator, names), width = header, len(header.names)
    lines = _records(enumerate(path.read_text(encoding="utf-8-sig").split("\n")[first:], start=first + 1), separator)
    rows = [(number, cells) for number, line in lines if any(cells := split_line(line, separator)) and cells != names]
    if long := [number for number, cells in rows if any(cells[width:])]:
        raise MocodeError(
            f"line {long[0]} has more values than the header has names. Quote a value that holds a {separator!r}."
        )
    return [(number, (cells + [""] * width)[:width]) for number, cells in rows]


def _records(lines: Iterator[tuple[int, str]], separator: str) -> Iterator[tuple[int, str]]:
    """A line break inside quotes becomes a space."""
    for number, line in lines:
        while '"' in line and len([*csv.reader([line, "."], delimiter=separator, skipinitialspace=True)]) == 1:
            if not (more := next(lines, None)):
                raise MocodeError(f"line {number} opens a quotation mark that is never closed. Mend it.")
            line = f"{line} {more[1]}"
        yield number, line
