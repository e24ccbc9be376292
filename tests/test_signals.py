"""The fixed front of residual codes: patches, crops, signals, symmetries and filters."""

import jax
import numpy as np
import pytest
from animals import PARTS, imu, keypoints, mouse, wearable
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist

from mocode_jax.batch import Sampling
from mocode_jax.data.crops import Crops
from mocode_jax.data.dataset import Dataset
from mocode_jax.data.patches import at_token_rate, from_patches, held, to_patches
from mocode_jax.data.preprocessing.fitting import fit_preprocessing
from mocode_jax.data.recording import Recording
from mocode_jax.data.stats import Normalization, dataset_stats
from mocode_jax.datasets.folder import RecordingsConfig
from mocode_jax.models.residual.features import principal_axes
from mocode_jax.models.residual.filterbank import Filterbank, FilterConfig
from mocode_jax.models.residual.signals import FLOOR, Signals
from mocode_jax.models.residual.symmetries import symmetries
from mocode_jax.ops import causal_filter

seeds = st.integers(0, 2**32 - 1)
EARED = (*PARTS, "a", "b")
PAIR = [f"rat{i}_{part}" for i in (1, 2) for part in EARED]


def eared(seed):
    """With a point on either side of the neck."""
    points = mouse(seed, 3000, softness=0.1)
    across = (points[:, 0] - points[:, 1])[:, ::-1] * [1, -1]
    return np.concatenate([points, np.stack([points[:, 1] + across, points[:, 1] - across], axis=1)], axis=1)


def signals_of(table):
    preprocessing = fit_preprocessing([table], RecordingsConfig())
    unchanged = Normalization(*[(x,) * len(preprocessing.features) for x in (0.0, 1.0)])
    return preprocessing, Signals(preprocessing.parts, preprocessing.channels, preprocessing.rate, unchanged)


@given(st.integers(1, 40), st.integers(1, 7))
def test_a_token_ends_with_its_frame_and_holds_until_the_next(frames, stride):
    x = np.arange(frames, dtype="f")[:, None] * [1, -1]
    patches = to_patches(x, stride)
    assert patches[:, -2].tolist() == list(range(0, frames, stride))
    assert held(patches[:, -2], stride, frames).tolist() == [i - i % stride for i in range(frames)]
    np.testing.assert_array_equal(from_patches(patches, stride), x[: (len(patches) - 1) * stride + 1])


def test_a_label_of_one_frame_reaches_its_token():
    labels = np.array([-1, -1, -1, 4, -1, -1, 1, 2, 2])
    tokens = at_token_rate(Recording("", np.zeros((9, 1)), np.ones(9, bool), ("x",), 30, labels=labels), 3)
    assert (tokens.frame_labels.tolist(), tokens.truth.tolist(), tokens.rate) == ([-1, 4, 2], labels.tolist(), 10)


