"""Synthetic recordings of a phone on each of eight people, and beside the folder two minutes of labels.

python examples/make_phones.py FOLDER [SECONDS]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

RATE, LABELLED_SECONDS = 50, 3.75
CHANNELS = [f"{sensor}_{axis}" for sensor in ("acc", "gyro") for axis in "xyz"]
ACTIVITIES = {  # the phone's tilt, steps a second, and their vigour
    "sitting": (1.2, 0, 0),
    "standing": (0.1, 0, 0),
    "walking": (0.2, 1.8, 1),
    "running": (0.3, 2.7, 2.2),
}


def person(seed, seconds):
    """The recording, and the activity in each of its rows. All four come once before any comes again."""
    rng, rows = np.random.default_rng(seed), round(seconds * RATE)
    order = np.concatenate([rng.permutation(4) for _ in range(1 + rows // RATE // 20)])
    doing = order.repeat(rng.integers(6 * RATE, 12 * RATE, len(order)))[:rows]
    own = np.array([*ACTIVITIES.values()]) * rng.uniform(0.85, 1.15, (4, 3))
    tilt, steps, vigour = gaussian_filter1d(own[doing], 10, axis=0).T[..., None]
    phase = 2 * np.pi * np.cumsum(steps, axis=0) / RATE * [1, 0.5, 1, 0.5, 1, 0.5] + rng.uniform(0, 1, 6)
    values = vigour * [0.3, 0.12, 0.2, 0.5, 0.9, 0.3] * np.sin(phase) + rng.normal(0, 0.02, (rows, 6))
    values[:, [0, 2]] += np.hstack([np.cos(tilt), np.sin(tilt)])
    table = pd.DataFrame(values, pd.Index(np.arange(rows) / RATE, name="time"), CHANNELS).round(4)
    return table.assign(subject=f"p{seed}"), np.array([*ACTIVITIES])[doing]


def main(folder, seconds=180):
    (folder := Path(folder)).mkdir(parents=True)
    labels = []
    for seed in range(8):
        table, doing = person(seed, float(seconds))
        table.to_csv(folder / f"p{seed}.csv")
        starts = {name: 1 + np.argmax(doing == name) / RATE for name in ACTIVITIES}
        labels += [(f"p{seed}", start, start + LABELLED_SECONDS, name) for name, start in starts.items()]
    labels = pd.DataFrame(labels, columns=["recording", "start", "stop", "label"]).round(2)
    labels.to_csv(folder.with_name(f"{folder.name}_labels.csv"), index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
