"""HuGaDB (Chereshnev and Kertész-Farkas, 2017)."""

import logging
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta
from msgspec.structs import replace

from mocode_jax.data.dataset import Preparation
from mocode_jax.data.preprocessing.preprocessor import Preprocessing
from mocode_jax.data.splits import Split
from mocode_jax.datasets.base import Benchmark, Corpus, Request
from mocode_jax.datasets.downloads import DownloadConfig, completeness
from mocode_jax.errors import MocodeError
from mocode_jax.io.hugadb import CHANNELS, CLASSES, RATE
from mocode_jax.io.table import Table
from mocode_jax.settings.fields import Role
from mocode_jax.settings.registry import register_dataset

log = logging.getLogger(__name__)

TEST_SUBJECTS, VALIDATION_SUBJECTS = range(1, 5), range(5, 9)
PUBLISHED = {
    "MotionCode, linear probe": {"accuracy": 87.5, "f1@50": 58.5},
    "MS-GCN, supervised": {"accuracy": 90.4, "f1@50": 93.0},
    "PO-MS-GCN, supervised": {"accuracy": 92.7, "f1@50": 95.2},
    "SMQ, label free": {"accuracy": 42.0, "edit": 36.2, "f1@10": 38.5, "f1@25": 31.5, "f1@50": 24.3},
}
CAVEAT = (
    "Published scores with labels are on subjects 1–4 of version 2. The split lists in circulation for them also "
    "train on 12 recordings of subject 1; ours do not."
)


@register_dataset("hugadb")
class HugadbConfig(DownloadConfig, frozen=True):
    version: Literal["newest", "1", "2"] = "newest"
    resample: Annotated[float, Meta(ge=0, le=60), Role.PREPROCESSING] = 0.0

    def read(self, request: Request) -> Corpus:
        from mocode_jax.datasets.hugadb.builder import Hugadb  # TFDS is slow to import

        examples = sorted(Hugadb.examples(self.source, self.cache), key=lambda example: example["name"].lower())
        versions = {int(example["version"]) for example in examples}
        version = max(versions) if self.version == "newest" else int(self.version)
        if version not in versions:
            raise MocodeError(f"{self.source} holds no file of version {version}. Leave data.version unset.")
        if len(versions) > 1:  # they share recordings, so they are never mixed
            log.info("The source holds both versions of HuGaDB; using version %d (data.version)", version)
        tables = [_table(example) for example in examples if example["version"] == version]
        splits = tuple(Split.where(tables, "subject", held) for held in (TEST_SUBJECTS, VALIDATION_SUBJECTS))
        note = completeness(self.source, len(tables), 364) if version == 2 else "This is version 1. "
        return Corpus(tables, Benchmark(CLASSES, (), splits, PUBLISHED, note + CAVEAT))

    def fit(self, train: Sequence[Table], frames: int) -> Preparation:
        slower = replace(Preprocessing.plain(CHANNELS, RATE, ()), rate=self.resample)
        return Preparation(slower if self.resample else None)


def _table(x: dict[str, Any]) -> Table:
    values, labels = x["values"].astype(np.float32), np.array(CLASSES, object)[x["labels"]]
    return Table(x["name"].decode(), values, CHANNELS, None, RATE, labels, {"subject": int(x["subject"])})
