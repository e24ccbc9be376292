"""The TFDS builder of NTU RGB+D."""

import re
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from mocode_jax.datasets._tfds import DownloadBuilder
from mocode_jax.datasets.ntu import LAYOUT, NOBODY
from mocode_jax.datasets.ntu.files import read_skeletons
from mocode_jax.errors import MocodeError


class Ntu(DownloadBuilder):
    """Every clip in the source. One that cannot be read is kept with its `problem`, for the loader to judge."""

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Request NTU RGB+D's skeletons through github.com/shahroudy/NTURGB-D."
    PATTERN = re.compile(
        r"S(?P<setup>\d{3})C(?P<camera>\d{3})P(?P<subject>\d{3})R\d{3}A(?P<action>\d{3})\.skeleton", re.IGNORECASE
    )
    ARCHIVES = re.compile(r"nturgbd_skeletons.*\.zip", re.IGNORECASE)
    EXAMPLE = "S001C002P003R002A013.skeleton"

    def _info(self) -> tfds.core.DatasetInfo:
        return self._describe(
            "Actions by one or two people, as 25-joint skeletons.",
            values=tfds.features.Tensor(shape=(None, LAYOUT.size), dtype=np.float32, encoding="bytes"),
            problem=tfds.features.Text(),
        )

    def _example(self, content: bytes) -> dict[str, Any]:
        try:
            values = read_skeletons(content).reshape(-1, LAYOUT.size)
            return {"values": values, "problem": "" if len(values) else NOBODY}
        except MocodeError as error:
            return {"values": np.zeros((0, LAYOUT.size), np.float32), "problem": str(error)}
