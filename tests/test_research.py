"""Fine-tuning, extending a run, optimisers, changed weights and forward-mode derivatives."""

import shutil

import jax
import numpy as np
import optax
import pytest
from own_files import gait_frame, write_gait
from tiny import GAIT, MOTION_CODE, MULTISCALE, assert_trees_close, contents, dataset_of, logged

import mocode_jax as mc
from mocode_jax.config import load_config
from mocode_jax.data.stats import dataset_stats
from mocode_jax.evaluation.probing import untrained
from mocode_jax.ops import ALONE
from mocode_jax.settings.sections import TrainConfig
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.optimizers import make_optimizer


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return mc.train("demo_motion_code", tmp_path_factory.mktemp("finished"), GAIT)


def test_fine_tuning_starts_from_the_weights_and_preprocessing_of_another_run(finished, tmp_path):
    parent, source = shutil.copytree(finished.workdir.path, tmp_path / "parent"), write_gait(tmp_path / "files", [7, 8])
    for file in source.iterdir():  # the columns come in another order
        gait_frame(int(file.stem[-1])).iloc[:, ::-1].to_csv(file, index=False)
    settings = {**MOTION_CODE, "data.source": source, "train.init": parent, "train.learning_rate": 1e-12}
    settings |= {"model.codes": "auto", "model.revive_after": 0}
    model = mc.train("recordings", tmp_path / "run", settings)
    assert_trees_close(model.variables.params, finished.variables.params, 1e-6)
    np.testing.assert_array_equal(model.encode(source / "walk7.csv"), finished.encode(source / "walk7.csv"))

    with pytest.raises(mc.MocodeError, match=r"has model\.heads=2, and this run model\.heads=4"):
        mc.train("recordings", tmp_path / "other", {**settings, "model.heads": 4})
    with pytest.raises(mc.MocodeError, match=r"data\.resample=10"):
        mc.train("recordings", tmp_path / "other", {**settings, "data.resample": 10})
    (gait_frame(8).iloc[:, :7] * [1, *[100] * 6]).to_csv(write_gait(tmp_path / "units", []) / "a.csv", index=False)
    with pytest.raises(mc.MocodeError, match="other units"):
        mc.train("recordings", tmp_path / "other", {**settings, "data.source": tmp_path / "units"})

    with pytest.raises(mc.MocodeError, match="a different run"):
        mc.train("recordings", tmp_path / "run", {**settings, "train.init": ""})

    shutil.rmtree(parent)
    shutil.rmtree(tmp_path / "run/checkpoints/8")
    assert_trees_close(mc.train("recordings", tmp_path / "run", settings).variables, model.variables, 0)


def test_an_extended_run_goes_on_as_an_unbroken_one_and_keeps_its_finished_model(tmp_path):
    settings = {**GAIT, "train.schedule": "constant", "train.warmup": 0}
    short = mc.train("demo_motion_code", tmp_path / "run", settings)
    longer, unbroken = (
        mc.train("demo_motion_code", tmp_path / x, {**settings, "train.steps": 20}) for x in ("run", "unbroken")
    )
    assert_trees_close(longer.variables, unbroken.variables, 1e-6)
    assert [row["step"] for row in logged(tmp_path / "run")] == list(range(1, 21))
    kept = mc.load(tmp_path / "run/snapshots/8")
    assert kept.finished
    assert_trees_close(kept.variables, short.variables, 0)

    before = contents(tmp_path / "run")
    with pytest.raises(mc.MocodeError, match=r"train\.steps is 20 there and 8 here"):
        mc.train("demo_motion_code", tmp_path / "run", settings)
    assert contents(tmp_path / "run") == before


def test_changed_weights_are_saved_and_loaded(finished, tmp_path):
    x, params = dataset_of(finished.config).held_out[0].values, finished.variables.params
    finished.with_params({**params, "codebook": params["codebook"][::-1]}).save(tmp_path / "copy")
    np.testing.assert_array_equal(mc.load(tmp_path / "copy").encode(x), 15 - finished.encode(x))
    with pytest.raises(mc.MocodeError, match=r"params\['codebook'\] with shape \(16, 8\), got \(3, 8\)"):
        finished.with_params({**params, "codebook": params["codebook"][:3]})


