"""Writing CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any


def table_csv(**columns: Iterable[Any]) -> str:
    text = io.StringIO()
    cells = ([as_cell(cell) if isinstance(cell, str) else cell for cell in column] for column in columns.values())
    csv.writer(text, lineterminator="\n").writerows([map(as_cell, columns), *zip(*cells, strict=True)])
    return text.getvalue()


@lru_cache(4096)
def as_cell(text: str) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) and not re.fullmatch(r"[+-][\d.]+", text) else text


def from_cell(cell: str) -> str:
    """Undoes `as_cell`."""
    return cell[1:] if cell[1:] and as_cell(cell[1:]) == cell else cell
