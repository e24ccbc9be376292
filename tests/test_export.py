"""Training and inference lower for accelerators. That checks no compilation, memory or speed."""

import re
from functools import partial

import jax
import numpy as np
import pytest
from test_sweep import CLIPS
from tiny import GAIT, MULTISCALE, RESIDUAL, dataset_of

from mocode_jax.config import load_config
from mocode_jax.data.stats import dataset_stats
from mocode_jax.datasets.jigsaws.video.features import _apply
from mocode_jax.models.base import Variables
from mocode_jax.models.mcae.equivariance import explain
from mocode_jax.models.supervised import Supervised
from mocode_jax.nn.convolutions import TCN, SkillNetwork
from mocode_jax.nn.vit import ViT
from mocode_jax.segmentation.logistic import _loss_and_gradient
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.hparams import hparams_of


def precisions(exported):
    """Of the products and convolutions in a lowered program."""
    products = [line for line in exported.mlir_module().splitlines() if re.search(r"hlo\.(dot|convolution)", line)]
    return {"HIGHEST" if line.count("HIGHEST") == 2 else "DEFAULT" for line in products}


def assert_full_precision(function, *arguments):
    leaves, structure = jax.tree.flatten(arguments)
    flat = jax.jit(lambda *leaves: jax.tree.leaves(function(*jax.tree.unflatten(structure, leaves))))
    with jax.default_matmul_precision("bfloat16"):
        assert precisions(jax.export.export(flat, platforms=["tpu", "cuda"])(*leaves)) == {"HIGHEST"}
        assert jax.config.jax_default_matmul_precision == "bfloat16"


def untrained(preset, settings):
    """A method, the shapes of its variables, and a batch's inputs."""
    config = load_config(preset, settings)
    dataset = dataset_of(config)
    experiment = Experiment.of(config, dataset, dataset_stats(dataset))
    method, batch = experiment.method, experiment.examples.batch(0, 0, 4)
    return method, jax.eval_shape(method.init, batch, jax.random.key(0)), batch.inputs


@pytest.mark.parametrize(
    ("preset", "settings", "trials", "dtype"),
    [
        ("demo_motion_code", GAIT, 1, "float32"),
        ("demo_motion_code", GAIT, 6, "bfloat16"),
        ("t20_paper", CLIPS, 6, "bfloat16"),
        ("demo_motion_code", {**MULTISCALE, "data.seconds": 5}, 6, "bfloat16"),
        ("demo", {**RESIDUAL, "data.seconds": 5}, 6, "bfloat16"),
        ("t20", CLIPS, 6, "bfloat16"),
    ],
)
def test_the_step_lowers_for_tpu_and_cuda(preset, settings, trials, dtype):
    config = load_config(preset, {**settings, "train.dtype": dtype})
    dataset, devices = dataset_of(config), Devices(4, trials, stack=8)
    experiment = Experiment.of(config, dataset, dataset_stats(dataset))
    arguments = [devices.place([experiment.init(0)]), devices.shard([partial(experiment.batch, 0, 1)])]
    arguments += [devices.place([hparams_of(config)]), devices.place([False])]
    leaves, structure = jax.tree.flatten(arguments)
    update = devices.parallelize(experiment.step)
    flat = jax.jit(lambda *leaves: jax.tree.leaves(update(*jax.tree.unflatten(structure, leaves))))
    exported = jax.export.export(flat, platforms=["tpu", "cuda"])(*leaves)
    assert exported.nr_devices == 4
    assert "all_reduce" in exported.mlir_module()
    assert "DEFAULT" in precisions(exported)
    assert "cpu" not in "".join(line for line in exported.mlir_module().splitlines() if "custom_call" in line)


@pytest.mark.parametrize("settings", [GAIT, {**MULTISCALE, "data.seconds": 5}, {**GAIT, "train.dtype": "bfloat16"}])
def test_recordings_are_encoded_streamed_and_decoded_in_full_precision(settings):
    method, variables, (inputs, *_) = untrained("demo_motion_code", settings)
    valid, before, after = np.ones(len(inputs), bool), method.init_cache(), method.decoder.init_cache(8)
    encoded, _ = jax.eval_shape(method.encode_chunk, variables, before, inputs, valid)
    assert_full_precision(method.encode_chunk, variables, before, inputs, valid)
    assert_full_precision(method.latents_chunk, variables, before, inputs, valid)
    assert_full_precision(method._decode_chunk, variables, after, encoded)
    assert_full_precision(method._rollout_chunk, variables, (after, []), encoded, valid)


@pytest.mark.parametrize("preset", ["t20_paper", "t20"])
def test_clips_are_embedded_and_explained_in_full_precision(preset, monkeypatch):
    method, variables, clips = untrained(preset, CLIPS)
    assert_full_precision(method.embed, variables, clips)
    if method.canonical:
        assert_full_precision(method.engineered, clips)
        assert_full_precision(method.tracks, clips[None, :, :, None, None])
    monkeypatch.setattr(jax, "device_get", lambda tree: tree)
    assert_full_precision(partial(explain, method.network), variables, np.zeros((2, 16, 1, 3), "f"))
    assert_full_precision(partial(method.network.apply, method="segment_templates"), variables._asdict())


def test_the_baselines_the_vit_and_the_probe_use_full_precision():
    x, valid, key = np.zeros((16, 2), "f"), np.ones(16, bool), jax.random.key(0)
    for backbone in (TCN(3), SkillNetwork(("left_position_x", "left_position_y"))):
        params = {"backbone": jax.eval_shape(backbone.init, key, x[None], valid[None])["params"]}
        assert_full_precision(
            Supervised(backbone, 2, False)._compiled_apply, Variables(params, {}), x[None], valid[None]
        )
    vit, images = ViT(8, 4, 4, 4, 1, 2), np.zeros((1, 8, 8, 3), np.uint8)
    assert_full_precision(partial(_apply, vit), jax.eval_shape(vit.init, key, images)["params"], images)
    assert_full_precision(_loss_and_gradient, x[:3], x, x, 1.0)
