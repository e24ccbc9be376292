"""Translation to ONNX against JAX, and the exported preprocessing against NumPy's."""

from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import onnxruntime
import pytest
from animals import PARTS, drift, keypoints, mouse
from tiny import GAIT, MULTISCALE, dataset_of

from mocode_jax.config import load_config
from mocode_jax.data.preprocessing.fitting import fit_preprocessing
from mocode_jax.data.preprocessing.options import Options
from mocode_jax.data.preprocessing.preprocessor import Preprocessor
from mocode_jax.data.preprocessing.size import KEPT, UPDATES, RunningMedian
from mocode_jax.data.stats import dataset_stats
from mocode_jax.errors import MocodeError
from mocode_jax.inference.export.graph import IR_VERSION, OPSET, Graph, Tensor
from mocode_jax.inference.export.steady import MedianState, SteadyPreprocessor
from mocode_jax.inference.export.translation import translate
from mocode_jax.io.table import Table
from mocode_jax.training.experiment import Experiment


def through_onnx(function, x):
    with jax.numpy_rank_promotion("allow"):
        jaxpr = jax.make_jaxpr(function)(x)
    graph, given = Graph(), Tensor("x", x.shape, x.dtype)
    results = translate(graph, jaxpr, [given])
    finished = graph.finish([given], [(y, Tensor(f"y{i}", y.shape, y.dtype)) for i, y in enumerate(results)])
    model = onnx.helper.make_model(finished, ir_version=IR_VERSION, opset_imports=[onnx.helper.make_opsetid("", OPSET)])
    onnx.checker.check_model(model, full_check=True)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.arctan2(x[0].round(), x[1].round()) + (3 * x[2]) % 2 + x[0] ** -2,
        lambda x: jnp.sort(jnp.where(x > 1, np.nan, x), 1)[::-1, 1::2],
        lambda x: jnp.take_along_axis(x, x.argsort(0)[:2], 0) + x[x[0, :, 0].argmax() % 3],
        lambda x: jnp.einsum("abc,dbc->cda", x, x[:2]) + jnp.pad(x, 1, constant_values=2).sum(),
        lambda x: jax.lax.scan(lambda c, r: (c / 2 + r * x[0], c), x[1], x, reverse=True)[1],
        lambda x: jax.lax.cond(x.sum() > 0, jax.nn.softmax, jnp.negative, x) * (x > 0).any(0),
    ],
)
def test_a_translated_function_gives_what_jax_does(function):
    for seed in range(5):
        x = np.random.default_rng(seed).normal(size=(3, 4, 5)).astype("f") + 0.0
        x = np.where((x < 0) & (x > -0.5), -x, x)  # the sign of a zero is not kept
        with jax.numpy_rank_promotion("allow"):
            np.testing.assert_allclose(through_onnx(function, x)[0], jax.jit(function)(x), 1e-4, 1e-5)


def test_what_has_no_translation_is_named():
    with pytest.raises(MocodeError, match="`fft`"):
        through_onnx(jnp.fft.rfft, np.ones(4, "f"))


@pytest.mark.parametrize("settings", [{}, MULTISCALE])
def test_the_other_encoders_translate(settings):
    config = load_config(
        "demo_motion_code", {k: x for k, x in (GAIT | settings).items() if not settings or "restriction" not in k}
    )
    experiment = Experiment.of(config, dataset := dataset_of(config), stats := dataset_stats(dataset))
    method, variables = config.model.build(stats, config.train), experiment.init(0).variables
    x = stats.inputs(dataset.train[0].values[:40])

    def step(cache, frame):
        latents, cache = method.latents_chunk(variables, cache, frame[None], np.ones(1, bool))
        return cache, latents[0]

    (found,) = through_onnx(lambda x: jax.lax.scan(step, method.init_cache(), x)[1], x)
    np.testing.assert_allclose(found, method.latents(variables, x, np.ones(40, bool)), atol=2e-3)


def test_both_running_medians_are_the_median_of_an_even_sample():
    values = np.random.default_rng(0).normal(np.linspace(0, 5, 5 * KEPT)).astype("f")
    values[np.random.default_rng(1).random(len(values)) < 0.1] = np.nan
    known, running = values[~np.isnan(values)], RunningMedian()
    medians = {
        n: np.median(known[: n : 2 ** (n // KEPT).bit_length()]) for n in UPDATES[len(known) >= UPDATES].tolist()
    }
    expected = [medians[n] for n in UPDATES[np.searchsorted(UPDATES, (~np.isnan(values)).cumsum(), "right") - 1]]
    np.testing.assert_allclose(np.concatenate([*map(running.push, np.array_split(values, 77))]), expected, 1e-6)
    (found,) = through_onnx(
        lambda x: jax.lax.scan(lambda s, v: (s := s.push(v), s.median), MedianState(), x)[1], values
    )
    np.testing.assert_allclose(found, expected, 1e-6)


@pytest.mark.parametrize(
    ("axes", "animals", "ratio"), [(2, 3, Fraction(1)), (3, 1, Fraction(3, 7)), (2, 2, Fraction(19, 20))]
)
def test_steady_preprocessing_equals_that_of_files(axes, animals, ratio):
    rng = np.random.default_rng(0)
    points = np.concatenate([mouse(seed, 400) for seed in range(animals)], axis=1)
    points = np.dstack([points, 3 + drift(rng, points.shape[:2], 5)])[..., :axes]
    table = keypoints(points, [f"rat{i}_{part}" for i in range(animals) for part in PARTS])
    others = np.column_stack([np.arange(400) * 7.3 % 360, drift(rng, 400, 3)])
    table = Table("t", x := np.hstack([table.values, others]).astype("f"), (*table.names, "compass", "emg"), rate=30)
    settings = fit_preprocessing([table], Options(False, "", "relative", "z", gap=0.25))
    assert len(settings.parts) == 3
    x[rng.random(x.shape) < 0.03], x[100:130], x[:3], x[200, :axes], x[210, 0], x[220, -1] = (
        np.nan,
        np.nan,
        np.nan,
        0,
        900,
        1e9,
    )
    steady = SteadyPreprocessor(settings, ratio)

    def step(state, row):
        state, _ = steady.push(state, row)
        return state, (state.held, steady.is_valid(state))

    features, valid = through_onnx(lambda x: jax.lax.scan(step, steady.init(), x)[1], x)
    expected = Preprocessor(settings).push(x, rate=float(30 / ratio))
    np.testing.assert_array_equal(valid, expected.valid[expected.of_row])
    np.testing.assert_allclose(features, expected.values[expected.of_row], 2e-3, 5e-3)
