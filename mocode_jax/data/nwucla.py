"""NW-UCLA (Wang, Nie, Xia, Wu and Zhu, 2014): its TFDS builder and its protocol."""

import re
from typing import Annotated, Any

import msgspec
import numpy as np
import tensorflow_datasets as tfds

from mocode_jax.configs.schema import NwuclaConfig
from mocode_jax.data.prepared import SourceBuilder, completeness, prepare
from mocode_jax.data.recording import KINECT_TORSO, Dataset, Layout, clip_recording
from mocode_jax.errors import MocodeError

LAYOUT = Layout(bodies=1, joints=20, axes=3, torso=KINECT_TORSO)
RATE = 30.0
CLASSES = (
    "pick up with one hand",
    "pick up with two hands",
    "drop trash",
    "walk around",
    "sit down",
    "stand up",
    "donning",
    "doffing",
    "throw",
    "carry",
)
PUBLISHED = {"MCAE-MP, linear": {"accuracy": 83.6}, "MCAE-MP, 1-NN": {"accuracy": 79.1}}
CAVEAT = (
    "Published scores are on view 3, its copies of training clips included, at the checkpoint that scored best there."
)

_Coordinate = Annotated[float, msgspec.Meta(ge=-1e6, le=1e6)]
_Frame = Annotated[list[tuple[_Coordinate, _Coordinate, _Coordinate]], msgspec.Meta(min_length=20, max_length=20)]


class _File(msgspec.Struct):
    skeletons: Annotated[list[_Frame], msgspec.Meta(min_length=1)]
    label: Annotated[int, msgspec.Meta(ge=1, le=len(CLASSES))]


class Nwucla(SourceBuilder):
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


def load_nwucla(config: NwuclaConfig) -> Dataset:
    """The test split holds out view 3. The validation split holds out view 2 and trains on view 1."""
    examples = sorted(prepare(Nwucla, config.source, config.cache), key=lambda example: example["name"].lower())
    clips = [
        (
            x["view"],
            clip_recording(x["name"].decode(), x["values"], LAYOUT, RATE, int(x["label"]), subject=int(x["subject"])),
        )
        for x in examples
    ]
    held = 3 if config.split == "test" else 2
    train, held_out = [clip for view, clip in clips if view < held], [clip for view, clip in clips if view == held]
    return Dataset(train, held_out, CLASSES, PUBLISHED, completeness(config.source, len(clips), 1484) + CAVEAT)
