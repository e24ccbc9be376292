"""Writing safely to a disk or a bucket: whole files, and one writer at a time."""

import _thread
import io
import json
import logging
import os
import threading
import time
import uuid
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from etils import epath
from filelock import FileLock, Timeout

from mocode_jax.errors import MocodeError
from mocode_jax.io.failures import BucketPath, StorageError, naming
from mocode_jax.paths import absolute_path, is_remote

log = logging.getLogger(__name__)


BEAT_SECONDS = 10.0
"""How often the writer to a bucket renews its lease. After three missed beats the lease is free."""


def location(path: str | os.PathLike[str]) -> epath.Path:
    return BucketPath(os.fspath(path)) if is_remote(path) else epath.Path(absolute_path(path))


def write_whole(place: str | os.PathLike[str], content: str | bytes) -> None:
    """A reader, a crash or a power cut finds the old file or the new one, and never part of either."""
    content = content.encode() if isinstance(content, str) else content
    with naming(place, "written"):
        if is_remote(place):  # an object appears whole, or not at all
            location(place).write_bytes(content)
            return
        path = Path(place)
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{uuid.uuid4().hex}.draft")
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def files_under(folder: epath.Path, skipped: Collection[epath.Path] = ()) -> Iterator[tuple[str, epath.Path]]:
    """Each file with its path from `folder`. Locks are left out."""
    for path in folder.iterdir():
        if path not in skipped and path.name not in (".lock", ".lease"):
            inside = files_under(path) if path.is_dir() else [("", path)]
            yield from ((f"{path.name}/{name}".rstrip("/"), file) for name, file in inside)


def append(place: str | os.PathLike[str], content: bytes) -> None:
    """Add to a file on a disk. Nothing stays in a buffer, to fail later."""
    with naming(place, "written"), Path(place).open("ab") as file:
        file.write(content)


def write_json(path: epath.Path, value: Any) -> None:
    write_whole(path, json.dumps(msgspec.to_builtins(value), indent=2, ensure_ascii=False) + "\n")


def read_json(path: epath.Path, kind: Any) -> Any:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise MocodeError(f"{path} is damaged or not ours ({error}). Restore it, or use another --workdir.") from None


def write_arrays(path: str | os.PathLike[str], **arrays: Any) -> None:
    np.savez(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    write_whole(path, buffer.getvalue())


def read_arrays(path: epath.Path) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(path.read_bytes()), allow_pickle=False))


def read_derived[Content](path: epath.Path, read: Callable[[epath.Path], Content]) -> Content | None:
    """For a file that can be made again: None if it is absent or damaged."""
    try:
        return read(path) if path.exists() else None
    except StorageError:
        raise
    except (MocodeError, ValueError, EOFError, zipfile.BadZipFile):
        log.warning("%s is damaged, and is not used", path)
        return None


@contextmanager
def sole_writer(directory: epath.Path) -> Iterator[None]:
    remote = is_remote(directory)
    file = location(directory) / (".lease" if remote else ".lock")
    with ExitStack() as held:
        try:
            with naming(file, "written", Timeout):
                directory.mkdir(parents=True, exist_ok=True)
                held.enter_context(_lease(file) if remote else FileLock(file, timeout=0, thread_local=False))
        except Timeout:
            raise MocodeError(f"Another job is writing to {directory}. Wait, or choose another --workdir.") from None
        yield


@contextmanager
def _lease(file: epath.Path) -> Iterator[None]:
    """A bucket has no locks. The holder keeps changing a file, and a newcomer watches it, so no clocks are compared."""

    def content() -> str:
        return file.read_text() if file.exists() else ""

    def stays(text: str, beats: float) -> None:
        for _ in range(6):
            time.sleep(beats * BEAT_SECONDS / 6)
            if content() != text:
                raise Timeout(str(file))

    def renew() -> None:
        failing = False
        while not done.wait(BEAT_SECONDS):
            try:
                if not content().startswith(mine):
                    log.error("Another job has taken over %s", file.parent)
                    _thread.interrupt_main()
                    return
                file.write_text(f"{mine} {uuid.uuid4().hex}")
                failing = False
            except OSError as error:
                if not failing:
                    log.warning("Could not renew %s (%s). Still trying", file, error.__cause__ or error)
                failing = True

    if found := content():
        log.info("Waiting to see whether the job that wrote %s is alive", file)
        stays(found, 3)
    file.write_text(mine := uuid.uuid4().hex)
    stays(mine, 0.3)  # of two that arrive together, the later write wins
    done, thread = threading.Event(), threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
        with suppress(OSError):  # a lease that is left behind runs out
            if content().startswith(mine):
                file.unlink()
