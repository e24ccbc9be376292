"""The TFDS builder of NW-UCLA."""

import re
from typing import Annotated, Any

import msgspec
import numpy as np
import tensorflow_datasets as tfds

from mocode_jax.datasets._tfds import DownloadBuilder
from mocode_jax.datasets.nwucla import CLASSES, LAYOUT
from mocode_jax.errors import MocodeError

_Coordinate = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
_Frame = Annotated[list[tuple[_Coordinate, _Coordinate, _Coordinate]], msgspec.Meta(min_length=20, max_length=20)]


class _File(msgspec.Struct):
    skeletons: Annotated[list[_Frame], msgspec.Meta(min_length=1)]
    label: Annotated[int, msgspec.Meta(ge=1, le=len(CLASSES))]


class Nwucla(DownloadBuilder):
    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Get NW-UCLA's skeletons as the folder of JSON files called all_sqe."
    PATTERN = re.compile(r"a\d\d_s(?P<subject>\d\d)_e\d\d_v0(?P<view>[123])\.json", re.IGNORECASE)
    ARCHIVES = re.compile(r"all_sqe\.zip", re.IGNORECASE)
    EXAMPLE = "a01_s01_e00_v01.json"

    def _info(self) -> tfds.core.DatasetInfo:
        return self._describe(
            "Ten actions by ten people, as 20-joint skeletons from three cameras.",
            values=tfds.features.Tensor(shape=(None, LAYOUT.size), dtype=np.float32, encoding="bytes"),
            label=tfds.features.ClassLabel(names=CLASSES),
        )

    def _example(self, content: bytes) -> dict[str, Any]:
        try:
            file = msgspec.json.decode(content.decode("utf-8-sig", errors="replace"), type=_File, strict=False)
        except msgspec.DecodeError as error:
            raise MocodeError(f"{error}. Restore the file from the download.") from None
        return {"values": np.array(file.skeletons, np.float32).reshape(-1, LAYOUT.size), "label": file.label - 1}