@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("adam", optax.adam),
        ("adabelief", optax.adabelief),
        ("lion", lambda rate: optax.lion(rate, weight_decay=0)),
        ("rmsprop", optax.rmsprop),
        ("sgd", lambda rate: optax.sgd(rate, momentum=0.9)),
    ],
)
def test_an_optimizer_is_that_of_optax_and_weight_decay_shrinks_only_matrices(name, reference):
    config = TrainConfig(optimizer=name, learning_rate=0.1, weight_decay=0.5, warmup=0, schedule="constant", clip=0)
    params = {"kernel": np.full((2, 2), 3, "f"), "bias": np.full(2, 3, "f")}
    gradients = jax.tree.map(lambda x: np.random.default_rng(0).normal(size=(3, *x.shape)).astype("f"), params)
    ours, plain = (
        jax.lax.scan(lambda state, g, own=own: own.update(g, state, params)[::-1], own.init(params), gradients)[1]
        for own in (make_optimizer(config), reference(0.1))
    )
    assert_trees_close(ours, {**plain, "kernel": plain["kernel"] - 0.1 * 0.5 * 3})


@pytest.mark.parametrize(
    ("preset", "settings"),
    [
        ("demo_motion_code", GAIT),
        ("demo_motion_code", {**MULTISCALE, "data.seconds": 5}),
        ("t20_paper", {"data.count": 20, "model.segment_capsules": 3}),
    ],
)
def test_forward_and_reverse_mode_give_one_derivative_of_the_loss(preset, settings):
    config, rng = load_config(preset, settings), np.random.default_rng(0)
    dataset = dataset_of(config)
    experiment = Experiment.of(config, dataset, dataset_stats(dataset))
    variables, batch = experiment.init(0).variables, experiment.examples.batch(0, 1, 2)
    direction = jax.tree.map(lambda x: rng.normal(size=x.shape).astype("f"), variables.params)

    def loss(params):
        return experiment.method.loss(variables._replace(params=params), batch, jax.random.key(0), ALONE)[0]

    def both(params):
        return jax.jvp(loss, (params,), (direction,))[1], optax.tree.vdot(jax.grad(loss)(params), direction)

    forward, reverse = map(float, jax.jit(both)(variables.params))
    assert forward == pytest.approx(reverse, rel=2e-3)
    assert abs(forward) > 1e-3


def test_training_finds_a_pattern_among_noise_that_the_untrained_model_misses(tmp_path):
    """Ten channels that move together lie among thirty of noise. Random codes follow the noise."""

    @mc.register_dataset("pattern")
    def pattern():
        for subject in range(4):
            rng = np.random.default_rng(subject)
            labels = rng.integers(6, size=60).repeat(20)
            phases = 2 * np.pi * (labels[:, None] / 6 + np.arange(10) / 10)
            yield mc.Table(f"s{subject}", np.c_[np.sin(phases), rng.normal(size=(1200, 30))], rate=10, labels=labels)

    settings = {**MOTION_CODE, "model.codes": 12, "model.revive_after": 20, "data.name": "pattern", "train.steps": 300}
    settings |= {"train.learning_rate": 0.01, "train.log_every": 300, "train.checkpoint_every": 300, "data.force": True}
    model = mc.train("recordings", tmp_path, settings)
    dataset = dataset_of(model.config)

    def purity(features):
        (recording,) = dataset.held_out
        counts = np.zeros((12, 6))
        np.add.at(counts, (features.represent(recording), recording.labels), 1)
        return counts.max(1).sum() / counts.sum()

    assert purity(model.features()) > purity(untrained(model, dataset).features()) + 0.25


def test_a_file_builds_on_its_base(tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/wide.toml").write_text('base = "activities"\nmodel.width = 128\nseed = 3\n')
    (tmp_path / "mine.toml").write_text('base = "inner/wide.toml"\nseed = 4\n[model]\nname = "vae"\n')
    config = load_config(tmp_path / "mine.toml", {"model.heads": 8})
    assert (config.seed, config.probe.seconds, config.model.width, config.model.heads) == (4, 1.2, 128, 8)
    for base, message in (("mine.toml", "leads back to itself"), ("recording", "Did you mean recordings")):
        (tmp_path / "mine.toml").write_text(f'base = "{base}"')
        with pytest.raises(mc.MocodeError, match=message):
            load_config(tmp_path / "mine.toml")
