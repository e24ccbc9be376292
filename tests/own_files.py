"""A folder of a user's own recordings, made from synthetic gait."""

import numpy as np
import pandas as pd
from tiny import MOTION_CODE

from mocode_jax.datasets.gait import ACTIVITIES, CHANNELS, RATE, generate_gait

OWN = {**MOTION_CODE, "model.width": 16, "model.codes": 32, "train.steps": 150, "train.checkpoint_every": 150}
OWN |= {"train.learning_rate": 1e-2, "train.log_every": 10, "model.revive_after": 20, "model.encoder_window": "0.2s"}


def gait_frame(subject, seconds=30):
    recording = generate_gait(subject, 0, seconds)
    frame = pd.DataFrame(recording.values, columns=CHANNELS).round(3)
    frame.insert(0, "time", (np.arange(len(frame)) / RATE).round(3))
    return frame.assign(activity=np.array(list(ACTIVITIES))[recording.labels])


def write_gait(folder, subjects=range(1, 5), labels=True, seconds=30):
    folder.mkdir(parents=True, exist_ok=True)
    for subject in subjects:
        frame = gait_frame(subject, seconds)
        frame.drop(columns=[] if labels else "activity").to_csv(folder / f"walk{subject}.csv", index=False)
    return folder


def stretches(frame):
    """Its labels as rows of start, stop and label."""
    starts = np.flatnonzero(frame["activity"] != frame["activity"].shift())
    times = [*frame["time"].iloc[starts], frame["time"].iloc[-1] + 1]
    return pd.DataFrame({"start": times[:-1], "stop": times[1:], "label": frame["activity"].iloc[starts]})
