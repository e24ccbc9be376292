"""JIGSAWS: its TFDS builder and its two cross-validation schemes."""

import hashlib
import logging
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from mocode_jax.configs.schema import JigsawsConfig
from mocode_jax.data import jigsaws_files as files
from mocode_jax.data.prepared import SourceBuilder, prepare
from mocode_jax.data.preprocessing.parts import Plain, Rotation
from mocode_jax.data.preprocessing.preprocessor import AnyPart, Preprocessing
from mocode_jax.data.recording import Dataset, Recording
from mocode_jax.data.source import Source
from mocode_jax.data.summary import Preparation
from mocode_jax.data.table import Table
from mocode_jax.errors import MocodeError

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


class Jigsaws(SourceBuilder):
    """The trials that the meta files list. One that lacks a file has no frames, and `missing` names the file."""

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Request JIGSAWS from the CIRL laboratory of Johns Hopkins University."
    PATTERN = re.compile(r"(meta_file_\w+|(Suturing|Knot_Tying|Needle_Passing)_[A-Z]00[1-9])\.txt", re.IGNORECASE)
    ARCHIVES = re.compile(r"(Suturing|Knot_Tying|Needle_Passing|JIGSAWS).*\.(zip|tar|tar\.[gx]z|tgz)", re.IGNORECASE)
    EXAMPLE = "meta_file_Suturing.txt"

    def _info(self) -> tfds.core.DatasetInfo:
        return self._describe(
            "A surgical robot's kinematics in three tasks, with a gesture for each frame and each subject's skill.",
            values=tfds.features.Tensor(shape=(None, len(files.CHANNELS)), dtype=np.float32, encoding="bytes"),
            labels=tfds.features.Tensor(shape=(None,), dtype=np.int8, encoding="bytes"),
            skill=tfds.features.ClassLabel(names=files.SKILLS),
            missing=tfds.features.Text(),
        )

    def _generate_examples(self, source: Source) -> Iterator[tuple[str, dict[str, Any]]]:
        found = {_key(place): (place, content) for place, content in source.files(_key)}

        def read(key: str, reader: Callable[..., Any], *arguments: int) -> Any:
            place, content = found[key]
            try:
                return reader(content, *arguments)
            except MocodeError as error:
                raise MocodeError(f"{place}: {error}") from None

        skills = {
            name: skill for key in found if "meta_file" in key for name, skill in read(key, files.read_meta).items()
        }
        if not skills:
            raise self._nothing_in(source)
        for name, skill in skills.items():
            keys = {kind: f"{kind}/{name.lower()}" for kind in ("kinematics", "transcription")}
            missing = " or ".join(kind for kind, key in keys.items() if key not in found or not found[key][1].strip())
            values, labels = np.zeros((0, len(files.CHANNELS)), np.float32), np.zeros(0, np.int8)
            if not missing:
                values = read(keys["kinematics"], files.read_kinematics)
                labels = read(keys["transcription"], files.read_transcription, len(values))
            yield name, {"name": name, "values": values, "labels": labels, "skill": skill, "missing": missing}


def _key(place: Path) -> str:
    """A trial's two files have one name."""
    return f"{'transcription' if 'transcription' in place.parent.name.lower() else 'kinematics'}/{place.stem.lower()}"


def videos(config: JigsawsConfig) -> Source:
    pattern = re.compile(rf"{config.task}_[A-Z]00[1-9]_capture{config.video.camera}\.(avi|mp4)", re.IGNORECASE)
    return Source(Path(config.source), pattern, Jigsaws.ARCHIVES)


def trial_of(video: Path) -> str:
    return video.stem.rpartition("_")[0].lower()


def jigsaws_folds(config: JigsawsConfig) -> dict[str, list[str]]:
    """The folds of each scheme that `data.fold` asks for."""
    schemes = _schemes(_trials(config)[0])
    return {scheme: folds for scheme, folds in schemes.items() if config.fold.lower() in ("all", scheme)}


