import json
from dataclasses import replace
from itertools import groupby

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import log_softmax, softmax
from scipy.stats import gmean, zscore
from tiny import assert_trees_close, hugadb_table, stepper, write_hugadb

import mocode_jax as mc
from mocode_jax.batch import Batch
from mocode_jax.config import load_config
from mocode_jax.data.dataset import Dataset
from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import with_few_labels
from mocode_jax.data.stats import dataset_stats
from mocode_jax.io.table import UNLABELLED
from mocode_jax.models.multiscale.features import FeatureConfig, describe
from mocode_jax.models.multiscale.targets import TargetConfig, neighbour_terms
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment

SMALL = {"model.name": "multiscale", "model.heads": 2, "model.decoder_layers": 1, "model.decoder_window": 4}
SMALL |= {"data.resample": 15, "probe.grouping": "kmeans"}
SMALL |= {"model.width": 8, "model.encoder_layers": 1, "model.encoder_window": 3, "model.codes": 16, "model.scale": 4}
SMALL |= {"model.revive_after": 1, "train.steps": 4, "train.batch": 4, "train.frames": 32, "probe.context": 3}
described = jax.jit(
    lambda x, valid, *sizes: describe(x, valid, *sizes[:2], FeatureConfig(), sizes[2]), static_argnums=(2, 3)
)
soft_signs = TargetConfig().soft_signs


def written_out(x, valid, scale):
    """Every mean as an explicit weighted average over the past."""
    x, rows = np.where(valid[:, None], x, 0), []
    changes = np.abs(np.diff(x, axis=0, prepend=0)) * (valid & np.r_[False, valid[:-1]])[:, None]
    for t in np.flatnonzero(valid):
        fast, mean, slow, activity, lasting = (
            np.average(y[: t + 1], 0, np.exp((np.arange(t + 1) - t) / (scale * share)) * valid[: t + 1])
            for y, share in ((x, 0.25), (x, 1), (x, 4), (changes, 1), (changes, 3))
        )
        overall, lasting = gmean(activity + 1e-3), gmean(lasting + 1e-3)
        drift = (fast - slow) / lasting / 4
        drift /= np.sqrt(1 + abs(drift) / 2)
        rows.append(np.r_[(x[t] - mean) / (activity + 0.05) / 2, 2 * mean, drift, np.log(overall) + 3])
    return np.array(rows)


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_features_equal_explicit_averages_however_the_frames_arrive(seed):
    rng = np.random.default_rng(seed)
    x, valid = rng.normal(size=(40, 3)).astype("f"), rng.random(40) < 0.8
    x[~valid] = np.nan
    first, memory = described(x[:20], valid[:20], 4, 3, None)
    second, _ = described(x[20:], valid[20:], 4, 3, memory)
    features = np.concatenate([first, second])
    assert np.isfinite(features).all()
    assert_trees_close(features[valid], written_out(x, valid, 4), 1e-3)


def test_a_faint_slow_push_stands_out_in_stillness_and_not_in_motion():
    time, noise = np.arange(200), np.random.default_rng(0).normal(size=(200, 6))
    push = np.outer(time >= 180, [0.1, 0, 0, 0, 0, 0])

    def effect(size):
        drifts = [described((size * noise + x).astype("f"), time >= 0, 8, 4, None)[0][190, 12] for x in (push, 0)]
        return drifts[0] - drifts[1]

    assert effect(0.005) > 1
    assert abs(effect(1.0)) < 0.05


def test_soft_signs_of_deviations_hardly_feel_a_tenfold_gain_that_clips():
    wave = np.sin(np.arange(200) / 3, dtype="f")[:, None]
    plain, faulty = (described(x, wave[:, 0] < 2, 8, 4, None)[0][50:] for x in (wave / 10, np.clip(wave, -0.3, 0.3)))
    change = [
        np.std(a[:, 0] - b[:, 0]) / np.std(a[:, 0]) for a, b in ((plain, faulty), map(soft_signs, (plain, faulty)))
    ]
    assert change[1] < change[0] / 2
    np.testing.assert_array_equal(soft_signs(plain)[:, 1:], plain[:, 1:])


def test_the_neighbour_terms_are_cross_entropies_over_every_second_valid_frame():
    rng = np.random.default_rng(0)
    (*latents, features), valid = rng.normal(size=(3, 2, 9, 4)).astype("f") / 3, rng.random((2, 9)) < 0.8
    frames = [(crop, time) for crop, time in np.argwhere(valid) if time % 2 == 0]
    a, b, f = (np.array([x[frame] for frame in frames]) for x in (*latents, features))
    found = log_softmax((1 - cdist(a, b, "cosine")) / 0.25, axis=1)
    alike = softmax(-cdist(f, f, "sqeuclidean") / 0.3, axis=1)
    close = np.array([[c == d and abs(s - t) <= 3 for d, t in frames] for c, s in frames])
    terms = neighbour_terms(
        np.stack(latents), features, Batch(features, valid, np.zeros(2), np.arange(2)), 3, TargetConfig()
    )
    assert terms["similarity"] == pytest.approx(-(alike * found).sum(1).mean(), rel=1e-5)
    assert terms["persistence"] == pytest.approx(-found.mean(1, where=close).mean(), rel=1e-5)


