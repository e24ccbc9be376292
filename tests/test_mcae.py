import jax
import jax.numpy as jnp
import mcae_oracle
import numpy as np
import pytest
from scipy.special import log_softmax
from tiny import assert_trees_close

from mocode_jax.data.clips import clip_batch
from mocode_jax.models.base import Variables
from mocode_jax.models.baselines import ConvEncoder, LstmEncoder
from mocode_jax.models.contrastive.augmentation import two_views
from mocode_jax.models.contrastive.two_views import TwoViews, info_nce, project
from mocode_jax.nn.capsules import MCAE
from mocode_jax.nn.tracks import Training, uniform
from mocode_jax.ops.collectives import ALONE

KEY = jax.random.key(0)


def setting(network, planes, count, frames):
    rng = np.random.default_rng(0)
    tracks = rng.normal(size=(2, frames, planes, count)).astype("f")
    noise = rng.uniform(-2, 2, (network.noise_size, planes, count)).astype("f")
    return tracks, Training(jnp.ones(count, bool), noise, KEY, ALONE)


def random_variables(shapes):
    rng = np.random.default_rng(1)
    return jax.tree.map(lambda x: rng.normal(0, 0.4, x.shape).astype("f"), shapes)


@pytest.mark.parametrize(("frames", "length"), [(32, 8), (40, 4), (48, 16)])
def test_features_and_losses_equal_the_oracle_in_each_plane(frames, length):
    network = MCAE(frames, length, snippet_capsules=2, segment_capsules=3, pose_limit=0.8)
    tracks, training = setting(network, 2, 3, frames)
    variables = random_variables(jax.eval_shape(network.init, KEY, tracks, training))
    (features, losses), _ = jax.jit(lambda v: network.apply(v, tracks, training, mutable="statistics"))(variables)
    part_noise = np.asarray(uniform(2)(KEY, (2 * frames // length, 3)))
    for plane in range(2):
        inputs = tracks[:, :, plane].T, training.noise[:, plane].T
        for i, expected in enumerate(mcae_oracle.explain(variables["params"], *inputs, part_noise, 0.8)):
            actual = features[:, plane, i], {name: loss[plane, i] for name, loss in losses.items()}
            assert_trees_close(actual, expected, 2e-4)


@pytest.mark.parametrize(
    ("network", "count"),
    [(MCAE(), 257_416), (LstmEncoder(128), 530_432 + 513 * 128), (ConvEncoder(128), 388_800 + 1536 * 128)],
)
def test_sizes_are_the_published_ones_less_the_probe_and_redundant_parameters(network, count):
    shapes = jax.eval_shape(network.init, KEY, *setting(network, 1, 2, 32))["params"]
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == count


def test_templates_get_no_gradient_through_the_segment_autoencoder():
    network = MCAE(16, 8, 2, 3)
    tracks, training = setting(network, 1, 2, 16)
    variables = random_variables(jax.eval_shape(network.init, KEY, tracks, training))

    def outputs(params):
        capsules, _ = network.apply({**variables, "params": params}, tracks, training, mutable=True, method="explain")
        return capsules.from_segments.sum() + capsules.losses["segment"].sum()

    gradient = jax.jit(jax.grad(outputs))(variables["params"])
    assert not gradient["templates"].any()
    assert gradient["parts"].any()
    assert gradient["snippet_encoder"]["read"]["kernel"].any()


def test_contrast_follows_its_formula_and_ignores_absent_tracks():
    first, second = np.random.default_rng(0).normal(size=(2, 4, 6)).astype("f")
    present = np.array([1, 1, 0, 1, 0, 1], bool)
    a, b = (x[:, present] / np.linalg.norm(x[:, present], axis=0) for x in (first, second))
    assert_trees_close(info_nce(first, second, present), -log_softmax(a.T @ b / 0.1, axis=1).diagonal().mean())


def test_three_projections():
    clips = jnp.arange(6.0).reshape(1, 1, 1, 1, 2, 3)
    assert project(clips)[:, 0].T.tolist() == [[[0, 1], [1, 2], [0, 2]], [[3, 4], [4, 5], [3, 5]]]


def test_an_absent_body_changes_neither_features_nor_statistics():
    one, two = (TwoViews(MCAE(16, 8, 2, 3), (bodies, 2, 3), {}) for bodies in (1, 2))
    clips = np.random.default_rng(0).normal(size=(5, 16, 6)).astype("f")
    padded = np.concatenate([clips, np.full_like(clips, np.nan)], axis=2)
    variables = jax.jit(one.init)(clip_batch(clips, range(len(clips))), KEY)
    assert_trees_close(jax.jit(two.init)(clip_batch(padded, range(len(padded))), KEY), variables)
    features = one.embed(variables, clips)
    assert features.shape == (5, 3 * 3 * 2)
    assert_trees_close(two.embed(variables, padded), features)
    swapped = np.concatenate([clips, clips[::-1]], axis=2)
    assert_trees_close(two.embed(variables, swapped), (features + features[::-1]) / 2)


class Size:
    """Stands in for a network: a track's loss is 1, or 100 if it lies at the origin as an absent one does."""

    noise_size = 0

    def apply(self, variables, tracks, training, mutable):
        return (tracks[:, 0], {"size": jnp.where(tracks.any((0, 1)), 1.0, 100.0)}), {}


def test_losses_are_means_over_present_tracks_summed_over_planes():
    clips = np.random.default_rng(0).normal(size=(4, 8, 6)).astype("f")
    clips[1:, :, 3:] = np.nan
    method = TwoViews(Size(), (2, 1, 3), {"size": 2.0, "contrast": 3.0, "track_contrast": 5.0})
    loss, (terms, _) = jax.jit(method.loss)(Variables({}, {}), clip_batch(clips, range(len(clips))), KEY)
    assert terms["loss_size"] == 3
    assert loss == pytest.approx(6 + 3 * terms["loss_contrast"] + 5 * terms["loss_track_contrast"])


def kind_of(view, clip):
    smoothed = np.stack([clip[np.clip([t - 1, t, t + 1], 0, len(clip) - 1)].mean(0) for t in range(len(clip))])
    changed = (view != clip).any((0, 3))
    if np.allclose(view, smoothed, atol=1e-5):
        return "smooth", None
    if np.allclose(np.linalg.norm(view, axis=-1), np.linalg.norm(clip, axis=-1), atol=1e-5):
        i, j = np.flatnonzero((view != clip).any((0, 1, 2)))
        angles = np.angle((view[..., i] + 1j * view[..., j]) / (clip[..., i] + 1j * clip[..., j]))
        assert np.ptp(angles) < 1e-3
        return f"rotate {i}{j}", abs(np.degrees(angles.mean()))
    assert (changed[0] == changed[1]).all()  # both bodies lose the same joints
    if not view[:, changed].any():
        return "mask", changed.mean()
    assert np.std((view - clip)[:, changed]) == pytest.approx(1, abs=0.25)
    return "jitter", changed.mean()


@pytest.mark.parametrize(
    ("layout", "groups", "kinds"),
    [
        ((1, 1, 2), 2, {"smooth", "rotate 01"}),
        ((2, 60, 3), 4, {"smooth", "rotate 01", "rotate 12", "rotate 02", "mask", "jitter"}),
    ],
)
def test_each_group_gets_one_of_the_published_augmentations(layout, groups, kinds):
    clips, amounts = np.random.default_rng(0).normal(size=(8, 6, *layout)).astype("f"), {}
    views = jax.jit(jax.vmap(lambda key: two_views(clips, jnp.arange(8), 8, key)))(jax.random.split(KEY, 20))
    for view in np.concatenate(views):
        found = [kind_of(*pair) for pair in zip(view, clips, strict=True)]
        assert all(len(set(group)) == 1 for group in np.reshape([kind for kind, _ in found], (groups, -1)))
        for kind, amount in found:
            amounts.setdefault(kind, []).append(amount)
    assert set(amounts) == kinds
    assert 25 < max(amounts["rotate 01"]) <= 30
    for kind in kinds & {"mask", "jitter"}:
        assert np.mean(amounts[kind]) == pytest.approx({"mask": 0.2, "jitter": 0.45}[kind], abs=0.03)
