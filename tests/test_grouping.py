import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import matched_scores

from mocode_jax.errors import MocodeError
from mocode_jax.segmentation.grouping import Grouping
from mocode_jax.segmentation.hmm_grouping import HmmGrouping

CODEBOOK = np.eye(9, dtype="f")


def vectors(codes):
    return CODEBOOK[codes]


def test_activities_are_found_under_flicker_and_mean_the_same_everywhere():
    rng = np.random.default_rng(0)
    truths = [np.repeat(order, 200) for order in ([0, 1, 2, 0], [2, 0, 1])]
    series = [
        (np.where(rng.random(len(x)) < 0.2, rng.integers(9, size=len(x)), 3 * x + rng.integers(3, size=len(x))), x >= 0)
        for x in truths
    ]
    series[1][1][:5] = False
    grouping = Grouping.fit(series[:1], [0], vectors, 3, reach=20)
    first, second = grouping(series, vectors)
    assert (first[0], second[:6].tolist()) == (0, [-1] * 5 + [first[500]])
    scores = matched_scores([truths[0], truths[1][5:]], [first, second[5:]])
    assert scores["accuracy"] > 98
    assert scores["f1@50"] == 100


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1))
def test_groups_follow_activities_where_subjects_differ_more_than_those_do(seed):
    rng = np.random.default_rng(seed)
    turn, truths = np.linalg.qr(rng.normal(size=(8, 8)))[0], [np.repeat(rng.permutation(6) % 3, 80) for _ in range(7)]
    frames = [
        np.c_[np.eye(6)[x], np.tile(rng.normal(0, 3, 2), (480, 1))] + rng.normal(0, 0.2, (480, 8)) for x in truths
    ]
    series = [((x @ turn).astype("f"), np.ones(480, bool)) for x in frames]

    def accuracy(subjects):
        groups = Grouping.fit(series[:6], subjects, np.asarray, 3, reach=4)(series, np.asarray)
        return matched_scores(truths, groups)["accuracy"]

    assert accuracy(np.zeros(6, int)) < 70
    assert accuracy(np.arange(6)) > 97  # the seventh subject included


@settings(max_examples=5)
@given(st.integers(0, 2**32 - 1))
def test_the_hidden_states_of_a_markov_chain_are_found_and_come_in_order_of_use(seed):
    rng = np.random.default_rng(seed)
    truths = [rng.choice(3, 30, p=[0.55, 0.3, 0.15]).repeat(40) for _ in range(3)]
    series = [((np.eye(3)[x] + rng.normal(0, 0.4, (len(x), 3))).astype("f"), np.arange(len(x)) > 2) for x in truths]
    groups = HmmGrouping.fit(series[:2], np.asarray, 3, reach=4)(series, np.asarray)
    assert groups[2][:3].tolist() == [-1] * 3
    assert matched_scores([truths[2][3:]], [groups[2][3:]])["accuracy"] > 93
    assert (np.diff(np.bincount(np.concatenate(groups[:2]) + 1)[1:]) < 20).all()


def test_subjects_that_never_change_cannot_fill_groups():
    with pytest.raises(MocodeError, match="at most 1"):
        Grouping.fit([(np.zeros(50, int), np.ones(50, bool))] * 2, [0, 1], vectors, 2, reach=3)


@settings(max_examples=15)
@given(st.integers(0, 2**32 - 1), st.integers(2, 40))
def test_no_stretch_is_shorter_than_half_the_time_scale(seed, reach):
    rng = np.random.default_rng(seed)
    codes = np.repeat(rng.integers(9, size=60), rng.integers(1, 30, size=60))
    series = [(codes, codes >= 0)]
    (groups,) = Grouping.fit(series, [0], vectors, 5, reach)(series, vectors)
    assert np.diff(np.flatnonzero(np.diff(groups, prepend=-1, append=-1))).min() >= reach / 2


def test_groups_are_paired_with_labels_once_for_all_recordings():
    truths = [np.array([0, 0, 0, 1]), np.array([1, 1, 0, -1])]
    assert matched_scores(truths, [np.array([1, 1, 1, 1]), np.array([1, 0, 1, 0])])["accuracy"] == pytest.approx(
        500 / 7
    )
    more_than_labels = [np.array([2, 2, 2, 0]), np.array([2, 0, 1, 1])]
    assert matched_scores(truths, more_than_labels)["accuracy"] == pytest.approx(600 / 7)
