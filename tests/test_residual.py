"""Residual codes: their objective, and a run from unlabelled files to tokens, groups and labels."""

import shutil

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from own_files import gait_frame, stretches, write_gait
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from tiny import RESIDUAL, assert_trees_close, matched_scores, stepper

import mocode_jax as mc
from mocode_jax.cli import main
from mocode_jax.config import load_config
from mocode_jax.data.dataset import Dataset
from mocode_jax.data.recording import Recording
from mocode_jax.data.stats import dataset_stats
from mocode_jax.datasets.gait import CHANNELS
from mocode_jax.models.residual.contrast import ContrastConfig, contrastive_terms
from mocode_jax.ops import residual_quantize
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment

NEW = gait_frame(9, 120)
X = NEW[list(CHANNELS)].to_numpy()


@settings(max_examples=10)
@given(st.integers(0, 2**32 - 1))
def test_each_level_takes_the_code_nearest_to_what_is_left(seed):
    rng = np.random.default_rng(seed)
    x, codebooks = rng.normal(size=(9, 2)).astype("f"), rng.normal(size=(3, 5, 2)).astype("f")
    (sums, codes), total = jax.jit(residual_quantize)(x, codebooks), np.zeros_like(x)
    for level, codebook in enumerate(codebooks):
        total += codebook[nearest := cdist(x - total, codebook).argmin(1)]
        np.testing.assert_array_equal(codes[:, level], nearest)
        np.testing.assert_allclose(sums[level], total, atol=1e-6)


