"""From a path, an array or a data frame to tables."""

import csv
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from mocode_jax.errors import MocodeError
from mocode_jax.io.arrays import array_table, read_arrays
from mocode_jax.io.columns import table_from_frame
from mocode_jax.io.hints import Hints
from mocode_jax.io.keypoints import read_bvh, read_c3d, read_hdf5, without_placeholders, without_unlikely
from mocode_jax.io.table import Table, seconds_from, tell
from mocode_jax.io.text import read_text
from mocode_jax.paths import absolute_path

TEXT = (".csv", ".tsv", ".txt")
READERS = {
    **dict.fromkeys(TEXT, read_text),
    **dict.fromkeys((".npy", ".npz"), read_arrays),
    **dict.fromkeys((".h5", ".hdf5"), read_hdf5),
    ".bvh": read_bvh,
    ".c3d": read_c3d,
}
_PAPERWORK = re.compile(r"(readme|licen[cs]e).*\.(txt|md)|readme|licen[cs]e", re.IGNORECASE)
MAX_BYTES, MAX_CHANNELS = 16 * 2**30, 4096
_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    EOFError,
    OSError,
    ArithmeticError,
    AssertionError,
    StopIteration,
    AttributeError,
    csv.Error,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)
"""What the formats' libraries raise on a broken file."""


def read(file: str | os.PathLike[str], **options: Any) -> list[Table]:
    """The recordings in a file: one, or one for each animal. `options` are the fields of `Hints`."""
    hints = Hints(**options)
    with reading(path := absolute_path(file)):
        if path.suffix.lower() not in READERS:
            raise MocodeError(f"this kind of file cannot be read. Export it as one of {', '.join(READERS)}.")
        tables = [without_unlikely(table, hints.confidence) for table in READERS[path.suffix.lower()](path, hints)]
        if hints.placeholders and path.suffix.lower() != ".bvh":  # its positions are computed, and never lost
            tables = [without_placeholders(table) for table in tables]
        if (width := tables[0].values.shape[1]) > MAX_CHANNELS:
            raise MocodeError(
                f"it has {width:,} channels, and the most is {MAX_CHANNELS:,}. Time must run down the rows."
            )
    return [replace(table, file=path, rate=table.rate or hints.rate) for table in tables]


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Whatever goes wrong inside becomes a message that names the file."""
    if not path.is_file():
        raise MocodeError(f"{path} is not a file. Check the path.")
    if not 0 < (size := path.stat().st_size) <= MAX_BYTES:
        raise MocodeError(f"{path} is over {MAX_BYTES >> 30} GB. Split it." if size else f"{path} is empty. Remove it.")
    try:
        yield
    except MocodeError as error:
        raise type(error)(f"{path}: {error}") from None
    except PermissionError:
        raise
    except _DAMAGE as error:
        cause = str(error).strip().partition("\n")[0][:200] or type(error).__name__
        raise MocodeError(f"{path} is damaged or cut off ({cause}). Export it again, or remove it.") from error


def find_files(source: Path, suffixes: Iterable[str] = READERS) -> list[Path]:
    """A file itself, or a folder's readable files at any depth. Others are logged, unless hidden or our own."""
    if not source.is_dir():
        return [source]
    found, unread = list[Path](), list[Path]()
    for folder, folders, names in os.walk(source, followlinks=True):
        if "config.json" in names and {"data.json", "folds"} & {*names, *folders} and Path(folder) != source:
            folders.clear()
            continue
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX", "__pycache__"))]
        for path in (Path(folder, name) for name in sorted(names) if not name.startswith((".", "~$"))):
            if not path.name.endswith((".latents.npy", ".means.npy")):
                (found if path.suffix.lower() in suffixes and not _is_paperwork(path) else unread).append(path)
    tell((path.name, "notes, so left out") for path in unread if _PAPERWORK.fullmatch(path.name))
    tell(
        (path.name, f"files of the kind {path.suffix.lower() or 'without an ending'} cannot be read, and are left out")
        for path in unread
        if not _PAPERWORK.fullmatch(path.name)
    )
    if not found:
        raise MocodeError(
            f"{source} holds no file that can be read ({', '.join(suffixes)}). Give the folder that does."
        )
    return sorted(found, key=lambda path: str(path).casefold())


def _is_paperwork(path: Path) -> bool:
    """LICENSE-MIT.txt is; licence_test_drive.txt, which is mostly digits, is not."""
    if not _PAPERWORK.fullmatch(path.name):
        return False
    with path.open("rb") as file:
        start = file.read(65_536)
    return len(re.findall(rb"[0-9]", start)) <= len(re.findall(rb"[A-Za-z]", start)) / 2


def given_table(x: Any, name: str, hints: Hints, times: Any = None, channels: Sequence[str] | None = None) -> Table:
    """A table, data frame or array, with what the caller says of it."""
    if isinstance(x, pd.DataFrame):
        named = channels is not None or not isinstance(x.columns, pd.RangeIndex)
        if channels is not None or isinstance(x.columns, pd.MultiIndex):
            x = x.set_axis(["_".join(map(str, column[-2:])) for column in x] if channels is None else channels, axis=1)
        timed = x.index.dtype.kind in "mM" or x.index.name is not None
        frame = x.reset_index(names=x.index.name or "time") if timed else x
        x = without_unlikely(table_from_frame(frame, name, hints, named=named), hints.confidence)
    table = x if isinstance(x, Table) else array_table(name, x, channels, hints)
    return replace(table, rate=table.rate or hints.rate, times=table.times if times is None else seconds_from(times))
