"""Bouts, agreement between partitions, the choice of groups, and tests between cohorts."""

from collections import Counter
from dataclasses import replace
from itertools import combinations, product

import jax
import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

from mocode_jax.errors import MocodeError
from mocode_jax.ethograms import rank_tests
from mocode_jax.ethograms.cohorts import compare_cohorts
from mocode_jax.ethograms.ethogram import Ethogram
from mocode_jax.io.facts import with_attributes
from mocode_jax.io.table import Table
from mocode_jax.segmentation.agreement import adjusted_rand_index, cluster_scores, contingency
from mocode_jax.segmentation.bouts import Bouts
from mocode_jax.segmentation.hmm import max_marginals
from mocode_jax.segmentation.hmm_grouping import HmmGrouping
from mocode_jax.segmentation.linear_hmm import LinearHmm
from mocode_jax.segmentation.online import OnlineHmm
from mocode_jax.segmentation.selection import Resampling, time_scale

SEEDS, NAMES = st.integers(0, 2**32 - 1), dict(enumerate("abcd"))


@given(st.lists(st.tuples(st.integers(-1, 2), st.sampled_from([1, 1, 1, 1, 1, 0, 9])), min_size=1, max_size=30))
def test_bouts_equal_a_loop_over_rows(rows):
    groups, steps = np.array([*rows, *[(0, 1)] * 31]).T
    times, expected = np.cumsum(steps) / 10, []
    for i, (group, time) in enumerate(zip(groups, times, strict=True)):
        follows = i > 0 and steps[i] < 9 and groups[i - 1] >= 0
        stop = times[i + 1] if i + 1 < len(times) and steps[i + 1] < 9 else time + 0.1
        if follows and group == groups[i - 1]:
            expected[-1][2], expected[-1][4] = stop, i + 1
        elif group >= 0:
            expected.append([group, time, stop, i, i + 1, follows])
    np.testing.assert_allclose(np.column_stack(Bouts.of(groups, times, 0.25)), np.array(expected, float), atol=1e-9)


