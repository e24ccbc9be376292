import json

import jax
import numpy as np
import pytest
from matplotlib.image import imread
from skeleton_files import body, write_ntu
from tiny import arguments, assert_trees_close, dataset_of, logged, stepper

import mocode_jax as mc
from mocode_jax.cli import main
from mocode_jax.config import load_config
from mocode_jax.data.stats import dataset_stats
from mocode_jax.models.base import Variables
from mocode_jax.models.mcae.equivariance import shift_response
from mocode_jax.nn.capsules import Capsules
from mocode_jax.ops import Pose
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.step import State

SHORT = {"train.steps": 3, "train.batch": 4, "train.frames": 16, "train.log_every": 1}
SMALL = {**SHORT, "model.snippet_capsules": 2, "model.segment_capsules": 5}


@pytest.fixture(scope="module")
def ntu_settings(tmp_path_factory):
    names = [f"S001C001P00{performer}R001A00{action}" for performer in (1, 2, 3) for action in (1, 2, 3)]
    return {**SMALL, "data.source": write_ntu(tmp_path_factory.mktemp("ntu"), names)}


def test_statistics_and_negatives_span_the_devices(ntu_settings):
    config = load_config("ntu120_paper", {**ntu_settings, "data.actions": 60})
    dataset = dataset_of(config)
    experiment, results = Experiment.of(config, dataset, dataset_stats(dataset)), []
    start, batch = jax.device_get(experiment.init(0)), experiment.batch(0, 1)
    assert 0 < np.isnan(batch.inputs).any((1, 2)).sum() < 4
    for count in (1, 4):
        devices = Devices(4, devices=jax.devices()[:count])
        state, metrics = stepper(experiment, devices)(devices.place([start]), 1)
        (state,) = devices.fetch(state)
        gradient = jax.tree.map(lambda x, metrics=metrics: x / metrics["gradient_norm"], state.optimizer[1][0].mu)
        results.append(jax.device_get((metrics, state.variables.statistics, gradient)))
    assert len(results[0][0]) == 8
    assert_trees_close(*results, 3e-5)


def test_skeletons_train_probe_and_embed(ntu_settings, tmp_path):
    model = mc.train("ntu120_paper", tmp_path, {**ntu_settings, "data.actions": 60})
    assert mc.probe(tmp_path).counts == {"clips": 3}
    alone = [np.stack([x, np.full_like(x, np.nan)], axis=1) for x in (body(0, frames=4), body(1, frames=70))]
    features = model.embed(alone)
    assert features.shape == (2, 25 * 3 * 5)
    assert_trees_close(model.embed(alone[1][None]), features[1:])
    alone[0][2, 0, 3] = np.nan
    with pytest.raises(mc.MocodeError, match="has gaps"):
        model.embed(alone)
    with pytest.raises(mc.MocodeError, match=r"\[time, 2, 25, 3\], got \[6, 25, 3\]"):
        model.embed([body(0)])
    with pytest.raises(mc.MocodeError, match="more than the 6 training clips"):
        mc.train("ntu60_paper", tmp_path / "other", {**ntu_settings, "train.batch": 8})


def test_t20_through_the_commands(tmp_path, capsys):
    workdir = ["--workdir", str(tmp_path)]
    assert main(["train", "--config", "t20_paper", *workdir, *arguments({**SMALL, "data.count": 40})]) == 0
    assert main(["probe", *workdir]) == main(["figures", *workdir]) == 0
    output = " ".join(capsys.readouterr().out.split())
    for words in ("Linear", "1-NN", "untrained model", "raw inputs", "69.3", "70.8 with that probe and 75.7"):
        assert words in output
    assert json.loads((tmp_path / "probe.json").read_text())["step"] == 3
    assert [imread(file).std() > 0.02 for file in (tmp_path / "figures").glob("*.png")] == [True] * 6
    assert mc.load(tmp_path).embed(np.zeros((7, 16, 2))).shape == (7, 5)


def test_fresh_examples_follow_the_step_and_their_place_in_the_global_batch(monkeypatch):
    monkeypatch.setattr("mocode_jax.training.experiment.train_step", lambda *arguments: arguments[4].inputs)
    config = load_config("t20_paper", {**SMALL, "data.count": 40})
    dataset = dataset_of(config)
    experiment = Experiment.of(config, dataset, dataset_stats(dataset))
    draw = jax.jit(lambda step, batch: experiment.step(State(step, None, None), batch, {}))
    batch = experiment.batch(0, 1)
    assert len({np.asarray(x).tobytes() for step in (0, 1) for x in draw(step, batch)}) == 8
    np.testing.assert_array_equal(
        draw(1, batch._replace(example_index=batch.example_index[::-1])), draw(1, batch)[::-1]
    )


@pytest.mark.parametrize(("preset", "dtype"), [("t20_lstm", "float32"), ("t20_conv", "bfloat16")])
def test_baselines_learn_from_contrast_alone(tmp_path, preset, dtype):
    settings = {**SHORT, "train.steps": 30, "train.batch": 16, "train.dtype": dtype, "model.features": 8}
    model = mc.train(preset, tmp_path, {**settings, "data.count": 40})
    losses = [row["loss"] for row in logged(tmp_path)]
    assert losses == pytest.approx([row["loss_contrast"] for row in logged(tmp_path)])
    assert np.mean(losses[-10:]) < 0.9 * losses[0]
    assert model.embed(np.zeros((3, 16, 2))).shape == (3, 8)


def test_the_shift_check_recovers_a_known_response():
    class Known:
        """Its five most present capsules move by (0.5 x + 0.25 y, y); a sixth moves wildly."""

        def apply(self, variables, tracks, method):
            x, y = tracks.mean(1)[:, None] * np.array([1, 1, 99, 1, 1, 1]).reshape(1, 6, 1, 1)
            presence = jax.numpy.ones_like(x).at[2].set(0)
            return Capsules(presence, Pose(x, x, 0.5 * x + 0.25 * y, y, y, y), tracks, tracks, {})

    response = shift_response(Known(), Variables({}, {}), np.random.default_rng(0).normal(size=(2, 8, 3)))
    np.testing.assert_allclose(response.gain, [[0.5, 0.25], [0, 1]], atol=1e-4)
