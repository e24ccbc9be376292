"""HuGaDB: its TFDS builder and its protocol."""

import dataclasses
import logging
import re
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from msgspec.structs import replace

from mocode_jax.configs.schema import HugadbConfig
from mocode_jax.data.hugadb_file import CHANNELS, CLASSES, RATE, STEM, read_hugadb
from mocode_jax.data.prepared import SourceBuilder, completeness, prepare
from mocode_jax.data.preprocessing.preprocessor import Preprocessing
from mocode_jax.data.recording import Dataset, Recording
from mocode_jax.data.splits import split_subjects
from mocode_jax.data.summary import Preparation
from mocode_jax.data.table import Table
from mocode_jax.errors import MocodeError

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


class Hugadb(SourceBuilder):
    """Every recording in the source, of either version."""

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Download HuGaDB from github.com/romanchereshnev/HuGaDB."
    PATTERN = re.compile(rf"{STEM}\.(txt|tsv|csv)", re.IGNORECASE)
    ARCHIVES = re.compile(r"(HuGaDB|HumanGaitDataBase).*\.(zip|tar|tar\.[gx]z|tgz)", re.IGNORECASE)
    EXAMPLE = "HuGaDB_v2_various_01_00.txt"

    def _info(self) -> tfds.core.DatasetInfo:
        return self._describe(
            "Six inertial sensors on the legs of 18 people, with an activity for each frame.",
            values=tfds.features.Tensor(shape=(None, len(CHANNELS)), dtype=np.int16, encoding="bytes"),
            labels=tfds.features.Tensor(shape=(None,), dtype=np.int8, encoding="bytes"),
        )

    def _example(self, content: bytes) -> dict[str, Any]:
        values, labels = read_hugadb(content)
        return {"values": values, "labels": labels}


def load_hugadb(config: HugadbConfig) -> Dataset:
    examples = sorted(prepare(Hugadb, config.source, config.cache), key=lambda example: example["name"].lower())
    versions = {int(example["version"]) for example in examples}
    version = max(versions) if config.version == "newest" else int(config.version)
    if version not in versions:
        raise MocodeError(f"{config.source} holds no file of version {version}. Leave data.version unset.")
    if len(versions) > 1:  # they share recordings, so they are never mixed
        log.info("The source holds both versions of HuGaDB; using version %d (data.version)", version)
    slower = replace(Preprocessing.plain(CHANNELS, RATE, ()), rate=config.resample) if config.resample else None
    recordings = [_recording(example, slower) for example in examples if example["version"] == version]
    train, held_out = split_subjects(recordings, config.split, TEST_SUBJECTS, VALIDATION_SUBJECTS)
    note = completeness(config.source, len(recordings), 364) if version == 2 else "This is version 1. "
    return Dataset(train, held_out, CLASSES, PUBLISHED, note + CAVEAT, preparation=Preparation(slower))


def _recording(example: dict[str, Any], slower: Preprocessing | None) -> Recording:
    name, values = example["name"].decode(), example["values"].astype(np.float32)
    if slower:
        recording = slower(Table(name, values, CHANNELS, rate=RATE))
    else:
        recording = Recording(name, values, np.ones(len(values), bool), CHANNELS, RATE)
    return dataclasses.replace(recording.labelled(example["labels"]), attributes={"subject": int(example["subject"])})