def test_relative_inputs_are_standard_within_each_subject_and_absent_where_subjects_are_unknown():
    x = np.random.default_rng(0).normal(size=(32, 2)).astype("f")
    unknown = [Recording("", values, np.ones(32, bool), ("a", "b"), 15) for values in (x, 5 * x + 3)]
    known = [replace(r, attributes={"subject": name}) for r, name in zip(unknown, "ba", strict=True)]
    datasets, config = (
        (Dataset(known, []), Dataset(unknown, [])),
        load_config("hugadb_multiscale", SMALL | {"train.batch": 16}),
    )
    with_subjects, without = (Experiment.of(config, d, dataset_stats(d)).batch(0, 1) for d in datasets)
    assert set(with_subjects.subject) == {0, 1}
    assert_trees_close(with_subjects.subject_inputs, np.stack([zscore(x)] * 16), 1e-5)
    assert without.subject_inputs is None


def test_four_devices_equal_one_with_gaps_short_recordings_and_targets():
    rng, recordings = np.random.default_rng(0), []
    for length in (5, 20, 70):
        x = rng.normal(size=(length, 5)).astype("f")
        valid = rng.random(length) < 0.9
        recordings.append(Recording("", x[:, :3], valid, tuple("abc"), 15, x[:, 3:], attributes={"subject": length}))
    dataset, results = Dataset(recordings, []), []
    experiment = Experiment.of(load_config("hugadb_multiscale", SMALL), dataset, dataset_stats(dataset))
    for devices in (Devices(4, devices=jax.devices()[:1]), Devices(4)):
        step, state = stepper(experiment, devices), devices.place([experiment.init(0)])
        for number in (1, 2):
            state, metrics = step(state, number)
        results.append((metrics, devices.fetch(state)[0].variables.params["codebook"]))
    assert np.isfinite(results[0][0]["loss"])
    assert_trees_close(*results, 1e-3)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root = tmp_path_factory.mktemp("multiscale")
    return mc.train("hugadb_multiscale", root / "run", {**SMALL, "data.source": write_hugadb(root / "files")})


def test_every_row_gets_a_causal_code_which_a_stream_repeats_and_which_decodes(model):
    x = hugadb_table(0, 4500)[:, :36]  # more than one chunk of frames
    codes, stream = model.encode(x), model.stream()
    assert codes.shape == (4500,)
    assert len(set(codes)) > 1
    np.testing.assert_array_equal(model.encode(x[:1001]), codes[:1001])
    streamed = np.concatenate([stream.push(part) for part in np.split(x, [1, 2, 7, 300])])
    assert np.mean(streamed == codes) > 0.995
    assert model.decode(codes).shape == x.shape


def test_scores_are_at_the_full_rate_and_beside_the_engineered_inputs(model):
    results = mc.probe(model.workdir.path)
    table = pd.read_csv(model.workdir.predictions / "HuGaDB_v2_various_01_00.csv")
    assert table["label"].tolist() == ["walking"] * 26 + ["up by elevator"] * 27  # 26 is within a frame of four rows
    accuracy = results.features["trained model"].scores["decoded"]["accuracy"]
    assert accuracy == pytest.approx(100 * np.mean(table["label"] == table["prediction"]))
    assert {"untrained model", "raw inputs", "engineered inputs"} < set(results.features)
    codes = model.encode(hugadb_table(1, 53)[:, :36]).tolist()
    assert results.usage["run_length"] == pytest.approx(53 / len(list(groupby(codes))))
    assert results.usage["codes_in_use"] == len(set(codes))


def test_a_grouping_across_subjects_is_the_same_when_read_back_or_refitted(model, tmp_path):
    x, first = hugadb_table(0, 400)[:, :36], model.grouping(3, 0.1)
    model.save(tmp_path / "copy")
    stored = mc.load(tmp_path / "copy").grouping(3, 0.1)
    next((tmp_path / "copy/groups").glob("*groups3*")).unlink()
    refitted = mc.load(tmp_path / "copy").grouping(3, 0.1)
    assert first.projection.axes.shape == (8, 3)
    for other in (stored, refitted):
        assert_trees_close(other, first, 1e-6)
    assert set(model.segment(x, 3, 0.1)) <= {0, 1, 2}


def test_a_probe_can_be_given_fewer_labels_after_training(model):
    results = mc.probe(model.workdir.path, {"data.labelled": 0.5})
    assert json.loads(model.workdir.probe.read_text())["settings"]["data.labelled"] == 0.5
    assert "label_free" not in results.features["trained model"].scores


def test_few_labels_are_the_share_asked_for_and_include_the_rare_class():
    def recording(label):
        return Recording("", np.zeros((3, 1)), np.ones(3, bool), ("x",), 1, labels=np.full(3, label))

    kept = with_few_labels([recording(label) for label in [0] * 39 + [1] + [UNLABELLED] * 20], 0.05)
    assert len(kept) == 60
    assert sorted(r.labels[0] for r in kept if r.labels is not None) == [0, 1]
