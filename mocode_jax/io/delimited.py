"""Tables in text, as instruments and spreadsheets write them: finding the separator, the header and the numbers."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mocode_jax.errors import MocodeError

_ERRORS = ("#n/a", "#value!", "#div/0!", "#num!", "#ref!", "#name?", "#null!")
SEPARATORS = ("\t", ";", "|", ",", " ")
MISSING = ("", "nan", "-nan", "na", "n/a", "<na>", "null", "none", "-", "?", ".", *_ERRORS)
SAMPLE_LINES, CELLS_PER_PIECE = 500, 2_000_000
_NUMBER = re.compile(r"[+-]?(inf(inity)?|(\d[\d.,]*|[.,]\d+)(e[+-]?\d+)?)", re.IGNORECASE)
_OPEN_CELL = re.compile(r'(^|[,;|\t])"[^"]*$')
_CONTENT = re.compile(r"""[^\s,;|"']""")


class NoTable(MocodeError):
    """The file is text of another kind, such as notes."""


class Delimited(NamedTuple):
    above: list[list[str]]
    """The cells of the lines above the first row: titles and headers."""
    frame: pd.DataFrame
    """Columns are numbered, and the index is the line number."""
    empty_rows: list[int]
    """The line numbers of rows of nothing but separators, among the others. They are not in the frame."""


