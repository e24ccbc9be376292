"""The TFDS builder of HuGaDB."""

import re
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from mocode_jax.datasets._tfds import DownloadBuilder
from mocode_jax.io.hugadb import CHANNELS, STEM, read_hugadb


class Hugadb(DownloadBuilder):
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
