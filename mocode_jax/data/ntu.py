"""NTU RGB+D 60 and 120: their TFDS builder and their protocols. Clips stay on disk until they are used."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, overload

import numpy as np
import tensorflow_datasets as tfds

from mocode_jax.configs.schema import NtuConfig
from mocode_jax.data.ntu_file import BODIES, JOINTS, read_skeletons
from mocode_jax.data.prepared import SourceBuilder, completeness, prepare
from mocode_jax.data.recording import KINECT_TORSO, Dataset, Layout, Recording, clip_recording
from mocode_jax.data.splits import TUNING_SHARE
from mocode_jax.errors import MocodeError

log = logging.getLogger(__name__)

LAYOUT = Layout(BODIES, JOINTS, axes=3, torso=KINECT_TORSO)
RATE = 30.0
TRAINING_PERFORMERS = {
    *(1, 2, 4, 5, 8, 9, *range(13, 20), 25, 27, 28, 31, 34, 35, 38),
    *(45, 46, 47, 49, 50, *range(52, 60), 70, 74, 78, *range(80, 87), 89, *range(91, 96), 97, 98, 100, 103),
}
PUBLISHED = {  # linear and 1-NN
    ("60", "subject"): (65.6, 51.9),
    ("60", "view"): (74.7, 82.4),
    ("120", "subject"): (52.8, 42.3),
    ("120", "setup"): (54.7, 46.1),
}
SKIP_LISTS = "*samples_with_missing_skeletons.txt"
MAKERS_LISTS = {
    60: "NTU_RGBD_samples_with_missing_skeletons.txt",
    120: "NTU_RGBD120_samples_with_missing_skeletons.txt",
}
CLIPS = {60: 56_880, 120: 114_480}
NOBODY = "nobody was tracked"


class Ntu(SourceBuilder):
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


class StoredClips(Sequence[Recording]):
    def __init__(self, examples: Sequence[dict[str, Any]], rows: Sequence[int]) -> None:
        self._examples, self._rows = examples, rows

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, index: int) -> Recording: ...
    @overload
    def __getitem__(self, index: slice) -> "StoredClips": ...
    def __getitem__(self, index: int | slice) -> "Recording | StoredClips":
        if isinstance(index, slice):
            return StoredClips(self._examples, self._rows[index])
        x = self._examples[self._rows[index]]
        return clip_recording(
            x["name"].decode(), x["values"], LAYOUT, RATE, int(x["action"]) - 1, subject=int(x["subject"])
        )


def load_ntu(config: NtuConfig) -> Dataset:
    examples, actions = prepare(Ntu, config.source, config.cache), int(config.actions)
    index = [{**x, "values": None, "row": row, "name": x["name"].decode().upper()} for row, x in enumerate(examples)]
    if actions == 120 and not (min(x["action"] for x in index) <= 60 < max(x["action"] for x in index)):
        raise MocodeError(f"NTU 120 needs both skeleton archives, of setups 1–17 and 18–32, in {config.source}.")
    index = sorted((x for x in index if 1 <= x["action"] <= actions), key=lambda x: x["name"])
    clips = _usable(index, Path(config.source), actions)

    def trains(x: dict[str, Any]) -> bool:
        rules = {"subject": x["subject"] in TRAINING_PERFORMERS, "view": x["camera"] != 1, "setup": x["setup"] % 2 == 0}
        return rules[config.protocol]

    train, held_out = [x for x in clips if trains(x)], [x for x in clips if not trains(x)]
    if config.split == "validation":
        performers = sorted({x["subject"] for x in train})
        held = set(performers[: round(TUNING_SHARE * len(performers))])
        train, held_out = [x for x in train if x["subject"] not in held], [x for x in train if x["subject"] in held]
    linear, nearest = PUBLISHED[config.actions, config.protocol]
    return Dataset(
        StoredClips(examples, [x["row"] for x in train]),
        StoredClips(examples, [x["row"] for x in held_out]),
        tuple(f"A{action:03}" for action in range(1, actions + 1)),
        {"MCAE-MP, linear": {"accuracy": linear}, "MCAE-MP, 1-NN": {"accuracy": nearest}},
        completeness(config.source, len(index), CLIPS[actions])
        + "Published scores are on the test split, at the checkpoint that scored best there.",
    )


def _usable(clips: list[dict[str, Any]], source: Path, actions: int) -> list[dict[str, Any]]:
    """Leave out the clips on the makers' lists and those with nobody in them. Refuse any that is damaged."""
    folder = source if source.is_dir() else source.parent
    lists = {file.name: file.read_text("utf-8-sig", errors="replace") for file in folder.glob(SKIP_LISTS)}
    listed = set(" ".join(lists.values()).upper().replace(".SKELETON", "").split())
    unlisted = [x for x in clips if x["name"] not in listed]
    if lists:
        log.info("Left out %d clips that are named in %s", len(clips) - len(unlisted), ", ".join(lists))
    if MAKERS_LISTS[actions] not in lists:
        log.warning("%s is not in %s. Published results leave out the clips on it", MAKERS_LISTS[actions], folder)
    if damaged := [
        f"{x['name']} ({x['problem'].decode()})" for x in unlisted if x["problem"].decode() not in ("", NOBODY)
    ]:
        raise MocodeError(
            f"Damaged clips in {source}: {'; '.join(damaged)}. Restore them from the download, or put their "
            f"names in a file my_samples_with_missing_skeletons.txt in {folder}."
        )
    if empty := [x["name"] for x in unlisted if x["problem"]]:
        log.warning("Left out because %s: %s", NOBODY, ", ".join(empty))
    return [x for x in unlisted if not x["problem"]]
