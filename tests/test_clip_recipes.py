import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from tiny import assert_trees_close, stepper

import mocode_jax as mc
from mocode_jax.config import load_config
from mocode_jax.data.dataset import Dataset
from mocode_jax.data.recording import Layout, clip_recording
from mocode_jax.data.stats import dataset_stats
from mocode_jax.models.contrastive.augmentation import Warp
from mocode_jax.models.contrastive.canonical import canonical
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment

TORSO = (0, 1, 2, 3)
own_frame = jax.jit(canonical, static_argnums=1)


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_a_path_keeps_its_shape_and_loses_its_place_heading_and_size(seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(12, 2)).cumsum(0) @ [1, 1j]
    moved = z * rng.uniform(0.1, 9) * np.exp(1j * rng.uniform(0, 7)) + rng.normal()
    found = np.asarray(own_frame(np.stack([z, moved]).view(float).reshape(2, 12, 1, 1, 2), None)).reshape(2, 12, 2)
    assert_trees_close(found[0], found[1], 1e-3)
    ratios = np.diff(found[0] @ [1, 1j]) / np.diff(z)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-2)


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_a_skeleton_keeps_its_lengths_and_loses_its_camera(seed):
    rng = np.random.default_rng(seed)
    x = np.array([[0, 0, 0], [0, 0, 1], [0.3, 0, 0], [-0.3, 0, 0], [0, 0, -1]]) + rng.normal(0, 0.03, (6, 1, 5, 3))
    moved = x @ Rotation.random(rng=rng).as_matrix() + rng.normal(size=3)
    found = np.asarray(own_frame(np.stack([x, moved]), TORSO))
    assert_trees_close(found[0], found[1], 1e-3)
    assert_trees_close(np.linalg.norm(found[0, :, :, 1:], axis=-1), np.linalg.norm(np.diff(x, axis=2), axis=-1), 1e-3)
    assert (found[0, :, 0, 1, 2] > 0.8).all()  # the spine points up


def test_what_does_not_move_stays_finite():
    for shape, torso in (((4, 1, 1, 2), None), ((4, 1, 1, 3), None), ((4, 2, 5, 3), TORSO), ((4, 1, 3, 2), None)):
        np.testing.assert_array_equal(own_frame(np.zeros(shape), torso), np.zeros(shape))


def test_each_warp_does_what_it_says():
    ramp, key = np.arange(9.0).reshape(9, 1, 1, 1) * np.array([1, 0]), jax.random.key(0)
    assert_trees_close(Warp(0, 0, 0).views(ramp, key), np.stack([ramp] * 2))
    assert_trees_close(Warp(0, 0, 1).views(ramp, key), np.stack([ramp[::-1]] * 2))
    cropped = np.asarray(Warp(0, 0.5, 0).views(ramp, key))[:, :, 0, 0, 0]
    steps = np.diff(cropped)
    assert_trees_close(steps, np.broadcast_to(steps[:, :1], steps.shape))
    assert 0.5 <= steps.min() < steps.max() < 1
    assert 0 <= cropped.min() < cropped.max() <= 8
    sheared = np.asarray(Warp(0.2, 0, 0).views(ramp, key))
    assert 0 < np.abs(sheared - ramp).max() <= 0.2 * 8


def test_four_devices_equal_one_with_an_absent_body():
    clips = np.random.default_rng(0).normal(size=(8, 4, 2, 12)).astype("f")
    clips[::3, :, 1] = np.nan
    dataset = Dataset([clip_recording("", x.reshape(4, -1), Layout(2, 4, 3, TORSO), 30, 0) for x in clips], [])
    config, results = load_config("nwucla", {"model.segment_capsules": 3, "train.batch": 4, "train.frames": 4}), []
    experiment = Experiment.of(config, dataset, dataset_stats(dataset))
    for devices in (Devices(4, devices=jax.devices()[:1]), Devices(4)):
        results.append(stepper(experiment, devices)(devices.place([experiment.init(0)]), 1)[1])
    assert np.isfinite(results[0]["gradient_norm"])
    assert_trees_close(*results, 1e-3)


@pytest.mark.usefixtures("one_device")
def test_the_trajectory_recipe_ignores_a_half_turn_and_is_scored_beside_its_engineered_inputs(tmp_path):
    model = mc.train(
        "t20", tmp_path, {"train.steps": 2, "train.batch": 4, "data.count": 40, "model.segment_capsules": 6}
    )
    x = np.random.default_rng(0).normal(size=(3, 32, 2)).cumsum(1)
    assert_trees_close(model.embed(x), model.embed(5 - 2 * x), 1e-3)
    rows = mc.probe(tmp_path).features
    assert rows["engineered inputs"].scores["1-NN"]["accuracy"] > rows["raw inputs"].scores["1-NN"]["accuracy"]
