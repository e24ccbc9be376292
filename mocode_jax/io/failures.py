"""Whatever a disk or a bucket raises, as one message that names the file."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from etils.epath.gpath import PosixGPath

from mocode_jax.errors import MocodeError


class StorageError(MocodeError, OSError):
    """The disk or the bucket failed. Code that can do without a file catches it as any other `OSError`."""


@contextmanager
def naming(path: str | os.PathLike[str], verb: str, *expected: type[Exception]) -> Iterator[None]:
    """For a block that only reads or writes `path`. The clients of buckets raise types that share no base."""
    try:
        yield
    except Exception as error:
        if isinstance(error, (MocodeError, MemoryError, *expected)):
            raise
        raise StorageError(f"{os.fspath(path)} could not be {verb} {_explained(error)}") from error


def _explained(error: Exception) -> str:
    """TensorStore gives the system's reason only as part of a long text."""
    for full in map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)):
        if full in str(error):
            return f"({full}). Make room, and run the same command again."
    reason = " ".join(str(getattr(error, "strerror", None) or error).split())[:200] or type(error).__name__
    return f"({reason}). Once that is put right, run the same command again."


def _named(method: Callable[..., Any], verb: str) -> Any:
    def call(path: PosixGPath, *arguments: Any, **options: Any) -> Any:
        with naming(path, verb, FileNotFoundError, FileExistsError):
            result = method(path, *arguments, **options)
            return iter(list(result)) if isinstance(result, Iterator) else result

    return call


class BucketPath(PosixGPath):
    """In a bucket even a look at a file can fail. Paths that are derived from this one are of its type."""

    exists = _named(PosixGPath.exists, "read")
    is_dir = _named(PosixGPath.is_dir, "read")
    stat = _named(PosixGPath.stat, "read")
    read_bytes = _named(PosixGPath.read_bytes, "read")
    read_text = _named(PosixGPath.read_text, "read")
    iterdir = _named(PosixGPath.iterdir, "listed")
    glob = _named(PosixGPath.glob, "listed")
    mkdir = _named(PosixGPath.mkdir, "created")
    write_bytes = _named(PosixGPath.write_bytes, "written")
    write_text = _named(PosixGPath.write_text, "written")
    rename = _named(PosixGPath.rename, "moved")
    unlink = _named(PosixGPath.unlink, "removed")
    rmtree = _named(PosixGPath.rmtree, "removed")
