"""Time the training step of any preset, with the making of its data.

python benchmarks/preset_step.py t20_paper
python benchmarks/preset_step.py nwucla_paper data.source=PATH
"""

import argparse
import statistics
import time
from itertools import islice

import jax

from mocode_jax.configs.loading import load_config, parse_overrides
from mocode_jax.configs.numbers import numbers_of
from mocode_jax.data.catalog import load_dataset
from mocode_jax.data.summary import summarize
from mocode_jax.process import compile_small_loops, keep_freed_memory
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.feed import feed

ROUNDS, ROUND_SECONDS = 5, 1.5


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("config")
    parser.add_argument("settings", nargs="*", metavar="key=value")
    options = parser.parse_args()
    keep_freed_memory()
    compile_small_loops()

    config = load_config(options.config, parse_overrides(options.settings))
    dataset, devices = load_dataset(config), Devices(config.train.batch)
    experiment = Experiment(config, dataset, summarize(dataset))
    state, update = devices.place([experiment.start(0)]), devices.parallelize(experiment.step)
    numbers, stop = devices.place([numbers_of(config)]), devices.place([False])

    def seconds_per_step(steps):
        nonlocal state
        began = time.perf_counter()
        for batch in islice(feed(experiment, devices, [0], [0]), steps):
            state, _ = update(state, batch, numbers, stop)
        jax.block_until_ready(state)
        return (time.perf_counter() - began) / steps

    first = seconds_per_step(1)
    steps = max(1, round(ROUND_SECONDS / seconds_per_step(3)))
    median = statistics.median(seconds_per_step(steps) for _ in range(ROUNDS))
    print(f"{options.config}, JAX {jax.__version__}: {1000 * median:.1f} ms a step; the first took {first:.0f} s")


if __name__ == "__main__":
    main()