@pytest.mark.parametrize("known", [True, False])
def test_a_set_of_crops_is_of_one_subject_or_recording_and_reaches_its_start(known, monkeypatch):
    monkeypatch.setattr(Crops, "_variance_within_recordings", lambda _: 1)
    values = [1000 * i + np.arange(60, dtype="f")[:, None] for i in range(6)]
    facts = [{"subject": i // 2} if known else {} for i in range(6)]
    recordings = [
        Recording("", x, np.ones(60, bool), ("x",), 30, attributes=own) for x, own in zip(values, facts, strict=True)
    ]
    stats = dataset_stats(Dataset(recordings, []))
    crops = Crops(recordings, stats, 30, stride=3, sampling=Sampling(context=0.8, sets=2))
    batch = crops.batch(0, 1, 200)
    sources, frames = np.divmod(stats.inputs.undo(batch.inputs.reshape(200, 30)).round(), 1000)
    assert [len(np.unique(own)) for own in np.split(sources, 2)] == [1 + known] * 2
    assert [len(np.unique(own // 2)) for own in np.split(sources, 2)] == [1, 1]
    np.testing.assert_array_equal(frames, np.maximum(frames[:, -1:] - np.arange(30)[::-1], 0))
    assert (frames[:, 24].min(), frames[:, -1].max(), batch.valid[:, 8:].all()) == (0, 59, True)
    np.testing.assert_array_equal(crops.batch(0, 1, 200, slice(50, 100)).inputs, batch.inputs[50:100])


@settings(max_examples=6)
@given(seeds, st.integers(1, 4), st.sampled_from([1, 16, 37]))
def test_the_filter_equals_a_strided_correlation(seed, stride, steps):
    rng = np.random.default_rng(seed)
    x, kernels = rng.normal(size=(5 + stride * steps - 1, 2)).astype("f"), rng.normal(size=(3, 5)).astype("f")
    expected = [[np.correlate(channel, kernel)[::stride] for channel in x.T] for kernel in kernels]
    np.testing.assert_allclose(
        jax.jit(lambda x: causal_filter(x, kernels, stride))(x), np.moveaxis(expected, 2, 0), atol=1e-5
    )


def test_a_sensor_gains_its_magnitude():
    preprocessing, signals = signals_of(wearable(x := imu(0, 10)))
    expected = np.c_[x, np.linalg.norm(x.reshape(-1, 2, 3), axis=2)]
    np.testing.assert_allclose(jax.jit(signals)(preprocessing(wearable(x)).values), expected[1:], atol=1e-5)


def test_distances_and_speeds_are_those_in_the_arena():
    first, second = eared(0), eared(1)
    preprocessing, signals = signals_of(table := keypoints(np.hstack([first, second]), PAIR))
    found, late = np.asarray(jax.jit(signals)(preprocessing(table).values))[1999:], slice(2000, None)
    span = signals.bodies[0].individual.proportions.span
    speeds = np.linalg.norm(np.diff(first, axis=0)[1999:], axis=2) * 30
    np.testing.assert_allclose(found[:, 3:18] * span, [pdist(x) for x in first[late]], rtol=0.03)
    assert np.median(np.abs((np.exp(found[:, 18:24]) - FLOOR) * span / speeds - 1)) < 0.02
    between = [cdist(*pair).ravel() for pair in zip(first[late], second[late], strict=True)]
    np.testing.assert_allclose((np.exp(found[:, -36:]) - FLOOR) * span, between, rtol=0.03, atol=0.4)


def test_the_symmetries_are_the_mirror_image_and_the_other_animal():
    first, second = eared(0), eared(1)
    preprocessing, signals = signals_of(keypoints(np.hstack([first, second]), PAIR))
    images = [x[:, [0, 1, 2, 3, 5, 4]] * [1, -1] for x in (first, second)]
    x, *others = (
        preprocessing(keypoints(np.hstack(pair), PAIR)).values[1000:]
        for pair in ((first, second), images, (second, first), images[::-1])
    )
    orders, signs = symmetries(signals.bodies, x.shape[1])
    for order, sign, expected in zip(orders, signs, [x, *others], strict=True):
        assert np.median(np.abs(x[:, order] * sign - expected) / (x.std(0) + 0.3), axis=0).max() < 0.3


def test_a_lopsided_body_has_no_mirror_image():
    points = eared(0)
    points[:, 4] = points[:, 1] + 6 * (points[:, 4] - points[:, 1])
    _, signals = signals_of(keypoints(points[:, :5], EARED[:5]))
    assert len(symmetries(signals.bodies, signals.channels)[0]) == 1


@pytest.mark.parametrize(("hertz", "band"), [(1.25, 0), (2.5, 2), (5, 4)])
def test_a_rhythm_in_one_signal_of_many_stands_out_at_its_period(hertz, band):
    x, filterbank = np.random.default_rng(0).normal(0, 0.3, (900, 11)).astype("f"), Filterbank(FilterConfig(), 3)
    x[450:, 7] += np.sin(2 * np.pi * hertz * np.arange(450) / 30)
    peaks = np.asarray(jax.jit(filterbank)(x))[:, -6:]
    assert np.argmax(peaks[150:].mean(0) - peaks[:120].mean(0)) == band
    assert np.median(peaks[150:, band]) > peaks[:120, band].max()


def test_the_principal_axes_span_those_of_the_svd():
    rows = (np.random.default_rng(0).normal(size=(500, 40)) * 0.8 ** np.arange(40)).astype("f")
    axes = np.asarray(jax.jit(principal_axes, static_argnums=1)(rows, 4, jax.random.key(0)))
    _, lengths, theirs = np.linalg.svd(rows, full_matrices=False)
    np.testing.assert_allclose(np.abs(theirs[:4] @ axes) * np.linalg.norm(lengths[:4]), np.eye(4), atol=1e-3)


@pytest.mark.parametrize(
    ("changes", "subjects", "mixed"), [(False, False, True), (True, False, False), (False, True, False)]
)
def test_sets_mix_recordings_that_are_each_of_one_activity_unless_subjects_are_known(changes, subjects, mixed):
    rng, recordings = np.random.default_rng(0), []
    for i in range(8):
        vigour = np.roll([1, 30], i).repeat(300) if changes else np.full(600, [1, 30][i % 2])
        values = (vigour[:, None] * rng.normal(size=(600, 2))).astype("f")
        attributes = {"subject": i} if subjects else {}
        recordings.append(Recording("", values, np.ones(600, bool), ("a", "b"), 10, attributes=attributes))
    crops = Crops(recordings, dataset_stats(Dataset(recordings, [])), 10, sampling=Sampling(sets=2))
    assert (len(set(crops.batch(0, 1, 32).subject[:16])) > 1) == mixed
