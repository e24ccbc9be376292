import io

import jax
import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import homogeneity_score
from test_motion_code import KEY, METHOD, batch_of, walk

from mocode_jax.models.chunks import CHUNK
from mocode_jax.ops import attention_rollout
from mocode_jax.reports.graphs import code_graph, explained, overlap
from mocode_jax.segmentation.keyframes import boundary_shares, find_keyframes, gini


def dense(band):
    matrix = np.zeros((len(band), len(band)))
    for (frame, lag), weight in np.ndenumerate(band):
        if lag <= frame:
            matrix[frame, frame - lag] = weight
    return matrix


def equation_9(layers):
    product = np.eye(len(layers[0]))
    for band in layers:
        product = (np.eye(len(band)) + dense(band)) @ product
    return product


@settings(max_examples=12)
@given(st.integers(0, 2**32 - 1), st.sampled_from([(1, 1), (3, 4), (2, 15)]))
def test_the_banded_rollout_is_the_dense_product_whole_or_in_chunks(seed, shape):
    count, window = shape
    layers = list(np.random.default_rng(seed).dirichlet(np.ones(window), (count, 12)).astype("f"))
    whole, _ = attention_rollout(layers)
    assert whole.shape == (12, count * (window - 1) + 1)
    np.testing.assert_allclose(dense(np.asarray(whole)), equation_9(layers), atol=1e-5)
    first, history = attention_rollout([x[:6] for x in layers])
    second, _ = attention_rollout([x[6:] for x in layers], history)
    np.testing.assert_allclose(np.concatenate([first, second]), whole, atol=1e-6)


def test_the_rollout_needs_memory_in_proportion_to_length():
    def memory(time):
        layers = [jax.ShapeDtypeStruct((time, 10), "float32")] * 2
        analysis = attention_rollout.lower(layers).compile().memory_analysis()
        return analysis.temp_size_in_bytes + analysis.output_size_in_bytes

    assert memory(100_000) < 10.5 * memory(10_000)


def test_a_models_top_1_and_received_weights_follow_the_dense_product_across_chunks():
    variables = jax.jit(METHOD.init)(batch_of(walk(2, 20, 3)), KEY)
    codes = np.random.default_rng(0).integers(6, size=CHUNK + 40).astype(np.int32)
    decoded = METHOD.decoder.apply({"params": variables.params["decoder"]}, variables.params["codebook"][codes])
    earlier = np.tril(equation_9([np.mean(weights, axis=1) for weights in decoded.weights]), -1)
    lags, received = METHOD.rollout(variables, codes, np.ones(len(codes), bool))
    np.testing.assert_allclose(received, earlier.sum(0), atol=1e-4)
    frames = np.arange(len(codes))
    np.testing.assert_allclose(earlier[frames, frames - lags], earlier.max(1), atol=1e-5)


def test_a_keyframe_is_the_top_1_of_more_than_one_frame():
    lags = np.array([0, 1, 2, 1, 1, 2, 3, 1])
    assert np.flatnonzero(find_keyframes(lags, np.ones(8, bool))).tolist() == [0, 3]
    assert np.flatnonzero(find_keyframes(lags, np.arange(8) != 3)).tolist() == [0]


def test_gini_is_half_the_relative_mean_difference():
    x = np.random.default_rng(0).exponential(size=50)
    assert gini(x) == pytest.approx(np.abs(x[:, None] - x).mean() / 2 / x.mean())


def test_chance_is_the_share_of_all_frames_near_a_boundary():
    labels = np.array([0] * 8 + [1] * 12 + [-1] * 5)
    assert boundary_shares([np.isin(range(25), [1, 6, 9, 10, 22])], [labels], reach=2) == (0.5, 0.3)
    assert boundary_shares([labels == 9], [np.where(np.arange(25) % 8 < 4, 0, -1)], reach=1)[1] == 6 / 13


def test_edges_count_transitions_within_recordings_and_survive_graphml():
    graph = code_graph([np.array([1, 2, 1, 2, 2]), np.array([7]), np.array([], int)])
    assert sorted(graph.edges(data="weight")) == [(1, 2, 2), (2, 1, 1), (2, 2, 1)]
    assert dict(graph.nodes(data="count")) == {1: 2, 2: 3, 7: 1}
    nx.write_graphml(graph, file := io.BytesIO())
    assert dict(nx.parse_graphml(file.getvalue().decode(), node_type=int).nodes(data=True)) == dict(
        graph.nodes(data=True)
    )
    assert not code_graph([])


def test_codes_that_follow_one_another_lie_together():
    rng = np.random.default_rng(0)
    graph = code_graph([np.r_[rng.integers(10, size=300), rng.integers(10, 20, size=300)]])
    places = np.array([(graph.nodes[code]["x"], graph.nodes[code]["y"]) for code in range(20)])
    nearest = (np.linalg.norm(places[:, None] - places, axis=2) + 9 * np.eye(20)).argmin(1)
    assert (nearest // 10 == np.arange(20) // 10).all()


def test_sharing_and_explained_entropy():
    assert overlap(np.array([[1, 1, 0], [0, 5, 5], [0, 0, 0], [2, 2, 0]])) == pytest.approx(2 / 3)
    target, noise = np.random.default_rng(0).integers(4, size=(2, 500))
    by = target + (noise > 1)
    assert explained(target, by, np.zeros(500, int)) == pytest.approx(homogeneity_score(target, by))
    assert explained(target, target % 2, given=target // 2) == pytest.approx(1)
