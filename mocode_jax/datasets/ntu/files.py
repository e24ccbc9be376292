"""Reading one NTU RGB+D `.skeleton` file."""

import numpy as np
from jaxtyping import Float

from mocode_jax.errors import MocodeError

BODIES, JOINTS = 2, 25


def read_skeletons(content: bytes) -> Float[np.ndarray, "time 2 25 3"]:
    """The two bodies that move most, the livelier first. An absent body is NaN throughout.

    A body holds its last place through frames in which it is missing or NaN. Frames with neither body
    are dropped, so a clip in which nobody was tracked has no frames.
    """
    frames, ids, joints = _sightings(content)
    tracked = np.isfinite(joints).all((1, 2)) & joints.any((1, 2))
    frames, ids, joints = frames[tracked], ids[tracked], joints[tracked]
    kept = sorted(np.unique(ids), key=lambda body: -np.square(joints[ids == body].std(0)).sum() * np.sum(ids == body))
    times = np.unique(frames[np.isin(ids, kept[:BODIES])])
    clip = np.full((len(times), BODIES, JOINTS, 3), np.nan, np.float32)
    for slot, body in enumerate(kept[:BODIES]):
        latest = np.searchsorted(frames[ids == body], times, side="right") - 1
        clip[:, slot] = joints[ids == body][latest.clip(0)]
    return clip


def _sightings(content: bytes) -> tuple[np.ndarray, np.ndarray, Float[np.ndarray, "sightings 25 3"]]:
    """The frame, id and joints of each body in each frame. Ids stay text: as floats they collide."""
    lines = [line for line in content.decode("utf-8-sig", errors="replace").splitlines() if line.strip()]
    frames, ids, rows, at = [], [], [], 1
    try:
        for frame in range(int(lines[0])):
            bodies, at = int(lines[at]), at + 1
            for _ in range(bodies):
                if int(lines[at + 1]) != JOINTS:
                    raise ValueError(f"frame {frame + 1} does not list {JOINTS} joints")
                if at + 2 + JOINTS > len(lines):
                    raise IndexError
                if any(len(row.split()) != 12 for row in lines[at + 2 : at + 2 + JOINTS]):
                    raise ValueError(f"a joint in frame {frame + 1} does not have 12 fields")
                frames.append(frame)
                ids.append(lines[at].split()[0])
                rows += lines[at + 2 : at + 2 + JOINTS]
                at += 2 + JOINTS
        if at < len(lines):
            raise ValueError("it goes on past its last frame")
        joints = np.loadtxt(rows, np.float32, comments=None, usecols=(0, 1, 2)) if rows else np.zeros(0, np.float32)
    except IndexError:
        raise MocodeError("it is cut off") from None
    except ValueError as error:
        raise MocodeError(str(error)) from None
    return np.array(frames, int), np.array(ids, str), joints.reshape(-1, JOINTS, 3)
