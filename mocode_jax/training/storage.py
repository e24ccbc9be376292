"""Writing safely to a disk or a bucket: whole files, and one writer at a time."""

import _thread
import io
import json
import logging
import os
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np
from etils import epath
from filelock import FileLock, Timeout

from mocode_jax.configs.loading import absolute_path
from mocode_jax.errors import MocodeError

log = logging.getLogger(__name__)

BEAT_SECONDS = 10.0
"""How often the writer to a bucket renews its lease. After three missed beats the lease is free."""


def is_remote(path: str | os.PathLike[str]) -> bool:
    return "://" in os.fspath(path)


def location(path: str | os.PathLike[str]) -> epath.Path:
    return epath.Path(path if is_remote(path) else absolute_path(path))


def write_whole(place: str | os.PathLike[str], content: str | bytes) -> None:
    """A reader, or a crash, finds the old file or the new one and never part of either."""
    path, content = epath.Path(place), content.encode() if isinstance(content, str) else content
    if is_remote(path):  # an object appears whole, or not at all
        path.write_bytes(content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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


@contextmanager
def sole_writer(directory: epath.Path) -> Iterator[None]:
    directory.mkdir(parents=True, exist_ok=True)
    try:
        with (
            _lease(directory / ".lease")
            if is_remote(directory)
            else FileLock(directory / ".lock", timeout=0, thread_local=False)
        ):
            yield
    except Timeout:
        raise MocodeError(f"Another job is writing to {directory}. Wait, or choose another --workdir.") from None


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
        while not done.wait(BEAT_SECONDS):
            try:
                if not content().startswith(mine):
                    log.error("Another job has taken over %s", file.parent)
                    _thread.interrupt_main()
                    return
                file.write_text(f"{mine} {uuid.uuid4().hex}")
            except OSError as error:
                log.warning("Could not renew %s: %s", file, error)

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
        if content().startswith(mine):
            file.unlink()
