"""Opening the recordings of a run in work directory format 1, which has one hash for all of them."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mocode_jax.data.splits import Split
from mocode_jax.errors import MocodeError
from mocode_jax.io.table import Table, listed


def never_read(path: Path) -> bool:
    """For a path from the source folder."""
    return path.name.lower().startswith(("readme", "licen")) or any(name[:2] == "__" for name in path.parent.parts)


def identity(tables: Sequence[Table], splits: Sequence[Split], channels: Sequence[str], used: Sequence[int]) -> str:
    """The hash says nothing of names, and the split goes by them."""
    if lost := sorted({name for split in splits for name in split.names} - {table.name for table in tables}):
        raise MocodeError(f"This run holds out {listed(lost)} by name, and finds no such recording. Restore its name.")
    digest = hashlib.sha256()
    for table in tables:
        for column in table.used_columns(channels, used):
            digest.update(np.nan_to_num(table.values[:, column]).data)
    return digest.hexdigest()