def test_the_contrastive_terms_equal_a_loop_over_tokens():
    rng = np.random.default_rng(0)
    views, descriptions, valid = (
        rng.normal(size=(2, 4, 6, 3)).astype("f"),
        rng.normal(size=(4, 2)).astype("f"),
        np.ones((4, 6), bool),
    )
    views /= np.linalg.norm(views, axis=-1, keepdims=True)
    valid[1, 3:] = False
    batch = mc.Batch(views[0], valid, np.zeros(4, int), np.arange(4))
    found = jax.jit(lambda views: contrastive_terms(views, descriptions, batch, ContrastConfig(0.5, 1, 2)))(views)
    infonce, neighbours = [], []
    for i, t in zip(*np.nonzero(valid), strict=True):
        logits = views[1] @ views[0, i, t] / 0.5
        total = logsumexp([logits[j, s] for j in range(4) for s in (0, 2, 4) if j // 2 == i // 2 and valid[j, s]])
        infonce.append(total - np.mean([logits[i, s] for s in (0, 2, 4) if abs(s - t) <= 1 and valid[i, s]]))
        others = [j for j in (0, 2, 3) if j // 2 != i // 2]
        neighbours.append(total - logits[others[cdist(descriptions[[i]], descriptions[others]).argmin()], t - t % 2])
    assert_trees_close(found, {"infonce": np.mean(infonce), "neighbours": np.mean(neighbours)})


def test_four_devices_equal_one_with_gaps_short_recordings_and_targets():
    rng, recordings = np.random.default_rng(0), []
    for length in (5, 40, 170):
        x, valid = rng.normal(size=(length, 5)).astype("f"), rng.random(length) < 0.9
        recordings.append(Recording("", x[:, :3], valid, tuple("abc"), 20, x[:, 3:], attributes={"subject": length}))
    dataset, results = Dataset(recordings, []), []
    config = load_config("recordings", RESIDUAL | {"model.stride": 2, "train.frames": 60})
    experiment = Experiment.of(config, dataset, dataset_stats(dataset))
    for devices in (Devices(8, devices=jax.devices()[:1]), Devices(8)):
        step, state = stepper(experiment, devices), devices.place([experiment.init(0)])
        for number in (1, 2):
            state, metrics = step(state, number)
        results.append((metrics, devices.fetch(state)[0].variables.statistics))
    assert np.isfinite(results[0][0]["loss"])
    assert_trees_close(*results, 1e-3)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root = tmp_path_factory.mktemp("residual")
    sizes = {"model.width": 24, "model.hidden": 32, "model.codes": 32, "model.bitrate": 400, "train.batch": 32}
    source = write_gait(root / "walks", labels=False, seconds=80)
    return mc.train("recordings", root / "run", RESIDUAL | sizes | {"train.steps": 120, "data.source": source})


@pytest.fixture
def run(model, tmp_path):
    return shutil.copytree(model.workdir.path, tmp_path / "run")


def test_codes_are_causal_and_a_stream_repeats_them_across_gaps(model):
    x = X.copy()
    x[500:531] = np.nan
    codes, stream = model.encode(x), model.stream()
    assert np.flatnonzero(codes < 0).tolist() == list(range(507, 531))
    np.testing.assert_array_equal(model.encode(x[:1001]), codes[:1001])
    streamed = np.concatenate([stream.push(part) for part in np.split(x, [1, 2, 3, 7, 300, 508, 509, 530, 531, 532])])
    np.testing.assert_array_equal(streamed < 0, codes < 0)
    assert np.mean(streamed == codes) > 0.995
    faster = model.stream(rate=60)
    streamed = np.concatenate([faster.push(row) for row in X[:100].repeat(2, axis=0)])
    assert np.mean(streamed == model.encode(X[:100].repeat(2, axis=0), rate=60)) > 0.95


def test_each_level_gives_back_more_of_the_motion(model):
    tokens, codes = model.tokenize(X), model.encode(X)
    assert (tokens.shape[1], model.token_rate) == (8, 10)
    np.testing.assert_array_equal(tokens[: len(codes[::3]), 0], codes[::3])
    explained = [1 - np.mean((model.detokenize(tokens[:, :n])[: len(X)] - X) ** 2) / X.var(0).mean() for n in (1, 3, 8)]
    assert 0.1 < explained[0] < explained[1] < explained[2]
    assert explained[2] > 0.93
    np.testing.assert_allclose(model.decode(codes)[:-3], model.detokenize(tokens[:, :1])[: len(X) - 3], atol=1e-3)


@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5])
def test_the_tokens_cover_every_row(model, rows):
    assert rows <= len(model.detokenize(tokens := model.tokenize(X[:rows]))) < rows + 3
    assert model.detokenize(tokens, times=np.arange(rows) / 30).shape == (rows, 6)


def test_tokens_in_a_gap_come_back_as_nan_and_bad_ones_are_refused(model):
    x = X[:301].copy()
    x[100:160] = np.nan
    missing = np.flatnonzero(np.isnan(model.detokenize(tokens := model.tokenize(x))[:, 0]))
    assert missing.tolist() == list(range(109, 160))
    assert len(model.detokenize(tokens, rate=60)) == 602
    for bad in (tokens[:, 0], tokens + 32, tokens + 0.5, np.tile(tokens, 2), tokens[:0]):
        with pytest.raises(mc.MocodeError, match="1 to 8 levels"):
            model.detokenize(bad)
    with pytest.raises(mc.MocodeError, match="run past"):
        model.detokenize(tokens[:5], times=np.arange(100) / 30)


def test_details_have_a_row_for_each_row(model):
    details = model.encode(X[:500], details=True)
    assert details.latents.shape == details.segment_means.shape == model.embed(X[:500]).shape == (500, 24)
    assert np.mean(cdist(details.latents, model.codebook).argmin(1) == details.codes) > 0.99
    assert set(np.flatnonzero(details.keyframes) % 3) == {0}


def test_groups_follow_a_new_persons_activities_and_are_kept(model):
    groups, truth = model.segment(X, 6), pd.factorize(NEW["activity"])[0]
    assert matched_scores([truth], [groups])["accuracy"] > 75
    np.testing.assert_array_equal(mc.load(model.workdir.path).segment(X, 6), groups)


def label_file(folder, subjects, count, names=None):
    rows = pd.concat(stretches(gait_frame(i, 80)).assign(recording=f"walk{i}") for i in subjects)
    rows.groupby("label").head(count).replace(names or {}).to_csv(folder / "few.csv", index=False)
    return f"data.labels={folder / 'few.csv'}"


def test_one_segment_of_each_class_labels_a_new_file(run, tmp_path, capsys):
    NEW.assign(**{name: NEW[name].mask(NEW.index.isin(range(40, 70))) for name in CHANNELS}).drop(
        columns="activity"
    ).to_csv(tmp_path / "new.csv", index=False)
    predict = ["predict", "--workdir", str(run), "--out", str(tmp_path / "out"), str(tmp_path / "new.csv")]
    assert main(predict) == 1
    assert "has no classifier. Run `mocode probe" in capsys.readouterr().err
    names = {"hopping": '=HOP("a,b")'}
    assert main(["probe", "--workdir", str(run), label_file(tmp_path, range(1, 5), 1, names)]) == 0
    assert main(predict) == main(predict) == 0

    table, model = pd.read_csv(tmp_path / "out/new.csv"), mc.load(run)
    assert list(table) == ["frame", "time", "label", "probability"]
    assert np.mean(table["label"] == NEW["activity"].replace("hopping", "'" + names["hopping"])) > 0.6
    labels, probabilities = model.predict(tmp_path / "new.csv"), model.predict_proba(tmp_path / "new.csv")
    known = labels != ""
    assert np.flatnonzero(~known).tolist() == np.flatnonzero(table["label"].isna()).tolist() == list(range(47, 70))
    assert len(model.classes) == 6
    np.testing.assert_array_equal(model.classes[probabilities[known].argmax(1)], labels[known])
    np.testing.assert_allclose(probabilities[known].sum(1), 1, atol=1e-5)
    np.testing.assert_allclose(table["probability"], probabilities.max(1), atol=1e-4)

    model.save(tmp_path / "copy")
    np.testing.assert_array_equal(mc.load(tmp_path / "copy").predict(tmp_path / "new.csv"), labels)
    with pytest.raises(mc.MocodeError, match="for other weights"):
        model.with_params(jax.tree.map(lambda x: 2 * x, model.variables.params)).predict(X)


def test_labels_that_cannot_be_scored_still_give_a_classifier_unless_they_are_of_one_class(run, tmp_path):
    (file := tmp_path / "few.csv").write_text("recording,start,stop,label\nwalk1,1,3,first\nwalk1,20,22,second\n")
    assert "Nothing was scored" in str(mc.probe(run, {"data.labels": file}))
    assert mc.load(run).predict(gait_frame(1, 80).drop(columns="activity"))[[60, 630]].tolist() == ["first", "second"]
    assert "Nothing was scored" in mc.report(run, groups=3).read_text()
    file.write_text("recording,start,stop,label\nwalk1,1,3,first\n")
    with pytest.raises(mc.MocodeError, match="of one class"):
        mc.probe(run, {"data.labels": file})


def test_labels_of_whole_recordings_give_every_row_the_same(run, tmp_path):
    (file := tmp_path / "table.csv").write_text("recording,label\nwalk1,old\nwalk2,young\nwalk3,old\nwalk4,young\n")
    mc.probe(run, {"data.table": file})
    found = [set(mc.load(run).predict(gait_frame(i, 80).drop(columns="activity"))) for i in range(1, 5)]
    assert found == [{"old"}, {"young"}, {"old"}, {"young"}]
