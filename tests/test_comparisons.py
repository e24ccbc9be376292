"""The VAE, the TCN and the skill network."""

import jax
import numpy as np
import pytest
from scipy import signal, stats
from test_motion_code import KEY, METHOD, batch_of, walk
from tiny import GAIT, assert_trees_close, dataset_of, logged

import mocode_jax as mc
from mocode_jax.config import load_config
from mocode_jax.data.stats import dataset_stats
from mocode_jax.models.chunks import CHUNK
from mocode_jax.models.supervised import Supervised
from mocode_jax.models.vae import VAE
from mocode_jax.nn.convolutions import TCN, Conv, SkillNetwork
from mocode_jax.training.experiment import Experiment

DATA = {key: value for key, value in GAIT.items() if not key.startswith("model.")}


def test_the_vaes_divergence_is_that_of_two_gaussians():
    vae, x = VAE(METHOD.encoder, METHOD.decoder, {"position": 2, "velocity": 3, "divergence": 5}), walk(1, 6, 3)
    variables = jax.jit(vae.init)(batch_of(x), KEY)
    loss, (terms, _) = jax.jit(vae.loss)(variables, batch_of(x), KEY)
    mean, log_variance = jax.jit(vae.posterior)(variables.params, vae.latents(variables, x[0], np.ones(6, bool)))
    grid = np.linspace(-25, 25, 5001)[:, None, None]
    posterior = stats.norm(mean, np.exp(log_variance / 2))
    integral = np.trapezoid(posterior.pdf(grid) * (posterior.logpdf(grid) - stats.norm.logpdf(grid)), dx=0.01, axis=0)
    assert terms["loss_divergence"] == pytest.approx(integral.mean(), rel=1e-3)
    assert loss == pytest.approx(2 * terms["loss_position"] + 3 * terms["loss_velocity"] + 5 * terms["loss_divergence"])
    assert_trees_close(vae.encode(variables, x[0], np.ones(6, bool)), mean)


def test_a_convolution_equals_scipys_and_groups_stay_apart():
    x, valid, conv = walk(1, 9, 3), np.ones((1, 9), bool), Conv(2, 5, feature_groups=(0, 1, 0))
    y, state = conv.init_with_output(KEY, x, valid)
    kernel = np.reshape(state["params"]["kernel"], (5, 3, 4))
    for output, channels in enumerate([(0, 2), (0, 2), (1,), (1,)]):
        expected = sum(signal.correlate(x[0, :, i], kernel[:, i, output], "same") for i in channels)
        assert_trees_close(y[0, :, output], expected)


def test_the_skill_network_has_the_published_layers():
    channels = tuple(f"{arm}_{x}" for arm in ("left", "right") for x in ("position_x", "position_y", "gripper"))
    shapes = jax.eval_shape(SkillNetwork(channels).init, KEY, walk(1, 9, 6), np.ones((1, 9), bool))["params"]
    assert [shapes[name]["kernel"].shape for name in ("quantities", "limbs", "all")] == [(18, 32), (96, 32), (96, 32)]


def test_a_tcn_gives_the_same_features_in_chunks():
    method, x = Supervised(TCN(size=5), classes=2, pooled=False), walk(1, CHUNK + 37, 3) / 10
    valid = np.arange(x.shape[1]) % 300 < 280
    variables = jax.jit(method.init)(batch_of(x[:, :8]), KEY)
    whole = jax.jit(method.backbone.apply)({"params": variables.params["backbone"]}, x, valid[None])[0]
    assert_trees_close(method.encode(variables, x[0], valid)[valid], whole[valid], 1e-4)


@pytest.mark.parametrize(("model", "labelled"), [("motion_code", False), ("vae", False), ("tcn", True)])
def test_only_supervised_baselines_are_given_labels(tmp_path, model, labelled):
    (tmp_path / "c.toml").write_text(f'data.name = "gait"\nmodel.name = "{model}"')
    config = load_config(tmp_path / "c.toml", DATA)
    dataset = dataset_of(config)
    batch = Experiment.of(config, dataset, dataset_stats(dataset, config.model.supervision)).batch(0, 1)
    assert (batch.labels is not None) == labelled


def test_a_tcn_learns_and_is_scored_by_its_own_head_too(tmp_path):
    (tmp_path / "c.toml").write_text('data.name = "gait"\nmodel.name = "tcn"\nmodel.kernel = 5')
    settings = {**DATA, "train.steps": 150, "train.checkpoint_every": 150, "train.learning_rate": 3e-3}
    mc.train(tmp_path / "c.toml", tmp_path / "run", settings)
    assert logged(tmp_path / "run")[-1]["loss"] < logged(tmp_path / "run")[0]["loss"] / 3
    assert list(mc.probe(tmp_path / "run").features["trained model"].scores) == ["decoded", "per_frame", "own_head"]
    with pytest.raises(mc.MocodeError, match="learns from labels of recordings"):
        dataset_stats(dataset_of(load_config(tmp_path / "c.toml", DATA)), "recordings")
