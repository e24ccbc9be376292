"""Reading the three kinds of text file in JIGSAWS (Gao et al., 2014)."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from jaxtyping import Float, Int

from mocode_jax.errors import MocodeError
from mocode_jax.io.download import Download
from mocode_jax.io.table import UNLABELLED

RATE = 30.0
TRIAL = re.compile(r"(?P<task>Suturing|Knot_Tying|Needle_Passing)_(?P<subject>[A-Z])00(?P<repetition>[1-9])", re.I)
ARCHIVES = re.compile(r"(Suturing|Knot_Tying|Needle_Passing|JIGSAWS).*\.(zip|tar|tar\.[gx]z|tgz)", re.IGNORECASE)
ARMS = ("masterleft", "masterright", "right", "left")
"""The dataset's readme calls the first slave arm the left one, but it follows the right master."""
QUANTITIES = {
    "position": ("_x", "_y", "_z"),
    "rotation": tuple(f"_{row}{column}" for row in "123" for column in "123"),
    "velocity": ("_x", "_y", "_z"),
    "spin": ("_x", "_y", "_z"),
    "gripper": ("",),
}
CHANNELS = tuple(f"{arm}_{quantity}{end}" for arm in ARMS for quantity, ends in QUANTITIES.items() for end in ends)
GESTURES = tuple(f"G{number}" for number in range(1, 16))
SKILLS = ("novice", "intermediate", "expert")
_FIX = "Restore the file from the download."


def videos(source: str, task: str, camera: str) -> Iterator[tuple[str, Path, bytes]]:
    """Each video's trial in lower case, its place and its content."""
    pattern = re.compile(rf"{task}_[A-Z]00[1-9]_capture{camera}\.(avi|mp4)", re.IGNORECASE)
    for place, content in Download(Path(source), pattern, ARCHIVES).files():
        yield place.stem.rpartition("_")[0].lower(), place, content


def read_meta(content: bytes) -> dict[str, int]:
    """Each trial's index into `SKILLS`."""
    skills = {}
    for number, (name, *fields) in _rows(content):
        if TRIAL.fullmatch(name):
            if not fields or fields[0].upper() not in ("N", "I", "E"):
                raise MocodeError(f"line {number} gives {name} no skill of N, I or E. {_FIX}")
            skills[name] = "NIE".index(fields[0].upper())
        elif skills:
            raise MocodeError(f"line {number} starts with {name[:30]!r}, which is no trial. {_FIX}")
    if not skills:
        raise MocodeError(f"it lists no trial. {_FIX}")
    return skills


def read_kinematics(content: bytes) -> Float[np.ndarray, "time 76"]:
    rows = list(_rows(content))
    rows = rows[next((i for i, (_, fields) in enumerate(rows) if re.match(r"[+-]?\.?\d", fields[0])), len(rows)) :]
    if not rows:
        raise MocodeError(f"it has no frames. {_FIX}")
    for number, fields in rows:
        if len(fields) != len(CHANNELS):
            raise MocodeError(f"line {number} has {len(fields)} values, not the kinematics' {len(CHANNELS)}. {_FIX}")
    try:
        return np.array([fields for _, fields in rows], np.float32)
    except ValueError as error:
        raise MocodeError(f"{error}. {_FIX}") from None


def read_transcription(content: bytes, frames: int) -> Int[np.ndarray, " frames"]:
    """Each frame's index into `GESTURES`. The file counts frames from 1, and includes a gesture's last."""
    labels, begun = np.full(frames, UNLABELLED, np.int8), False
    for number, fields in _rows(content):
        if not (begun := begun or fields[0].isdecimal()):
            continue
        numbers = [int(field) for field in fields[:2] if field.isdecimal()]
        if (
            len(fields) != 3
            or len(numbers) != 2
            or fields[2].upper() not in GESTURES
            or not 1 <= numbers[0] <= numbers[1]
        ):
            raise MocodeError(f"line {number} is not a first frame, a last frame and a gesture G1 to G15. {_FIX}")
        if numbers[0] > frames:
            raise MocodeError(f"line {number} labels frame {numbers[0]}, and the kinematics end at {frames}. {_FIX}")
        labels[numbers[0] - 1 : numbers[1]] = GESTURES.index(fields[2].upper())
    if not begun:
        raise MocodeError(f"it labels no frame. {_FIX}")
    return labels


def _rows(content: bytes) -> Iterator[tuple[int, list[str]]]:
    text = content.decode("utf-8-sig", errors="replace").translate(str.maketrans(",;|\"'", "     "))
    return ((number, fields) for number, line in enumerate(text.splitlines(), start=1) if (fields := line.split()))
