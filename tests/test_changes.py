"""A run whose data, weights or derived files have changed since it was trained."""

import dataclasses
import os
import shutil

import jax
import numpy as np
import pandas as pd
import pytest
from own_files import gait_frame
from sklearn.metrics import normalized_mutual_info_score
from test_storage import Bucket, bucket  # noqa: F401
from tiny import MOTION_CODE, contents, matched_scores

import mocode_jax as mc
from mocode_jax.cli import main
from mocode_jax.datasets.gait import CHANNELS
from mocode_jax.evaluation.stored import read_results
from mocode_jax.reports import reporting

NEW = gait_frame(9)
X = NEW[list(CHANNELS)].to_numpy()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A probed run. Its recordings lie inside it, so that a copy has its own."""
    run = tmp_path_factory.mktemp("changes") / "run"
    (run / "source").mkdir(parents=True)
    for i in range(1, 5):
        gait_frame(i).assign(subject=f"s{i}").to_csv(run / f"source/walk{i}.csv", index=False)
    train(run)
    mc.probe(run)
    return run


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


@pytest.fixture
def page(monkeypatch):
    """The text of a report, without the figures that take most of its time."""
    monkeypatch.setattr(reporting, "_study_figures", lambda *_: ())
    monkeypatch.setattr(reporting, "curves_figure", lambda _: reporting.Figure())
    monkeypatch.setattr(reporting, "_graphml", lambda _: ())
    return lambda run, overrides=None: mc.report(run, overrides, groups=3).read_text()


def train(run):
    return mc.train("recordings_motion_code", run, {**MOTION_CODE, "data.source": run / "source"})


def edit(file, change):
    change(pd.read_csv(file)).to_csv(file, index=False)


def sides(run):
    timelines = mc.study(run).timelines
    return [[t.recording.name for t in timelines if t.held_out == side] for side in (False, True)]


def test_renamed_and_added_files_leave_the_split_as_it_was(run):
    (run / "source/walk1.csv").rename(run / "source/zz.csv")
    (run / "source/walk3.csv").rename(run / "source/walk1.csv")
    NEW.to_csv(run / "source/added.csv")
    NEW.to_csv(run / "source/walk4.tsv", sep="\t")
    (run / "source/broken.csv").write_text("time,a\n0,1\n1,2,3\n2,4\n")
    assert sides(run) == [["walk2", "walk1", "walk4"], ["zz"]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda source: edit(source / "walk2.csv", lambda x: x.assign(subject="s3")), "walk2 has another subject"),
        (lambda source: edit(source / "walk2.csv", lambda x: x.assign(time=2 * x["time"])), "walk2 changed"),
        (lambda source: (source / "walk2.csv").rename(source / "walk2b.csv"), "walk2 is now called walk2b"),
        (lambda source: NEW.to_csv(source / "more.csv"), "more is new"),
    ],
    ids=["subject", "times", "name", "added"],
)
def test_training_resumes_only_on_the_same_recordings(run, change, message):
    change(run / "source")
    with pytest.raises(mc.MocodeError, match=message):
        train(run)


def test_a_file_that_was_saved_again_in_another_style_is_the_same(run):
    table = pd.read_csv(file := run / "source/walk2.csv")
    table.assign(time=1000 * table["time"]).rename(columns={"time": "Time (ms)"}).to_csv(file, sep=";", decimal=",")
    assert train(run).step == 8


@pytest.mark.parametrize(("name", "column"), [("walk1", "activity"), ("walk2", "activity"), ("walk1", "left_hip")])
def test_scores_go_when_labels_or_held_out_recordings_are_edited(run, page, name, column):
    edit(run / f"source/{name}.csv", lambda x: x.assign(**{column: np.roll(x[column], 30)}))
    text = page(run)
    assert "raw inputs" not in text
    assert "have changed since" in text


def test_damaged_derived_files_are_rebuilt(run, page):
    expected, derived = mc.load(run).segment(X, 3), [run / "probe.json", run / "predictions/walk1.csv"]
    before = [file.read_bytes() for file in derived]
    for file in (*(run / "groups").iterdir(), derived[0]):
        os.truncate(file, file.stat().st_size // 2)
    np.testing.assert_array_equal(mc.load(run).segment(X, 3), expected)
    mc.probe(run)
    derived[1].write_bytes(b"".join(before[1].splitlines(keepends=True)[:50]))
    assert "raw inputs" in page(run)
    assert derived[1].read_bytes() == before[1]


def test_the_label_free_score_is_that_of_the_files_that_segment_writes(original, tmp_path):
    recordings = [pd.read_csv(file) for file in sorted((original / "source").iterdir())]
    truth = np.unique(pd.concat(recordings)["activity"], return_inverse=True)[1]
    files = mc.segment(original, original / "source", tmp_path, int(truth.max()) + 1)
    truths = np.split(truth, np.cumsum(list(map(len, recordings)))[:-1])
    scores = matched_scores(truths, [pd.read_csv(file)["group"].to_numpy() for file in files])
    groups = pd.concat(map(pd.read_csv, files))["group"]
    scores["nmi"] = 100 * normalized_mutual_info_score(truth, groups)
    scores["purity"] = 100 * pd.crosstab(groups.to_numpy(), truth).max(axis=1).sum() / len(truth)
    results = read_results(mc.load(original).workdir)
    assert results.features["trained model"].scores["label_free"] == pytest.approx(scores)


def test_by_subject_reaches_the_groups(run):
    assert mc.load(run).grouping(3).projection is not None
    config = run / "config.json"
    config.write_text(config.read_text().replace('"by_subject": true', '"by_subject": false'))
    assert mc.load(run).grouping(3).projection is None


def test_an_unfinished_run_is_used_only_on_request(run, tmp_path, capsys):
    shutil.rmtree(run / "checkpoints/8")
    for command in (["encode"], ["segment", "--groups", "2"]):
        words = [*command, "--workdir", str(run), "--out", str(tmp_path / command[0]), str(run / "source/walk1.csv")]
        assert main(words) == 1
        assert "is unfinished, at step 4 of 8" in capsys.readouterr().err
        assert not (tmp_path / command[0]).exists()
        assert main([*words, "--unfinished"]) == 0


def test_a_changed_model_is_saved_and_grouped_as_it_is(original, tmp_path):
    model, before = mc.load(original), contents(original)
    params = {**model.variables.params, "codebook": model.variables.params["codebook"][::-1]}
    params["encoder"] = jax.tree.map(lambda x: 1.5 * x, params["encoder"])
    changed = dataclasses.replace(model, variables=model.variables._replace(params=params))
    changed.save(tmp_path / "new")
    saved, groups = mc.load(tmp_path / "new"), len(np.load(next(original.glob("groups/*_groups*")))["centres"])
    np.testing.assert_array_equal(saved.encode(X), changed.encode(X))
    np.testing.assert_array_equal(saved.grouping(groups).centres, changed.grouping(groups).centres)
    assert (saved.encode(X) != model.encode(X)).any()
    assert not (tmp_path / "new/probe.json").exists()
    assert contents(original) == before
    assert train(tmp_path / "new").checksum == saved.checksum


def test_a_model_is_saved_from_memory_when_its_directory_has_gone(run, tmp_path):
    model = mc.load(run)
    shutil.rmtree(run)
    model.save(tmp_path / "new")
    np.testing.assert_array_equal(mc.load(tmp_path / "new").encode(X), model.encode(X))


def test_latents_of_an_earlier_run_are_renewed(original, tmp_path):
    np.save(tmp_path / "walk1.latents.npy", np.zeros(3))
    mc.encode(original, file := original / "source/walk1.csv", tmp_path)
    expected = mc.load(original).encode(file, details=True).latents
    np.testing.assert_array_equal(np.load(tmp_path / "walk1.latents.npy"), expected)


def test_outputs_and_saved_models_go_to_a_bucket(original, bucket, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        (file,) = mc.encode(original, original / "source/walk1.csv", "gs://bucket/codes")
    mc.load(original).save("gs://bucket/run")
    assert file.read_text().startswith("frame,time,code\n")
    assert bucket.stats() == mc.load(original).stats
    assert any("run/checkpoints/8/" in name for name in Bucket.store)
    assert list(tmp_path.iterdir()) == []


def test_a_foreign_file_is_refused_until_forced(run, tmp_path, capsys):
    edit(file := run / "source/walk1.csv", lambda x: x.assign(left_knee=0.0))
    words = ["encode", "--workdir", str(run), "--out", str(tmp_path / "out"), str(file)]
    assert main(words) == 1
    assert "walk1.csv: left_knee is stuck" in capsys.readouterr().err
    assert main([*words, "--force"]) == 0
    with pytest.raises(mc.MocodeError, match=r"(?s)left_knee is stuck.*data\.force"):
        mc.probe(run)
    assert (mc.load(run).encode(100 * X, force=True) >= 0).all()


def test_a_glitch_changes_the_codes_and_groups_of_its_own_moment_alone(original):
    model, x = mc.load(original), X.copy()
    x[300, 2] = 1e30
    away = np.abs(np.arange(len(x)) - 300) > 45
    np.testing.assert_array_equal(model.encode(x)[away], model.encode(X)[away])
    np.testing.assert_array_equal(model.segment(x, 3)[away], model.segment(X, 3)[away])
    assert (model.stream().push(x) == model.encode(x)).mean() > 0.99
