"""Synthetic keypoints of twenty mice in two cohorts, as DeepLabCut writes them. The mutants groom far more.

python examples/make_mice.py FOLDER [SECONDS]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

RATE = 30
PARTS = {"nose": 30, "left_ear": 18 + 8j, "right_ear": 18 - 8j, "back": 0, "tail_base": -28, "tail_tip": -62}
BEHAVIOURS = {  # speed in pixels a second, turning, length of the body, and the head's swing with its frequency
    "rest": (0, 0, 0.9, 0, 0),
    "walk": (130, 0, 1.1, 0.06, 3),
    "turn": (40, 2.5, 1.0, 0, 0),
    "groom": (0, 0, 0.7, 0.45, 4),
}


def mouse(seed, seconds, grooming):
    """Its points as `[frames, parts]` of x + iy, and what it does in each frame."""
    rng, frames, doing = np.random.default_rng(seed), round(seconds * RATE), [0]
    while len(doing) < frames:
        chances = np.array([1, 1, 1, grooming]) * (np.arange(4) != doing[-1])
        behaviour = rng.choice(4, p=chances / chances.sum())
        doing += [behaviour] * round(RATE * rng.uniform(1, 2.5) * (grooming**0.5 if behaviour == 3 else 1))
    doing = np.array(doing[:frames])
    speed, turning, length, swing, frequency = gaussian_filter1d(np.array([*BEHAVIOURS.values()])[doing], 2, axis=0).T
    heading = np.exp(1j * (rng.uniform(0, 7) + np.cumsum(turning + rng.normal(0, 0.3, frames)) / RATE))
    rest = np.array([*PARTS.values()])
    pose = rest.real * length[:, None] + 1j * rest.imag
    pose[:, :3] *= np.exp(1j * (turning / 6 + swing * np.sin(2 * np.pi * np.cumsum(frequency) / RATE)))[:, None]
    place = 1000 + 1000j + np.cumsum(speed * heading) / RATE
    points = place[:, None] + rng.uniform(0.9, 1.1) * pose * heading[:, None]
    return points + rng.normal(0, 0.5, (*points.shape, 2)) @ [1, 1j], np.array([*BEHAVIOURS])[doing]


def main(folder, seconds=120):
    (folder := Path(folder)).mkdir(parents=True)
    columns = pd.MultiIndex.from_product(
        [["DLC"], PARTS, ["x", "y", "likelihood"]], names=["scorer", "bodyparts", "coords"]
    )
    animals = [(f"m{i:02}", f"m{i:02}", "mutant" if i % 2 else "wild type") for i in range(20)]
    for seed, (name, _, genotype) in enumerate(animals):
        points, _ = mouse(seed, float(seconds), 3 if genotype == "mutant" else 0.7)
        likelihood = np.where(np.random.default_rng(seed).random(points.shape) < 0.01, 0.1, 0.99)
        values = np.stack([points.real, points.imag, likelihood], axis=2).reshape(len(points), -1)
        pd.DataFrame(values, columns=columns).round(2).to_csv(folder / f"{name}.csv")
    pd.DataFrame(animals, columns=["recording", "subject", "genotype"]).to_csv(folder / "animals.csv", index=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
