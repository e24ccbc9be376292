"""Time a sweep of eight short trials against eight runs of train.py, start to finish.

    python benchmarks/sweep_against_runs.py [--config NAME] [key=value ...]

Each side starts with an empty compilation cache of its own. The sweep also scores its trials; the runs do not.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from itertools import product

MOCODE = [sys.executable, "-c", "import sys; from mocode_jax.cli import main; sys.exit(main())"]
SEEDS, RATES = (0, 1), (1e-3, 2e-3, 4e-3, 8e-3)


def seconds(commands, cache):
    began = time.perf_counter()
    for command in commands:
        subprocess.run(
            MOCODE + command, env={**os.environ, "JAX_COMPILATION_CACHE_DIR": cache}, capture_output=True, check=True
        )
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--config", default="demo")
    parser.add_argument("settings", nargs="*", metavar="key=value")
    options = parser.parse_args()
    common = ["--config", options.config, "train.steps=50", "data.split=validation", *options.settings]
    with tempfile.TemporaryDirectory() as scratch:
        runs = [
            ["train", "--workdir", f"{scratch}/{seed}_{rate}", *common, f"seed={seed}", f"train.learning_rate={rate}"]
            for seed, rate in product(SEEDS, RATES)
        ]
        sweep = [
            "sweep",
            "--workdir",
            f"{scratch}/sweep",
            *common,
            f"seed={[*SEEDS]}",
            f"train.learning_rate={[*RATES]}",
        ]
        together, apart = seconds([sweep], f"{scratch}/first"), seconds(runs, f"{scratch}/second")
    print(f"sweep {together:.1f} s, eight runs {apart:.1f} s: {apart / together:.2f}×")


if __name__ == "__main__":
    main()
