import dataclasses
import json
import logging
import shutil

import jax
import numpy as np
import pytest
from tiny import GAIT, assert_trees_close, contents, dataset_of, logged, stepper

import mocode_jax as mc
from mocode_jax.config import load_config
from mocode_jax.data.stats import dataset_stats
from mocode_jax.datasets.loading import load_dataset
from mocode_jax.settings.sections import TrainConfig
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.optimizers import make_optimizer
from mocode_jax.training.workdir import Workdir


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    mc.train("demo_motion_code", workdir, GAIT)
    return workdir


def spoil_step(monkeypatch, spoiled, change):
    batch = Experiment.batch
    monkeypatch.setattr(
        Experiment,
        "batch",
        lambda self, seed, step, share: (change if step == spoiled else lambda b: b)(batch(self, seed, step, share)),
    )


def test_one_device_and_four_agree_and_each_compiles_once(caplog):
    # Some recordings are shorter than a crop, so shards differ in valid frames; and some codes die.
    config = load_config("demo_motion_code", {**GAIT, "train.frames": 150, "model.codes": 64, "model.revive_after": 1})
    dataset = dataset_of(config)
    experiment, results = Experiment.of(config, dataset, dataset_stats(dataset)), []
    start = jax.device_get(experiment.init(0))
    for count in (1, 4):
        devices = Devices(4, devices=jax.devices()[:count])
        update, state, history = stepper(experiment, devices), devices.place([start]), []
        for step in range(1, 7):
            given = state
            with jax.log_compiles(step > 1), caplog.at_level(logging.WARNING):
                state, metrics = update(state, step)
            history.append(metrics)
            assert given.variables.params["codebook"].is_deleted()
        results.append((devices.fetch(state), history))
    assert "Compiling" not in caplog.text
    assert len({int(experiment.batch(0, 1).valid[i].sum()) for i in range(4)}) > 1
    assert sum(metrics["codes_revived"] for metrics in history) > 0
    assert history[-1]["subset_size"] < 64
    assert_trees_close(*results, 2e-4)


def test_the_logs_have_every_figure(finished):
    rows = [json.loads(line) for line in (finished / "metrics.jsonl").read_text().splitlines()]
    terms = {f"loss_{term}" for term in ("position", "velocity", "commitment", "codebook", "variation")}
    assert [row["step"] for row in rows] == list(range(1, 9))
    assert set(rows[0]) >= {"loss", "codes_in_use", "perplexity", "run_length", "frames_per_second", *terms}
    assert b"perplexity" in next((finished / "tensorboard").iterdir()).read_bytes()


def test_an_interrupted_run_resumes_to_the_same_bits(finished, tmp_path, monkeypatch):
    def interrupt(batch):
        raise KeyboardInterrupt

    spoil_step(monkeypatch, 8, interrupt)
    with pytest.raises(KeyboardInterrupt):
        mc.train("demo_motion_code", tmp_path, GAIT)
    assert mc.load(tmp_path).step == 4 < logged(tmp_path)[-1]["step"]
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"step": 7, "lo')
    monkeypatch.undo()
    assert_trees_close(mc.train("demo_motion_code", tmp_path, GAIT).variables, mc.load(finished).variables, 0)
    assert logged(tmp_path) == logged(finished)


def test_a_finished_run_is_left_as_it_is(finished):
    before = contents(finished)
    assert mc.train("demo_motion_code", finished, GAIT).step == 8
    assert contents(finished) == before


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(tmp_path, monkeypatch):
    spoil_step(monkeypatch, 8, lambda batch: batch._replace(inputs=batch.inputs * np.inf))
    with pytest.raises(mc.MocodeError, match=r"step 8: the loss is not finite.*step 4 is kept"):
        mc.train("demo_motion_code", tmp_path, GAIT)
    model = mc.load(tmp_path)
    assert model.step == 4
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(model.variables))


def test_labels_and_held_out_recordings_never_reach_training(finished, tmp_path, monkeypatch):
    def blinded(*arguments):
        dataset = load_dataset(*arguments)
        return dataclasses.replace(
            dataset, train=[dataclasses.replace(r, labels=None) for r in dataset.train], held_out=[]
        )

    monkeypatch.setattr("mocode_jax.training.data.load_dataset", blinded)
    assert_trees_close(mc.train("demo_motion_code", tmp_path, GAIT).variables, mc.load(finished).variables, 0)


def test_bfloat16_follows_float32_and_keeps_float32_parameters(finished, tmp_path):
    model = mc.train("demo_motion_code", tmp_path, {**GAIT, "train.dtype": "bfloat16"})
    ours, exact = logged(tmp_path)[0]["loss"], logged(finished)[0]["loss"]
    assert ours != exact
    assert ours == pytest.approx(exact, rel=0.03)
    assert {leaf.dtype.name for leaf in jax.tree.leaves(model.variables.params)} == {"float32"}
    assert model.encode(np.ones((5, 6))).shape == (5,)


def test_a_moved_run_encodes_with_its_own_normalisation(finished, tmp_path):
    model = mc.load(shutil.copytree(finished, tmp_path / "moved"))
    dataset = dataset_of(model.config)
    values, x = np.concatenate([recording.values for recording in dataset.train]), dataset.held_out[0].values
    expected = model.method.encode(model.variables, (x - values.mean(0)) / values.std(0), np.ones(len(x), bool))
    np.testing.assert_array_equal(model.encode(x), expected)
    np.testing.assert_array_equal(model.embed(x), model.variables.params["codebook"][expected])
    with pytest.raises(mc.MocodeError, match=r"Expected \[time, 6\]"):
        model.encode(x.T)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("cosine", [1 / 3, 2 / 3, 1, 0.854, 0.5, 0.146]),
        ("drop", [1 / 3, 2 / 3, 1, 1, 0.1, 0.1]),
        ("constant", [1 / 3, 2 / 3, 1, 1, 1, 1]),
    ],
)
def test_learning_rates(schedule, expected):
    optimizer = make_optimizer(TrainConfig(steps=6, learning_rate=1, warmup=0.34, schedule=schedule))
    gradient = jax.numpy.ones(())  # under a constant gradient, Adam's step is the learning rate
    _, steps = jax.lax.scan(
        lambda state, _: optimizer.update(gradient, state)[::-1], optimizer.init(gradient), length=6
    )
    np.testing.assert_allclose(-steps, expected, atol=1e-3)


def test_two_jobs_cannot_share_a_directory(finished):
    workdir = Workdir(finished)
    with workdir.claim(workdir.config(), workdir.stats()), pytest.raises(mc.MocodeError, match="Another job"):
        mc.train("demo_motion_code", finished, GAIT)
