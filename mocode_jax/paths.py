"""Paths as users give them: on a disk or in a bucket."""

import os
from pathlib import Path

Place = str | os.PathLike[str]


def is_remote(path: Place) -> bool:
    return "://" in os.fspath(path)


def absolute_path(path: Place) -> Path:
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (`Path.expanduser` raises on "~typo")