def read_delimited(path: Path, precise: Callable[[list[list[str]], int], list[int]]) -> Delimited:
    """`precise(above, width)` lists the columns to keep in float64, or as text. Others become float32."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        empty: list[int] = []
        lines = _lines(file, empty)
        sample = list(islice(lines, SAMPLE_LINES))
        if not sample:
            raise MocodeError("it is empty.")
        if "\0" in sample[0][1]:
            raise MocodeError("it is not UTF-8 text. Save it as CSV in UTF-8.")
        separator = max(SEPARATORS, key=lambda separator: _fit([line for _, line in sample], separator))
        cells = [split_line(line, separator) for _, line in sample]
        first, numeric = _first_row(cells)
        above, width = cells[:first], len(numeric)
        if all(len(row) == width and not row[-1] for row in cells[first:]):  # a separator ends each row
            above = [[*row, ""] if len(row) == width - 1 else row for row in above]
        one_name = len(above[-1]) == 1 if above else any(re.match(r"0\d", row[-1]) for row in cells)
        if separator == "," and width == 2 and one_name and "." not in sample[-1][1]:
            raise MocodeError("its rows may be two columns, or one with decimal commas. Save it with decimal points.")

        options = _number_style(cells[first:], numeric)
        header = {line for _, line in sample[:first]}  # files that were joined repeat it
        body = (row for row in chain(sample[first:], lines) if row[1] not in header and not _is_comment(row[1]))
        pieces, kept = [], precise(above, width)
        while rows := list(islice(body, max(1, CELLS_PER_PIECE // width))):
            _check_widths(rows, separator, width, width - numeric[::-1].index(True), kept)
            pieces.append(_parse(rows, separator, numeric, kept, options))
    frame = pd.concat(pieces)
    return Delimited(above, frame, [number for number in empty if frame.index[0] < number < frame.index[-1]])


def split_line(line: str, separator: str) -> list[str]:
    line = (line.lstrip("#") if _is_comment(line) else line).strip(" \r\n")
    if separator == " ":
        line = line.replace("\t", " ")
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _is_comment(line: str) -> bool:
    return line.startswith("#") and not line.lower().startswith(_ERRORS)


def _lines(file: Iterator[str], empty: list[int]) -> Iterator[tuple[int, str]]:
    numbered = enumerate(file, start=1)
    for number, line in numbered:
        for _ in range(20 if '"' in line and _OPEN_CELL.search(line) else 0):  # a quoted cell goes on over lines
            if line.count('"') % 2:
                line = f"{line.rstrip()} {next(numbered, (0, ''))[1]}"
        if _CONTENT.search(line):
            yield number, line.replace("−", "-")
        elif line.strip(" \n"):
            empty.append(number)


def _fit(lines: list[str], separator: str) -> tuple[bool, float]:
    """Whether it makes columns of the last lines, and the share of those cells that are then numbers."""
    rows = [split_line(line, separator) for line in lines[-20:]]
    rows = [row for row in rows if any(map(_NUMBER.fullmatch, row))] or [[]]
    cells = [cell for row in rows for cell in row if cell.lower() not in MISSING]
    return bool(np.median([len(row) for row in rows]) > 1), _share_of_numbers(cells)


def _share_of_numbers(cells: list[str]) -> float:
    return sum(_NUMBER.fullmatch(cell) is not None for cell in cells) / max(1, len(cells))


def _first_row(cells: list[list[str]]) -> tuple[int, list[bool]]:
    """Where the rows begin, and which columns hold numbers. One that is empty so far is taken to."""
    late = [row for row in cells[len(cells) // 2 :] if any(map(_NUMBER.fullmatch, row))]
    if not late:
        raise NoTable("it has no rows of numbers.")
    width = max(Counter(map(len, late)).items(), key=lambda item: item[::-1])[0]
    columns = [
        [cell for cell in column if cell.lower() not in MISSING]
        for column in zip(*(row for row in late if len(row) == width), strict=True)
    ]
    numeric = [not column or _share_of_numbers(column) > 0.5 for column in columns]

    if not any(numeric):
        raise NoTable("it has no column of numbers.")

    def is_row(row: list[str]) -> bool:
        values = [cell for cell, number in zip(row, numeric, strict=False) if number and cell.lower() not in MISSING]
        return len(row) >= sum(numeric) - 1 and _share_of_numbers(values) > 0.5

    def is_gap(row: list[str]) -> bool:
        missing = all(cell.lower() in MISSING for cell, number in zip(row, numeric, strict=False) if number)
        return missing and not set("".join(row)) <= {"-"}  # dashes alone are units, or a rule

    first = next((i for i, row in enumerate(cells) if is_row(row)), len(cells))
    # A title may hold a number, so the rows begin after the last line that names the columns.
    names = [
        i for i, row in enumerate(cells[: first + 30]) if len(row) >= width and not is_row(row) and not is_gap(row)
    ]
    first = next(
        (i + 1 for i in names if i > first and cells[i] not in cells[:first] and _share_of_numbers(cells[i]) == 0),
        first,
    )
    while first < len(cells) and not is_row(cells[first]) and not is_gap(cells[first]):
        first += 1
    while (
        first
        and len(cells[first - 1]) == width
        and is_gap(cells[first - 1])
        and (first > 1 or not cells[0][0] or numeric[0])
    ):
        first -= 1
    if first + 1 < len(cells) and _numbered(*cells[first : first + 2]):
        first += 1
    if first >= len(cells):
        raise NoTable("it has no rows of numbers.")
    return first, numeric


def _numbered(row: list[str], below: list[str]) -> bool:
    """Whether this names columns by number: 0, 1, 2 or 1, 2, 3."""
    numbers = [(cell, under) for cell, under in zip(row, below, strict=False) if _NUMBER.fullmatch(cell)]
    counting = [cell for cell, _ in numbers] in ([str(i + start) for i in range(len(numbers))] for start in (0, 1))
    return counting and (len(numbers) > 2 or (len(numbers) == 2 and all("." in under for _, under in numbers)))


def _number_style(rows: list[list[str]], numeric: list[bool]) -> dict[str, Any]:
    cells = [
        cell for row in rows for cell, number in zip(row, numeric, strict=False) if number and _NUMBER.fullmatch(cell)
    ]
    commas = [cell for cell in cells if "," in cell]
    if not commas:
        return {}
    if any("." in cell for cell in cells) and all(
        re.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", c) for c in commas
    ):
        return {"thousands": ","}
    return {"decimal": ",", "thousands": "." if any("." in cell for cell in commas) else None}


def _check_widths(rows: list[tuple[int, str]], separator: str, width: int, least: int, kept: list[int]) -> None:
    """A row may leave out empty cells of text at its end, but no number."""
    for number, line in rows:
        if (len(line.split()) if separator == " " else line.count(separator) + 1) != width:
            cells = split_line(line, separator)
            if any(cells[width:]) or (len(cells) < least and not set(range(len(cells), least)) <= set(kept)):
                cause = "a row is damaged" if line.endswith("\n") else "the file is cut off"
                raise MocodeError(
                    f"{cause}: line {number} has {len(cells)} values for {width} columns. Mend or remove it."
                )


def _parse(
    rows: list[tuple[int, str]], separator: str, numeric: list[bool], kept: list[int], options: dict[str, Any]
) -> pd.DataFrame:
    columns = list(range(len(numeric)))
    frame = pd.read_csv(
        io.StringIO("".join(line for _, line in rows)),
        sep=r"\s+" if separator == " " else separator,
        header=None,
        names=columns,
        usecols=columns,
        skipinitialspace=True,
        keep_default_na=False,
        na_values={i: [*MISSING, *map(str.upper, MISSING), "NaN", "None"] if numeric[i] else [""] for i in columns},
        dtype={i: str for i in columns if not numeric[i]},
        low_memory=False,
        **options,
    )
    if len(frame) != len(rows):
        raise MocodeError(f"a quotation mark is left open between lines {rows[0][0]} and {rows[-1][0]}. Mend it.")
    frame.index = pd.Index([number for number, _ in rows])
    for column in columns:
        if numeric[column] and column not in kept and frame[column].dtype.kind not in "iufb":
            text = frame[column].dropna().astype(str).str.strip()
            wrong = text[~text.str.fullmatch(_NUMBER.pattern, case=False)]
            if len(wrong) < len(text) or not len(text):
                line, cell = next(iter((wrong if len(wrong) else text).items()))
                raise MocodeError(f"line {line} has {cell[:20]!r} where a number belongs. Mend it, or write NaN.")
    narrow = [i for i in columns if i not in kept and frame[i].dtype.kind in "iuf"]
    return frame.astype(dict.fromkeys(narrow, np.float32))