def load_jigsaws(config: JigsawsConfig, fitted: Preparation | None) -> Dataset:
    """One fold. The validation split leaves that fold out altogether, and scores the next."""
    trials, left_out = _trials(config)
    if left_out:
        log.warning(left_out)
    scheme = "repetitions" if config.fold.lower().startswith("repetition") else "subjects"
    folds = _schemes(trials)[scheme]
    if config.fold.lower() not in (lower := [fold.lower() for fold in folds]):
        raise MocodeError(f"{config.source} has no trial of data.fold={config.fold}. It has {', '.join(folds)}.")
    test = folds[lower.index(config.fold.lower())]
    held = test if config.split == "test" else folds[(folds.index(test) + 1) % len(folds)]
    train = [trial for trial in trials if _folds_of(trial)[scheme] not in (test, held)]
    held_out = [trial for trial in trials if _folds_of(trial)[scheme] == held]
    if not train:
        return Dataset([], [])

    preprocessing = (fitted and (fitted.targets or fitted.inputs)) or _fit(train, config.inputs == "motion")
    digest = hashlib.sha256(b"".join(hashlib.sha256(trial["values"].tobytes()).digest() for trial in train))
    paper = config.task == "suturing" and scheme == "repetitions"
    caveat = f"The source has {len(trials)} of the {TRIALS[config.task]} trials. {left_out} "
    caveat += "Frames are scored trial by trial. " + (LEAK if scheme == "repetitions" else "")
    return Dataset(
        [_recording(trial, preprocessing) for trial in train],
        [_recording(trial, preprocessing) for trial in held_out],
        files.GESTURES,
        PUBLISHED["video" if config.inputs == "video" else "kinematics"] if paper else {},
        " ".join(caveat.split()),
        digest.hexdigest(),
        recording_classes=files.SKILLS,
        pooled=False,
        preparation=Preparation(preprocessing),
    )


def _trials(config: JigsawsConfig) -> tuple[list[dict[str, Any]], str]:
    """The task's whole trials, and a sentence on the others."""
    listed = [
        {**x, "name": x["name"].decode(), "missing": x["missing"].decode()}
        for x in prepare(Jigsaws, config.source, config.cache)
    ]
    listed = sorted((x for x in listed if x["name"].lower().startswith(config.task)), key=lambda x: x["name"].lower())
    if config.inputs == "video":
        filmed = {trial_of(place) for place, _ in videos(config).files()}
        listed = [{**x, "missing": x["missing"] or ("" if x["name"].lower() in filmed else "video")} for x in listed]
    lacking = ", ".join(f"{x['name']} (no {x['missing']})" for x in listed if x["missing"])
    if all(x["missing"] for x in listed):
        detail = f": {lacking[:200]}" if lacking else ""
        raise MocodeError(
            f"{config.source} holds no whole trial of data.task={config.task}{detail}. Give that task's download."
        )
    return [x for x in listed if not x["missing"]], f"Left out: {lacking}." if lacking else ""


def _folds_of(trial: Mapping[str, Any]) -> dict[str, str]:
    return {"repetitions": f"repetition-{trial['name'][-1]}", "subjects": f"subject-{trial['name'][-4].upper()}"}


def _schemes(trials: Sequence[Mapping[str, Any]]) -> dict[str, list[str]]:
    return {scheme: sorted({_folds_of(trial)[scheme] for trial in trials}) for scheme in ("repetitions", "subjects")}


def _fit(trials: Sequence[Mapping[str, Any]], velocities: bool) -> Preprocessing:
    """Each slave arm's position, gripper and rotation, the last measured from its mean over `trials`."""

    def columns(*prefixes: str) -> tuple[int, ...]:
        return tuple(i for i, name in enumerate(files.CHANNELS) if name.startswith(prefixes))

    rows, parts = np.concatenate([trial["values"][::10] for trial in trials]), list[AnyPart]()
    for arm in files.ARMS[2:]:
        plain = columns(f"{arm}_position", f"{arm}_gripper", *([f"{arm}_velocity"] if velocities else []))
        parts += [Plain(plain), Rotation.fit(f"{arm}_rotation", columns(f"{arm}_rotation"), rows)]
    return Preprocessing(files.CHANNELS, tuple(parts), files.RATE, files.RATE)


def _recording(trial: Mapping[str, Any], preprocessing: Preprocessing) -> Recording:
    recording = preprocessing(Table(trial["name"], trial["values"], files.CHANNELS))
    attributes = {"subject": trial["name"][-4].upper(), "repetition": int(trial["name"][-1])}
    return replace(recording, labels=trial["labels"], attributes=attributes, label=int(trial["skill"]))
