"""Time a sweep of eight short trials against eight runs of train.py, start to finish.

    python benchmarks/sweep_against_runs.py [--config NAME] [key=value ...]

Each side has a compilation cache of its own, first empty and then warm. The sweep also scores its trials and
two baselines; the runs score nothing.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import product

from commands import MOCODE

SEEDS, RATES = (0, 1), (1e-3, 2e-3, 4e-3, 8e-3)


def seconds(commands, cache):
    began = time.perf_counter()
    for command in commands:
        subprocess.run(
            [sys.executable, "-c", MOCODE, *command],
            env={**os.environ, "JAX_COMPILATION_CACHE_DIR": cache},
            capture_output=True,
            check=True,
        )
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--config", default="demo_motion_code")
    parser.add_argument("settings", nargs="*", metavar="key=value")
    options = parser.parse_args()
    common = ["--config", options.config, "train.steps=50", "data.split=validation", *options.settings]
    with tempfile.TemporaryDirectory() as scratch:
        for cache in ("empty", "warm"):
            runs = [
                [
                    "train",
                    "--workdir",
                    f"{scratch}/{cache}_{seed}_{rate}",
                    f"seed={seed}",
                    f"train.learning_rate={rate}",
                ]
                for seed, rate in product(SEEDS, RATES)
            ]
            sweep = ["sweep", "--workdir", f"{scratch}/{cache}", f"seed={[*SEEDS]}", f"train.learning_rate={[*RATES]}"]
            together = seconds([sweep + common], f"{scratch}/first")
            apart = seconds([run + common for run in runs], f"{scratch}/second")
            print(f"{cache} cache: sweep {together:.1f} s, eight runs {apart:.1f} s: {apart / together:.2f}×")


if __name__ == "__main__":
    main()
