"""The steps lower for accelerators. That checks no compilation, memory or speed."""

from functools import partial

import jax
import pytest
from test_sweep import CLIPS
from tiny import GAIT, MULTISCALE

from mocode_jax.configs.loading import load_config
from mocode_jax.configs.numbers import numbers_of
from mocode_jax.data.catalog import load_dataset
from mocode_jax.data.summary import summarize
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment


@pytest.mark.parametrize(
    ("preset", "settings", "trials", "dtype"),
    [
        ("demo", GAIT, 1, "float32"),
        ("demo", GAIT, 6, "bfloat16"),
        ("t20_paper", CLIPS, 1, "float32"),
        ("t20_paper", CLIPS, 6, "bfloat16"),
        ("demo", {**MULTISCALE, "data.seconds": 5}, 6, "bfloat16"),
        ("t20", CLIPS, 6, "bfloat16"),
    ],
)
def test_the_step_lowers_for_tpu_and_cuda(preset, settings, trials, dtype):
    config = load_config(preset, {**settings, "train.dtype": dtype})
    dataset, devices = load_dataset(config), Devices(4, trials, stack=8)
    experiment = Experiment(config, dataset, summarize(dataset))
    arguments = [devices.place([experiment.start(0)]), devices.shard([partial(experiment.batch, 0, 1)])]
    arguments += [devices.place([numbers_of(config)]), devices.place([False])]
    leaves, structure = jax.tree.flatten(arguments)
    update = devices.parallelize(experiment.step)
    flat = jax.jit(lambda *leaves: jax.tree.leaves(update(*jax.tree.unflatten(structure, leaves))))
    exported = jax.export.export(flat, platforms=["tpu", "cuda"])(*leaves)
    assert exported.nr_devices == 4
    assert "all_reduce" in exported.mlir_module()
    assert "cpu" not in "".join(line for line in exported.mlir_module().splitlines() if "custom_call" in line)
