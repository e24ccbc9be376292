import dataclasses
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn import linear_model, neighbors, pipeline, preprocessing

from mocode_jax.data.dataset import Dataset
from mocode_jax.data.recording import Layout, Recording, clip_recording
from mocode_jax.evaluation.clip_probe import linear_probe, nearest_neighbour, probe_clips
from mocode_jax.evaluation.frame_probe import FrameProbe
from mocode_jax.evaluation.probing import score
from mocode_jax.inference.model import Features
from mocode_jax.io.table import UNLABELLED
from mocode_jax.segmentation.hmm import count_transitions, max_marginals, substate_successors, viterbi
from mocode_jax.segmentation.logistic import LogisticRegression
from mocode_jax.segmentation.spans import convolve, span_edges, span_means
from mocode_jax.settings.sections import ProbeConfig

seeds = st.integers(0, 2**32 - 1)
VALUES = Features(lambda recording: recording.values)


@pytest.mark.parametrize("penalty", [1e-1, 1e-3])
def test_logistic_regression_equals_scikit_learn(penalty):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=600)
    x = ((rng.normal(size=(600, 5)) + np.eye(5)[labels]) @ rng.normal(size=(5, 5)) * [1, 10, 100, 0.1, 0] + 7).astype(
        "f"
    )
    kernel, bias = LogisticRegression(x).fit(labels, 3, penalty)
    theirs = pipeline.make_pipeline(
        preprocessing.StandardScaler(), linear_model.LogisticRegression(alpha=penalty * 600, tol=1e-8, max_iter=1000)
    ).fit(x.astype(float), labels)
    odds = np.exp(x @ kernel + bias)
    np.testing.assert_allclose(odds / odds.sum(1, keepdims=True), theirs.predict_proba(x.astype(float)), atol=0.01)


@given(seeds)
def test_viterbi_finds_the_best_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    scores, transitions = [rng.normal(size=(time, 3)) for time in (5, 1, 4)], rng.normal(size=(3, 3))
    for x, path in zip(scores, viterbi(scores, transitions), strict=True):
        paths = np.array(list(product(range(3), repeat=len(x))))
        totals = x[np.arange(len(x)), paths].sum(1) + transitions[paths[:, :-1], paths[:, 1:]].sum(1)
        np.testing.assert_array_equal(path, paths[totals.argmax()])


@given(seeds)
def test_max_marginals_are_the_best_paths_through_each_frame_and_label(seed):
    rng = np.random.default_rng(seed)
    scores, transitions = [rng.normal(size=(time, 3)) for time in (5, 1, 4)], rng.normal(size=(3, 3))
    for x, found in zip(scores, max_marginals(scores, transitions), strict=True):
        paths = np.array(list(product(range(3), repeat=len(x))))
        totals = x[np.arange(len(x)), paths].sum(1) + transitions[paths[:, :-1], paths[:, 1:]].sum(1)
        best = [[totals[column == label].max() for label in range(3)] for column in paths.T]
        np.testing.assert_allclose(found, best - totals.max(), atol=1e-4)


def test_weighted_logistic_regression_equals_scikit_learn():
    rng = np.random.default_rng(1)
    labels, weights = rng.integers(3, size=300), rng.uniform(0.1, 5, 300)
    x = ((rng.normal(size=(300, 3)) + np.eye(3)[labels]) * [1, 3, 0.3]).astype("f")
    kernel, bias = LogisticRegression(x, tolerance=1e-4, isotropic=True).fit(labels, 3, 0.01, weights)
    scaled = x / np.sqrt(x.var(0).sum())
    theirs = linear_model.LogisticRegression(alpha=0.01 * weights.sum(), tol=1e-8).fit(scaled, labels, weights)
    np.testing.assert_allclose(softmax(x @ kernel + bias, axis=1), theirs.predict_proba(scaled), atol=0.005)


def test_a_segment_before_unlabelled_frames_may_lead_to_any_other_label():
    states = np.array([0, 0, 1, 1, UNLABELLED, 2, 3, UNLABELLED, 4, 5])
    np.testing.assert_allclose(
        np.exp(count_transitions([states], 6, substate_successors(3)))[1], [0, 0.5, 0.25, 0, 0.25, 0], atol=0.015
    )


def test_a_rare_and_faint_class_is_not_decoded_away():
    def freezes(subject):
        labels = np.tile(np.repeat([0, 1], [290, 10]), 20)
        values = 0.55 * labels[:, None] + np.random.default_rng(subject).normal(size=(len(labels), 1))
        return Recording("", values, labels >= 0, ("a",), 10, None, labels, {"subject": subject})

    def recalls(config):
        probe, test = FrameProbe(VALUES, [freezes(subject) for subject in range(4)], config), freezes(9)
        (decoded,) = probe.predict([test])["decoded"]
        return [np.mean(decoded[test.labels == label] == label) for label in (0, 1)]

    assert recalls(ProbeConfig(context=5, balance=0))[1] < 0.2
    common, rare = recalls(ProbeConfig(context=5))
    assert common > 0.85
    assert rare > 0.35


