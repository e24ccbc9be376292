"""NTU RGB+D 60 and 120. Clips stay on disk until they are used."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from jaxtyping import Float

from mocode_jax.data.dataset import Preparation
from mocode_jax.data.preprocessing.clip import ClipPreprocessing
from mocode_jax.data.recording import KINECT_TORSO, Layout
from mocode_jax.data.splits import TUNING_SHARE, Split
from mocode_jax.datasets.base import Benchmark, Corpus, Request
from mocode_jax.datasets.downloads import DownloadConfig, clips_identity, completeness
from mocode_jax.datasets.ntu.files import BODIES, JOINTS
from mocode_jax.errors import MocodeError
from mocode_jax.io.table import Table
from mocode_jax.settings.registry import register_dataset

log = logging.getLogger(__name__)

LAYOUT = Layout(BODIES, JOINTS, axes=3, torso=KINECT_TORSO)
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


@register_dataset("ntu")
class NtuConfig(DownloadConfig, frozen=True):
    clips: ClassVar[bool] = True
    actions: Literal["60", "120"] = "60"
    protocol: Literal["subject", "view", "setup"] = "subject"

    def __post_init__(self) -> None:
        super().__post_init__()
        other = "view" if self.actions == "60" else "setup"
        if self.protocol not in ("subject", other):
            raise ValueError(f"with data.actions={self.actions}, data.protocol must be subject or {other}")

    def read(self, request: Request) -> Corpus:
        from mocode_jax.datasets.ntu.builder import Ntu  # TFDS is slow to import

        examples, actions = Ntu.examples(self.source, self.cache), int(self.actions)
        index = [{**x, "values": None, "row": i, "name": x["name"].decode().upper()} for i, x in enumerate(examples)]
        if actions == 120 and not (min(x["action"] for x in index) <= 60 < max(x["action"] for x in index)):
            raise MocodeError(f"NTU 120 needs both skeleton archives, of setups 1–17 and 18–32, in {self.source}.")
        index = sorted((x for x in index if 1 <= x["action"] <= actions), key=lambda x: x["name"])
        tables = [StoredClip(examples, x) for x in _usable(index, Path(self.source), actions)]

        held = {"subject": set(range(1000)) - TRAINING_PERFORMERS, "view": [1], "setup": range(1, 1000, 2)}
        test = Split.where(tables, self.protocol, held[self.protocol])
        performers = sorted({table.attributes["subject"] for table in test(tables)[0]})
        validation = Split.where(tables, "subject", performers[: round(TUNING_SHARE * len(performers))])
        linear, nearest = PUBLISHED[self.actions, self.protocol]
        published = {"MCAE-MP, linear": {"accuracy": linear}, "MCAE-MP, 1-NN": {"accuracy": nearest}}
        caveat = completeness(self.source, len(index), CLIPS[actions])
        caveat += "Published scores are on the test split, at the checkpoint that scored best there."
        classes = tuple(f"A{action:03}" for action in range(1, actions + 1))
        benchmark = Benchmark((), classes, (test, validation), published, caveat, clips_identity, on_demand=True)
        return Corpus(tables, benchmark)

    def fit(self, train: Sequence[Table], frames: int) -> Preparation:
        return Preparation(clips=ClipPreprocessing.published(LAYOUT))


class StoredClip(Table):
    """A table whose values are read each time they are asked for."""

    def __init__(self, examples: Sequence[dict[str, Any]], x: dict[str, Any]) -> None:
        facts = {"subject": int(x["subject"]), "view": int(x["camera"]), "setup": int(x["setup"])}
        vars(self).update(name=x["name"], attributes={**facts, "label": f"A{x['action']:03}"})
        self._examples, self._row = examples, x["row"]

    @property
    def values(self) -> Float[np.ndarray, "rows channels"]:
        return self._examples[self._row]["values"]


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
