"""Count a step's arithmetic and exchanged bytes in the compiled program, and estimate how it scales.

    python benchmarks/scaling.py hugadb_paper [--batch 8]

The step is compiled for two CPU devices and never run, so no data is needed. `--batch` is one device's.
"""

import argparse
import math
import re
from functools import partial

import jax
from stand_in import stand_in

from mocode_jax.config import load_config
from mocode_jax.training.devices import Devices
from mocode_jax.training.hparams import hparams_of

CHIPS = (8, 32, 64, 256)
BYTES = {"f32": 4, "s32": 4, "u32": 4, "bf16": 2, "pred": 1, "u8": 1, "s8": 1}


def count(name, batch):
    """One device's operations, the bytes that it reduces and contributes to gathers, and the number of exchanges."""
    config = load_config(name, {"train.batch": 2 * batch})
    experiment, devices = stand_in(config), Devices(2 * batch)
    state = experiment.init(0)
    arguments = [devices.place([state]), devices.shard([partial(experiment.batch, 0, 1)])]
    arguments += [devices.place([hparams_of(config)]), devices.place([False])]
    lowered = devices.parallelize(experiment.step).lower(*arguments)
    sizes, exchanges = {"all-reduce": 0, "all-gather": 0, "reduce-scatter": 0}, 0
    for shapes, kind in re.findall(rf"= (.*?) ({'|'.join(sizes)})\(", lowered.compile().as_text()):
        arrays = re.findall(r"(\w+)\[([\d,]*)\]", shapes)
        sizes[kind] += sum(
            BYTES[dtype] * math.prod(map(int, filter(None, shape.split(",")))) for dtype, shape in arrays
        )
        exchanges += 1
    return (
        lowered.cost_analysis()["flops"],
        sizes["all-reduce"],
        sizes["all-gather"] / 2 + sizes["reduce-scatter"],
        exchanges,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("config")
    parser.add_argument("--batch", type=int, help="default: the preset's whole batch")
    parser.add_argument("--teraflops", type=float, default=50, help="what a chip sustains")
    parser.add_argument("--gigabytes", type=float, default=50, help="what a link carries in a second")
    parser.add_argument("--microseconds", type=float, default=1, help="one hop's latency")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 2)
    flops, reduced, gathered, exchanges = count(
        options.config, options.batch or load_config(options.config).train.batch
    )
    print(f"{flops / 1e9:.3g} GFLOP and {exchanges} exchanges a step")
    print(f"{reduced / 1e6:.3g} MB reduced and {gathered / 1e6:.3g} MB gathered")
    compute = flops / options.teraflops / 1e12
    for chips in CHIPS:  # rings in a square torus, with no overlap of exchange and arithmetic
        sent = (chips - 1) * (2 * reduced / chips + gathered) / options.gigabytes / 1e9
        waited = exchanges * 4 * (math.sqrt(chips) - 1) * options.microseconds / 1e6
        print(f"{chips} chips: an estimated {100 * compute / (compute + sent + waited):.0f}% of linear scaling")


if __name__ == "__main__":
    main()