def test_transitions_are_counted_within_labelled_segments():
    transitions = count_transitions([np.array([0, 0, 0, 0, 1, UNLABELLED, 0]), np.array([1, 1])], 2)
    np.testing.assert_allclose(np.exp(transitions), [[0.75, 0.25], [0, 1]], atol=0.011)
    assert np.isfinite(transitions).all()


def test_the_spans_are_one_convolution_over_500_frames():
    rng, edges = np.random.default_rng(0), span_edges(250)
    features, kernel = rng.normal(size=(700, 3)), rng.normal(size=(len(edges) - 1, 3, 2))
    taps = np.repeat(kernel / np.diff(edges)[:, None, None], np.diff(edges), axis=0)
    assert len(taps) == 500
    expected = np.einsum("tdw,wdc->tc", np.lib.stride_tricks.sliding_window_view(features, 500, axis=0), taps)
    np.testing.assert_allclose(convolve(features, np.ones(700, bool), kernel, edges)[250:451], expected, atol=1e-5)


def test_spans_average_only_the_valid_frames():
    features = np.array([[1.0], [np.nan], [5.0], [9.0]])
    means = span_means(features, np.isfinite(features[:, 0]), np.array([0, 3]), np.array([-3, 0, 3]))
    assert means[..., 0].tolist() == [[0, 3], [3, 9]]


def noisy(subject):
    labels = np.repeat([2, 7, 4, 7], 100)
    values = np.eye(8)[labels] + np.random.default_rng(subject).normal(0, 1.2, (400, 8))
    return Recording(str(subject), values, labels > 0, tuple("abcdefgh"), 30, None, labels, {"subject": subject})


def test_the_probe_learns_and_decoding_removes_flicker():
    train = [noisy(subject) for subject in range(4)]
    train[1] = dataclasses.replace(train[1], labels=np.where(np.arange(400) < 50, UNLABELLED, train[1].labels))
    probe, test = FrameProbe(VALUES, train, ProbeConfig(context=4)), noisy(9)
    (decoded,), (per_frame,) = probe.predict([dataclasses.replace(test, labels=None)]).values()
    assert np.mean(decoded == test.labels) > max(0.95, np.mean(per_frame == test.labels))
    assert np.count_nonzero(np.diff(decoded)) == 3 < np.count_nonzero(np.diff(per_frame))


def test_decoding_tells_apart_segments_that_hold_the_same_in_another_order():
    def ride(seed):
        labels = np.repeat([0, 1, 0, 2, 0, 2, 0, 1, 0], 40)
        push = np.array([0, 1, -1])[labels] * np.tile(np.repeat([1, -1], 20), 9)
        values = np.c_[push, np.abs(push)] + np.random.default_rng(seed).normal(0, 0.1, (360, 2))
        return Recording("", values, labels >= 0, ("a", "b"), 30, None, labels, {"subject": seed})

    probe, test = FrameProbe(VALUES, [ride(seed) for seed in range(4)], ProbeConfig(context=1)), ride(9)
    (decoded,), (per_frame,) = probe.predict([test]).values()
    assert np.mean(per_frame == test.labels) < 0.85
    assert np.mean(decoded == test.labels) > 0.98


@pytest.mark.parametrize(("rows", "width"), [(400, 10), (60, 150)])
def test_clip_probes_agree_with_scikit_learn(rows, width):
    rng = np.random.default_rng(0)
    labels = rng.choice([2, 5, 6], rows + 1100)
    x = ((rng.normal(size=(len(labels), width)) + np.eye(width)[labels]) * rng.uniform(0.1, 9, width)).astype("f")
    train, known, test = x[:rows], labels[:rows], x[rows:]
    linear = pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression(tol=1e-6))
    assert np.mean(linear_probe(train, known, test) == linear.fit(train, known).predict(test)) > 0.995
    nearest = neighbors.KNeighborsClassifier(1, metric="cosine").fit(train, known)
    np.testing.assert_array_equal(nearest_neighbour(train, known, test), nearest.predict(test))


def test_copies_of_training_clips_are_scored_apart():
    def clips(*points):
        return [
            clip_recording(f"c{i}", np.array([xy]), Layout(1, 1, 2), 1, label) for i, (xy, label) in enumerate(points)
        ]

    left, right = ((-1.0, 0.1), 0), ((1.0, 0.1), 1)
    dataset = Dataset(clips(left, right), clips(left, right, ((-2.0, 0), 0), ((2.0, 0), 0)), ("left", "right"))
    predictions = probe_clips({"trained model": lambda clips: np.stack([clip.values for clip in clips])}, dataset)
    rows, counts, tables = score([predictions], dataset), predictions.counts(), dict(predictions.tables())
    assert counts == {"clips": 4, "copies of training clips": 2}
    for scores in rows["trained model"].scores.values():
        assert (scores["accuracy"], scores["without_copies"]) == (75, 50)
    assert tables["clips"].splitlines()[::4] == ["recording,label,prediction", "c3,left,right"]
