import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mocode_jax.batch import Batch
from mocode_jax.nn.codebook import Codebook, covering_codes
from mocode_jax.ops.collectives import ALONE

KEY = jax.random.key(0)
LATENTS = np.arange(1.0, 17, dtype=np.float32).reshape(2, 8, 1)
VALID = np.arange(8) < np.array([[8], [4]])
BATCH = Batch(LATENTS, VALID, np.array([0, 1]), np.array([0, 1]))
CODES = np.array([[0, 0, 0, 0, 0, 0, 0, 1], [2, 2, 1, 1, 3, 3, 3, 3]])  # code 3 is only ever on padding


def history(codebook, steps):
    vectors, statistics = codebook.init(LATENTS, BATCH, KEY)
    statistics["sets"] = np.arange(2)
    vectors, post_update = -np.ones_like(vectors), jax.jit(codebook.update, static_argnames="axis")
    for _ in range(steps):
        vectors, statistics, metrics = post_update(vectors, statistics, LATENTS, CODES, BATCH, KEY, axis=ALONE)
        yield np.ravel(vectors), np.asarray(statistics["subsets"]).astype(int).tolist(), metrics


def test_starts_from_distinct_valid_latents_or_uniformly():
    vectors = np.ravel(Codebook(size=6).init(LATENTS, BATCH, KEY)[0])
    assert len(set(vectors)) == 6
    assert set(vectors) <= set(LATENTS[VALID].ravel())
    assert abs(Codebook(size=6, from_data=False).init(LATENTS, BATCH, KEY)[0]).max() <= 1 / 6


def test_a_dead_code_moves_onto_the_data():
    (first, _, _), (second, _, metrics) = history(Codebook(size=4, revive_after=2, subjects=2), 2)
    assert first.tolist() == [-1] * 4
    assert second[:3].tolist() == [-1] * 3
    assert second[3] in LATENTS[VALID]
    share = np.array([7, 3, 2]) / 12
    assert (metrics["codes_in_use"], metrics["codes_revived"]) == (3, 1)
    assert metrics["perplexity"] == pytest.approx(np.prod(share**-share))


def test_groups_are_dealt_evenly_into_sets():
    statistics = Codebook(size=4, subjects=7, subjects_per_set=2).init(LATENTS, BATCH, KEY)[1]
    assert sorted(np.bincount(statistics["sets"])) == [2, 2, 3]


def test_revival_can_be_turned_off():
    assert all((vectors == -1).all() for vectors, _, _ in history(Codebook(size=4, revive_after=0, subjects=2), 3))


def test_subsets_start_in_the_second_epoch_and_hold_revived_codes_until_the_next_count():
    codebook = Codebook(size=4, revive_after=3, subjects=2, epoch_steps=2, coverage=0.8)
    assert [subsets for _, subsets, _ in history(codebook, 4)] == [
        [[1, 1, 1, 1], [1, 1, 1, 1]],
        [[1, 0, 0, 0], [0, 1, 1, 0]],
        [[1, 0, 0, 1], [0, 1, 1, 1]],
        [[1, 0, 0, 0], [0, 1, 1, 0]],
    ]


def test_an_examples_subset_depends_on_its_global_index_alone():
    codebook, statistics = (Codebook(size=3, subjects=3, epoch_steps=1), {"subsets": jax.numpy.eye(3, dtype=bool)})
    whole = codebook.allowed(statistics, BATCH._replace(example_index=np.arange(40)), KEY)
    np.testing.assert_array_equal(
        codebook.allowed(statistics, BATCH._replace(example_index=np.arange(30, 40)), KEY), whole[30:]
    )
    assert whole.any((0, 1)).all()


@given(st.lists(st.integers(0, 50), min_size=6, max_size=6), st.sampled_from([0.25, 0.5, 0.875, 1.0]))
def test_a_subset_is_the_smallest_that_covers(counts, coverage):
    counts = np.array(counts, np.float32)
    kept = np.asarray(covering_codes(counts[None], coverage)[0])
    if not counts.any():
        assert kept.all()
        return
    assert counts[kept].sum() >= coverage * counts.sum() > counts[kept].sum() - counts[kept].min()
    assert counts[kept].min() >= counts[~kept].max(initial=0)