@given(SEEDS, st.integers(1, 6))
def test_agreement_equals_scikit_learns(seed, count):
    rng = np.random.default_rng(seed)
    groups = rng.integers(0, count, 60)
    labels = np.where(rng.random(60) < 0.5, groups // 2, rng.integers(-1, 3, 60))
    table, known = contingency(groups, labels), labels >= 0
    assert adjusted_rand_index(table) == pytest.approx(adjusted_rand_score(labels[known], groups[known]), abs=1e-9)
    purity = sum(Counter(labels[known & (groups == g)]).most_common(1)[0][1] for g in set(groups[known])) / known.sum()
    nmi = normalized_mutual_info_score(labels[known], groups[known])
    assert cluster_scores(table) == pytest.approx({"nmi": 100 * nmi, "purity": 100 * purity}, abs=1e-9)


def test_the_time_scale_follows_the_data_and_groups_of_noise_are_unstable():
    def recording(seed, length, spread=3):
        rng = np.random.default_rng(seed)
        states = rng.integers(0, 4, 1500 // length).repeat(length)
        return (spread * np.eye(4)[states] + rng.normal(0, 0.3, (len(states), 4))).astype("f"), np.ones(
            len(states), bool
        )

    def stability(spread):
        series = [recording(seed, 50, spread) for seed in range(4)]
        resampling = Resampling(
            series, np.arange(4), np.asarray, lambda x, _, k, seed: HmmGrouping.fit_each(x, np.asarray, k, 2, seed)
        )
        return resampling.stability(HmmGrouping.fit(series, np.asarray, 4, 2), 4, {4: np.nan})

    scales = [time_scale([recording(seed, length) for seed in range(4)], np.asarray, 10) for length in (10, 50)]
    assert scales == pytest.approx([2 / 3 * 0.632 * seconds for seconds in (1, 5)], rel=0.2)
    assert stability(3).halves > 0.95
    assert stability(0).halves < 0.5


@settings(max_examples=8)
@given(SEEDS)
def test_an_online_answer_is_the_offline_one_on_the_frames_scored_so_far(seed):
    rng, ahead, lag = np.random.default_rng(seed), 1, 2
    hmm = LinearHmm(np.array([-3, 0, 1 + ahead]), *(rng.normal(size=x).astype("f") for x in ((2, 3, 4), 4, (4, 4))))
    x, exists = rng.normal(size=(12 + ahead + lag, 3)).astype("f"), np.arange(12 + ahead + lag) < 12
    valid, online = exists & (rng.random(len(x)) < 0.8), OnlineHmm.of(hmm, ahead + lag)
    found = jax.jit(lambda own, *frames: jax.lax.scan(lambda s, f: own.step(s, *f), own.init(), frames)[1])(
        online, x, valid, exists
    )
    scores = hmm.scores(x[:12], valid[:12])
    for t, shortfalls in enumerate(max_marginals([scores[: t + lag + 1] for t in range(12)], hmm.transitions)):
        np.testing.assert_allclose(
            found[t + ahead + lag], scipy.special.softmax(shortfalls[t].reshape(2, 2).max(1)), atol=1e-4
        )


@settings(max_examples=10)
@given(SEEDS)
def test_p_values_equal_a_count_of_all_relabellings(seed):
    x = np.random.default_rng(seed).normal(size=10)
    ranks = scipy.stats.rankdata(x) - 5.5
    sums = np.abs([ranks[list(own)].sum() for own in combinations(range(10), 4)])
    assert rank_tests.unpaired(x[:4], x[4:]).p == pytest.approx(np.mean(sums >= abs(ranks[:4].sum())))
    signed = scipy.stats.rankdata(abs(x)) * np.sign(x)
    sums = np.abs(np.array([*product((-1, 1), repeat=10)]) @ signed)
    assert rank_tests.paired(0 * x, x).p == pytest.approx(np.mean(sums >= abs(signed.sum())))


@pytest.mark.parametrize("test", [rank_tests.unpaired, rank_tests.paired])
def test_intervals_cover_the_true_shift(test):
    found = [test(a, b + 2) for a, b in np.random.default_rng(0).lognormal(size=(400, 2, 10))]
    assert 0.93 <= np.mean([x.low <= 2 <= x.high for x in found]) <= 0.985
    assert np.median([x.difference for x in found]) == pytest.approx(2, abs=0.1)
    assert test(np.arange(10.0), np.arange(10.0) + 20).effect_size == 1


def animal(seed, subject, cohort, longer=1.0):
    """Animals differ far more than one animal's many bouts do, so a test of bouts would find differences everywhere."""
    own, rng = np.random.default_rng(subject), np.random.default_rng([seed, subject])
    group = np.cumsum(1 + rng.choice(3, 300, p=own.dirichlet([8, 8, 8]))) % 4
    lengths = 1 + rng.poisson(8 * (own.lognormal(0, 0.25, 4) * [longer, 1, 1, 1])[group])
    source = Table(
        f"r{seed}_{subject}", np.zeros((1, 1)), attributes={"subject": f"s{subject}"}, metadata={"cohort": cohort}
    )
    return Ethogram(source, Bouts.of(group.repeat(lengths), np.arange(lengths.sum()) / 10, 0.25), Counter(), 0, 0)


def test_shuffled_cohorts_give_false_findings_at_no_more_than_the_stated_rate():
    recordings, found = [animal(seed, subject, "") for subject in range(20) for seed in range(2)], []
    for seed in range(100):
        cohorts = np.random.default_rng(seed).permutation(["a", "b"] * 10).repeat(2)
        drawn = [
            x._replace(source=replace(x.source, metadata={"cohort": c}))
            for x, c in zip(recordings, cohorts, strict=True)
        ]
        found.append(compare_cohorts(drawn, NAMES, "cohort").tests)
    assert np.mean([(tests.q <= 0.05).any() for tests in found]) <= 0.05
    assert 0.02 < np.mean([(tests.p <= 0.05).mean() for tests in found]) < 0.06
    assert set(found[0].n_a) == {10}


def test_a_planted_difference_is_found_between_animals_and_within_them():
    apart = [animal(0, i, "KO" if i == 1 else "ko" if i % 2 else "wt", 2 if i % 2 else 1) for i in range(20)]
    found = compare_cohorts([*apart, animal(0, 50, "n/a")], NAMES, "Cohort")
    assert found.findings.query("measure != 'usage'")[
        ["measure", "group_name", "effect_size"]
    ].round().values.tolist() == [["duration", "a", -1]]
    assert "r0_50" in found.notes[0]
    twice = [animal(seed, i, "ab"[seed], 1 + seed / 5) for i in range(12) for seed in range(2)]
    found = compare_cohorts([*twice, animal(0, 50, "a")], NAMES, "cohort")
    assert found.findings.query("measure != 'usage'")[["measure", "group_name", "test", "n_a"]].values.tolist() == [
        ["duration", "a", "wilcoxon", 12]
    ]
    assert "leaves out those in only one: s50" in found.notes[0]
    with pytest.raises(MocodeError, match="2 to 8 cohorts"):
        compare_cohorts(apart, NAMES, "subject")


@pytest.mark.parametrize(
    "text",
    [
        'recording,Notes,Age\nx.csv,"two\nlines",old\ny,5" long,young',
        "Our mice\n\nAge;File name\nold;X\n;\nyoung;Y\n",
        "animal\tAge\nS1\told\ny\tyoung",
    ],
)
def test_facts_are_joined_by_recording_or_by_subject(text, tmp_path):
    (tmp_path / "facts.csv").write_text(text)
    tables = [
        Table("x", np.zeros((1, 1)), attributes={"subject": "s1"}, file=tmp_path / "x.csv"),
        Table("y", np.zeros((1, 1))),
    ]
    assert [x.metadata["Age"] for x in with_attributes(tables, [tmp_path / "facts.csv"])] == ["old", "young"]
