"""The TFDS builder of JIGSAWS."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from mocode_jax.datasets._tfds import DownloadBuilder
from mocode_jax.errors import MocodeError
from mocode_jax.io import jigsaws as files
from mocode_jax.io.download import Download


class Jigsaws(DownloadBuilder):
    """The trials that the meta files list. One that lacks a file has no frames, and `missing` names the file."""

    VERSION = tfds.core.Version("1.0.0")
    MANUAL_DOWNLOAD_INSTRUCTIONS = "Request JIGSAWS from the CIRL laboratory of Johns Hopkins University."
    PATTERN = re.compile(r"(meta_file_\w+|(Suturing|Knot_Tying|Needle_Passing)_[A-Z]00[1-9])\.txt", re.IGNORECASE)
    ARCHIVES = files.ARCHIVES
    EXAMPLE = "meta_file_Suturing.txt"

    def _info(self) -> tfds.core.DatasetInfo:
        return self._describe(
            "A surgical robot's kinematics in three tasks, with a gesture for each frame and each subject's skill.",
            values=tfds.features.Tensor(shape=(None, len(files.CHANNELS)), dtype=np.float32, encoding="bytes"),
            labels=tfds.features.Tensor(shape=(None,), dtype=np.int8, encoding="bytes"),
            skill=tfds.features.ClassLabel(names=files.SKILLS),
            missing=tfds.features.Text(),
        )

    def _generate_examples(self, source: Download) -> Iterator[tuple[str, dict[str, Any]]]:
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
