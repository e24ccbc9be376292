"""A synthetic JIGSAWS download with the real one's quirks."""

import numpy as np
from scipy.spatial.transform import Rotation

SKILL = dict(zip("BCDEFGHI", "NIEEINNN", strict=True))


def trial(subject, repetition, frames=90):
    """Kinematics in which a gesture sets the height, and each subject has their own style; and the gestures.

    The tools point about half a turn from the identity, so Euler angles and plain rotation vectors wrap.
    """
    rng, time = np.random.default_rng([ord(subject), repetition]), np.arange(frames + 3 * repetition)
    gestures = np.array([1, 2, 3])[time * 3 // len(time)]
    arms, style = [], 1 + ord(subject) % 8 / 2
    for _ in range(4):
        position = (
            0.0003 * style * rng.normal(size=(len(time), 3))
            + 0.01 * np.c_[0 * time + ord(subject) % 8, 0 * time, gestures]
        )
        turn = Rotation.from_rotvec(
            np.outer(np.pi + 0.15 * style * np.sin(time / 5), [1, 0, 0]) + rng.normal(0, 0.005 * style, position.shape)
        )
        gripper = 0.2 * style * (1 + np.cos(time / 7))[:, None]
        arms += [position, turn.as_matrix().reshape(-1, 9), np.gradient(position, axis=0), 0 * position, gripper]
    return np.hstack(arms), gestures


def write_jigsaws(root, task="Suturing", subjects="BCD", repetitions=(1, 2), video=None, frames=90):
    """The last subject also has a third trial in the meta file whose kinematics are missing."""
    folder, meta = root / task, []
    kinematics, transcriptions = folder / "kinematics" / "AllGestures", folder / "transcriptions"
    for place in (kinematics, transcriptions, folder / "video"):
        place.mkdir(parents=True)
    for subject in subjects:
        for repetition in repetitions:
            name, (values, gestures) = f"{task}_{subject}00{repetition}", trial(subject, repetition, frames)
            meta.append(f"{name}\t\t{SKILL[subject]}\t13\t2\t2\t2\t2\t2\t3")
            np.savetxt(kinematics / f"{name}.txt", values, fmt="%16.6f", newline="\r\n")
            a, b = np.flatnonzero(np.diff(gestures)) + 1
            # An unlabelled head and tail, a gap inside, and one label on adjacent lines.
            lines = [(4, 10, 1), (11, a, 1), (a + 3, b, 2), (b + 1, len(values) - 5, 3)]
            (transcriptions / f"{name}.txt").write_bytes("".join(f"{s} {e} G{g} \r\n" for s, e, g in lines).encode())
            if video:
                extra = -20 if (subject, repetition) == (subjects[0], 1) else 4
                write_video(folder / "video" / f"{name}_capture1.avi", np.resize(gestures, len(values) + extra), video)
    meta.append(f"{task}_{subjects[-1]}009\t{SKILL[subjects[-1]]}\t13\t2\t2\t2\t2\t2\t3")
    (transcriptions / f"{task}_{subjects[-1]}009.txt").write_text("1 5 G1\n")
    (kinematics / f"{task}_H001.txt").touch()  # not in the meta file, and empty
    np.savetxt(kinematics / f"{task}_H002.txt", trial("H", 2)[0])
    (folder / f"meta_file_{task}.txt").write_bytes(("\r\n".join(meta) + "\r\n\r\n").encode())
    return root


def write_video(path, gestures, size):
    """A square whose height shows the gesture."""
    import av

    width, height = size
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate=30, width=width, height=height)
        stream.codec_context.codec_tag = "DIVX"
        for gesture in gestures:
            image = np.zeros((height, width, 3), np.uint8)
            image[(gesture - 1) * height // 3 : gesture * height // 3, width // 4 : width // 2] = (250, 120, 30)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image)))
        container.mux(stream.encode())
