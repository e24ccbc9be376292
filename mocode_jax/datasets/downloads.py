"""What the benchmarks that users download have in common. Only `_tfds.py` needs TFDS itself."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mocode_jax.data.stats import content_digest
from mocode_jax.datasets.base import DataConfig
from mocode_jax.io.table import Table
from mocode_jax.paths import absolute_path
from mocode_jax.settings.fields import DataPath

log = logging.getLogger(__name__)


class DownloadConfig(DataConfig, frozen=True):
    source: DataPath = ""
    cache: DataPath = ""


def cache_root(cache: str) -> Path:
    return absolute_path(cache or os.environ.get("TFDS_DATA_DIR") or "~/tensorflow_datasets") / "mocode_jax"


def completeness(source: str, found: int, published: int) -> str:
    """A sentence for the caveat, and a warning, if the source is not the published dataset. Otherwise empty."""
    if found == published:
        return ""
    log.warning(sentence := f"{source} has {found:,} recordings where the published dataset has {published:,}.")
    return f"{sentence} "


def clips_identity(tables: Sequence[Table]) -> str:
    values = ((table.values, table.attributes["subject"]) for table in tables)
    return content_digest(((x, np.ones(len(x), bool)), subject) for x, subject in values)
