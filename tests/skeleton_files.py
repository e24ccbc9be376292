"""Small files in the formats of NW-UCLA and NTU RGB+D."""

import json

import numpy as np


def body(seed, frames=6, joints=25, motion=0.1):
    rng = np.random.default_rng(seed)
    return (rng.normal(size=(joints, 3)) + motion * rng.normal(size=(frames, joints, 3))).round(4)


def ntu_text(frames):
    """`frames` is a list of `{body id: joints}`."""
    lines = [str(len(frames))]
    for bodies in frames:
        lines.append(str(len(bodies)))
        for identity, joints in bodies.items():
            lines += [f"{identity} 0 1 1 1 1 0 0.02 0.03 2", "25"]
            lines += [" ".join(map(str, [*xyz, *range(9)])).replace("nan", "NaN") for xyz in joints.tolist()]
    return "\n".join(lines) + "\n"


def write_ntu(folder, names):
    """Every third clip has two bodies."""
    folder.mkdir(exist_ok=True)
    for i, name in enumerate(names):
        frames = [{1: x, 2: x / 2 + 1} if i % 3 == 0 else {1: x} for x in body(i, frames=5 + i)]
        (folder / f"{name}.skeleton").write_text(ntu_text(frames))
    return folder


def write_nwucla(folder):
    folder.mkdir(exist_ok=True)
    for i, (action, subject, view) in enumerate(np.ndindex(2, 2, 3)):
        name = f"a0{action + 1}_s0{subject + 1}_e00_v0{view + 1}"
        clip = {"file_name": name, "skeletons": body(i, 1 + 4 * i, 20).tolist(), "label": str(action + 1)}
        (folder / f"{name}.json").write_text(json.dumps(clip))
    return folder
