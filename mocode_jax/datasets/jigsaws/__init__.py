"""JIGSAWS (Gao et al., 2014): kinematics or video, cross-validated by repetition and by subject."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from msgspec import Meta

from mocode_jax.data.dataset import Preparation
from mocode_jax.data.folds import scheme_of
from mocode_jax.data.preprocessing.parts import Plain, Rotation
from mocode_jax.data.preprocessing.preprocessor import AnyPart, Preprocessing
from mocode_jax.datasets.base import Benchmark, Corpus, Pretraining, Request
from mocode_jax.datasets.downloads import DownloadConfig
from mocode_jax.errors import MocodeError
from mocode_jax.io import jigsaws as files
from mocode_jax.io.table import Table
from mocode_jax.settings.fields import Count, Positive, Role, Section
from mocode_jax.settings.registry import register_dataset
from mocode_jax.settings.sections import TrainConfig

log = logging.getLogger(__name__)

TRIALS = {"suturing": 39, "knot_tying": 36, "needle_passing": 28}
PUBLISHED = {
    "kinematics": {
        "MotionCode, gestures": {"accuracy": 82.6, "edit": 65.7},
        "TCN, gestures": {"accuracy": 80.3, "edit": 85.6},
        "skill network, gestures": {"accuracy": 64.9, "edit": 55.9},
        "MotionCode, skill": {"accuracy": 94.9, "macro_recall": 94.9},
        "TCN, skill": {"accuracy": 59.0, "macro_recall": 46.7},
        "skill network, skill": {"accuracy": 99.4, "macro_recall": 99.6},
    },
    "video": {
        "MotionCode, gestures": {"accuracy": 82.5, "macro_recall": 70.9},
        "MotionCode, skill": {"accuracy": 94.9, "macro_recall": 96.5},
    },
}
LEAK = (
    "Skill is constant for each subject, and this scheme trains on every subject, so recognising the subject "
    "is enough: see the nearest neighbour's score."
)


class VideoConfig(Section, frozen=True):
    weights: str = "google/vit-base-patch16-224"
    camera: Literal["1", "2"] = "1"
    frames: Annotated[int, Meta(ge=1, le=1_000_000)] = 10_000
    steps: Annotated[int, Meta(ge=0, le=1_000_000_000)] = 2000
    batch: Count = 32
    learning_rate: Positive = 3e-5


@register_dataset("jigsaws")
class JigsawsConfig(DownloadConfig, frozen=True):
    schemes: ClassVar = ("repetitions", "subjects")
    task: Literal["suturing", "knot_tying", "needle_passing"] = "suturing"
    inputs: Annotated[Literal["pose", "motion", "video"], Role.PREPROCESSING] = "pose"
    fold: str = "all"
    video: VideoConfig = VideoConfig()

    def read(self, request: Request) -> Corpus:
        trials, left_out = self._trials()
        if left_out:
            log.warning(left_out)
        by_repetition = scheme_of(self.fold) == "repetitions"
        published = PUBLISHED["video" if self.inputs == "video" else "kinematics"]
        published = published if self.task == "suturing" and by_repetition else {}
        caveat = f"The source has {len(trials)} of the {TRIALS[self.task]} trials. {left_out} "
        caveat = " ".join(f"{caveat} Frames are scored trial by trial. {LEAK * by_repetition}".split())
        benchmark = Benchmark(files.GESTURES, files.SKILLS, (), published, caveat, _identity, pooled=False)
        return Corpus([_table(trial) for trial in trials], benchmark)

    def fit(self, train: Sequence[Table], frames: int) -> Preparation:
        """Each slave arm's position, gripper and rotation, the last measured from its mean over `train`."""

        def columns(*prefixes: str) -> tuple[int, ...]:
            return tuple(i for i, name in enumerate(files.CHANNELS) if name.startswith(prefixes))

        rows, parts = np.concatenate([table.values[::10] for table in train]), list[AnyPart]()
        for arm in files.ARMS[2:]:
            plain = columns(f"{arm}_position", f"{arm}_gripper", *[f"{arm}_velocity"] * (self.inputs == "motion"))
            parts += [Plain(plain), Rotation.fit(f"{arm}_rotation", columns(f"{arm}_rotation"), rows)]
        return Preparation(Preprocessing(files.CHANNELS, tuple(parts), files.RATE, files.RATE))

    def pretraining(self, train: TrainConfig) -> Pretraining | None:
        if self.inputs != "video":
            return None
        from mocode_jax.datasets.jigsaws.video.tuning import VitTuning  # video is an extra

        return VitTuning(self, train)

    def _trials(self) -> tuple[list[dict[str, Any]], str]:
        """The task's whole trials, and a sentence on the others."""
        from mocode_jax.datasets.jigsaws.builder import Jigsaws  # TFDS is slow to import

        examples = Jigsaws.examples(self.source, self.cache)
        listed = [{**x, "name": x["name"].decode(), "missing": x["missing"].decode()} for x in examples]
        listed = sorted((x for x in listed if x["name"].lower().startswith(self.task)), key=lambda x: x["name"].lower())
        if self.inputs == "video":
            filmed = {trial for trial, *_ in files.videos(self.source, self.task, self.video.camera)}
            listed = [{**x, "missing": x["missing"] or "video" * (x["name"].lower() not in filmed)} for x in listed]
        lacking = ", ".join(f"{x['name']} (no {x['missing']})" for x in listed if x["missing"])
        if all(x["missing"] for x in listed):
            detail = f": {lacking[:200]}" if lacking else ""
            raise MocodeError(
                f"{self.source} holds no whole trial of data.task={self.task}{detail}. Give that task's download."
            )
        return [x for x in listed if not x["missing"]], f"Left out: {lacking}." if lacking else ""


def _table(trial: Mapping[str, Any]) -> Table:
    name, labels = trial["name"], np.array([*files.GESTURES, ""], object)[trial["labels"]]
    attributes = {"subject": name[-4].upper(), "repetition": int(name[-1]), "label": files.SKILLS[trial["skill"]]}
    return Table(name, trial["values"], files.CHANNELS, None, files.RATE, labels, attributes)


def _identity(tables: Sequence[Table]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(table.values.tobytes()).digest() for table in tables)).hexdigest()
