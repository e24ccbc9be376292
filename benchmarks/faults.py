"""How often faults are noticed in real recordings, and how often sound ones are refused.

    python benchmarks/faults.py FOLDER... [--resample HZ]

Each folder has labels and subjects. The checks are fitted to its training subjects, and nothing is trained. Every
untouched file is checked, and each fault is put into each held-out file. The first six channels must be an
accelerometer and a gyroscope, unless the recordings are of keypoints.
"""

import argparse
import logging
from dataclasses import replace

import numpy as np

from mocode_jax.config import load_config
from mocode_jax.data.checks.faults import fit_reference, prepare_checked
from mocode_jax.datasets.folder.reading import read_source
from mocode_jax.datasets.loading import load_dataset


def scaled(columns, factor):
    return lambda x: x * np.where(np.isin(range(x.shape[1]), columns), factor, 1)


def swapped(first, second):
    def swap(x):
        x[:, [*first, *second]] = x[:, [*second, *first]]
        return x

    return swap


def stuck(columns, share=1.0):
    def stick(x):
        x[round((1 - share) * len(x)) :, columns] = np.nanmedian(x[:, columns], axis=0)
        return x

    return stick


def faults(preprocessing, reference):
    if not reference:
        axes = preprocessing.parts[-1].axes
        return {
            "first point stuck": stuck(range(axes)),
            "first and third point swapped": swapped(range(axes), range(2 * axes, 3 * axes)),
        }
    acc, gyro = range(3), range(3, 6)
    found = {
        "accelerometer × 9.81": scaled(acc, 9.81),
        "accelerometer ÷ 9.81": scaled(acc, 1 / 9.81),
        "gyroscope × 57.3": scaled(gyro, 57.3),
        "gyroscope ÷ 57.3": scaled(gyro, 1 / 57.3),
        "one channel stuck": stuck([1]),
        "gyroscope stuck from half way": stuck(gyro, 0.5),
        "accelerometer and gyroscope swapped": swapped(acc, gyro),
        "two axes swapped": swapped([0], [1]),
    }
    if len(preprocessing.channels) == 36:
        found["foot and thigh swapped"] = swapped(range(6), range(12, 18))
        found["left and right foot swapped"] = swapped(range(6), range(18, 24))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--resample", type=float, default=0)
    options = parser.parse_args()
    logging.disable()
    for folder in options.folders:
        config = load_config("recordings", {"data.source": folder, "data.resample": options.resample})
        dataset, tables = load_dataset(config.data, config.train.frames), read_source(config.data, config.data.hints())
        preprocessing, held = dataset.preparation.inputs, {recording.name for recording in dataset.held_out}
        checks = preprocessing, fit_reference(dataset.train, preprocessing)
        refused = [f"{table.name}: {fault}" for table in tables if (fault := prepare_checked(table, *checks)[1])]
        print(f"{folder}: {len(refused)} of {len(tables)} untouched files refused", *refused, sep="\n  ")
        for name, damage in faults(*checks).items():
            damaged = (replace(table, values=damage(table.values.copy())) for table in tables if table.name in held)
            print(f"  {name}: {np.mean([bool(prepare_checked(table, *checks)[1]) for table in damaged]):.0%}")


if __name__ == "__main__":
    main()
