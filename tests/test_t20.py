import numpy as np
import pytest
from scipy.stats import ks_2samp
from sklearn.ensemble import ExtraTreesClassifier

from mocode_jax import MocodeError
from mocode_jax.datasets.loading import load_dataset
from mocode_jax.datasets.t20 import T20Config, labelled_trajectories

LABELS = np.arange(8000) % 20


@pytest.fixture(scope="module")
def ours():
    return np.asarray(labelled_trajectories(0, LABELS))


def traits(x):
    """Figures that between them see placement, scale, stretch, cut, direction and sampling."""
    steps = np.diff(x[..., 0] + 1j * x[..., 1])
    turns, length = np.angle(steps[:, 1:] * steps[:, :-1].conj()), abs(steps).sum(1)
    spread = np.linalg.svd(x - x.mean(1, keepdims=True), compute_uv=False)
    return {
        "length": length,
        "start x": x[:, 0, 0],
        "start y": x[:, 0, 1],
        "heading": np.angle(steps[:, 0]),
        "reach": abs(x).max((1, 2)),
        "gap": (abs(steps.sum(1)) / length).round(4),
        "aspect": (spread[:, 1] / spread[:, 0]).round(3),
        "bending": abs(turns).sum(1).round(2),
        "net turn": turns.sum(1).round(2),
        "unevenness": abs(steps).std(1) / abs(steps).mean(1),
    }, turns


def test_the_published_check_values(ours):
    length, gap = (traits(ours)[0][name] for name in ("length", "gap"))
    assert abs(ours).max() <= 1 + 1e-6
    assert ours.std() == pytest.approx(0.477, abs=0.005)
    assert [length.mean(), length[LABELS == 13].mean(), length[LABELS == 7].mean()] == pytest.approx(
        [3.01, 1.38, 4.56], rel=0.04
    )
    assert gap[LABELS < 9].max() < 0.01 < gap[LABELS >= 9].min()


def test_each_class_is_distributed_as_the_authors(ours, real_data):
    theirs = np.load(real_data("t20_reference.npz"))
    a, b = traits(ours)[0], traits(theirs["x"])[0]
    p = {(name, c): ks_2samp(a[name][c == LABELS], b[name][theirs["y"] == c]).pvalue for name in a for c in range(20)}
    assert {test: value for test, value in p.items() if value < 0.05 / len(p)} == {}


def test_a_classifier_trained_on_ours_scores_the_same_on_theirs(ours, real_data):
    theirs = np.load(real_data("t20_reference.npz"))
    x, turns = ours.reshape(len(ours), -1), traits(ours)[1]
    for features, their_features in ((x, theirs["x"].reshape(-1, 64)), (turns, traits(theirs["x"])[1])):
        forest = ExtraTreesClassifier(30, random_state=0).fit(features[:6000], LABELS[:6000])
        at_home = forest.score(features[6000:], LABELS[6000:])
        assert at_home > 0.1
        assert forest.score(their_features, theirs["y"]) == pytest.approx(at_home, abs=0.03)


def test_splits_are_distinct_and_a_file_serves_the_test_split_only(tmp_path):
    file = tmp_path / "reference.npz"
    np.savez(file, x=np.ones((3, 32, 2)), y=[4, 0, 19])
    test, validation = (
        load_dataset(T20Config(count=20, source=str(file), split=s), 32) for s in ("test", "validation")
    )
    assert [clip.label for clip in test.held_out] == [4, 0, 19]
    generated = (test.train, validation.held_out, load_dataset(T20Config(count=20), 32).held_out)
    assert len({clip.values.tobytes() for part in generated for clip in part}) == 60
    for arrays in ({"x": np.ones((3, 16, 2)), "y": [1, 2, 3]}, {"x": np.ones((1, 32, 2)), "y": [20]}, {"z": 1}):
        np.savez(file, **arrays)
        with pytest.raises(MocodeError, match=r"reference\.npz must be"):
            load_dataset(T20Config(count=20, source=str(file)), 32)
