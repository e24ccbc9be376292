"""Named test subjects and cross-validation, on any dataset."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_files import gait_frame
from tiny import GAIT, MOTION_CODE, assert_trees_close, dataset_of

import mocode_jax as mc
from mocode_jax.config import load_config
from mocode_jax.data.folds import fold_splits, folds
from mocode_jax.sweeps.grid import trial_settings
from mocode_jax.sweeps.plan import plan

SUBJECTS = ("Ann", "b/2", "c-3")


def write_subjects(folder):
    folder.mkdir()
    for i, subject in enumerate(SUBJECTS):
        gait_frame(i, 12).assign(subject=subject).to_csv(folder / f"walk{i}.csv", index=False)
    return folder


def subjects(**settings):
    dataset = dataset_of(
        load_config("demo_motion_code", {"data.seconds": 1, **{f"data.{k}": v for k, v in settings.items()}})
    )
    return [sorted({r.attributes["subject"] for r in part}) for part in (dataset.train, dataset.held_out)]


@given(st.lists(st.text("ab/.-1 %", min_size=1, max_size=3), min_size=2, max_size=9), st.integers(0, 3))
def test_folds_hold_out_each_recording_once_keep_subjects_whole_and_have_safe_names(owners, count):
    tables = [mc.Table(str(i), np.zeros((1, 1)), attributes={"subject": x}) for i, x in enumerate(owners)]
    if count == 1 or len(set(owners)) < max(2, count):
        return
    every = folds(tables, "subjects", count)
    assert sorted(int(name) for split in every.values() for name in split.names) == list(range(len(tables)))
    assert len(every) == (count or len(set(owners)))
    for name, split in every.items():
        train, held_out = ({t.attributes["subject"] for t in part} for part in split(tables))
        assert not train & held_out
        assert "/" not in name
        assert fold_splits(tables, name, count)[0] == split


def test_named_subjects_and_folds_replace_the_protocol_of_a_benchmark():
    assert subjects(subjects=5, test_subjects="02,5") == [[1, 3, 4], [2, 5]]
    assert subjects(subjects=5, test_subjects=[2, 5], split="validation") == [[3, 4], [1]]
    assert subjects(subjects=5, fold="subject-5", split="validation") == [[2, 3, 4], [1]]
    tuning = subjects(subjects=7, fold="subjects-2", folds=3, test_subjects=1, split="validation")
    assert tuning == [[2, 4, 5, 7], [3, 6]]
    with pytest.raises(mc.MocodeError, match="names 9, and the subjects are 1, 2, 3, 4"):
        subjects(subjects=4, test_subjects=9)
    with pytest.raises(mc.MocodeError, match="all recordings need one"):
        subjects(fold="site-1")


def test_a_sweep_runs_every_fold_and_takes_test_subjects_as_one_value(tmp_path):
    grid = {**GAIT, "data.fold": "subjects", "data.test_subjects": "[1,2]", "seed": "[0,1]"}
    trials = plan(trial_settings("demo_motion_code", grid)[0], "demo_motion_code", tmp_path)
    assert sorted(trial.config.data.fold for trial in trials) == ["subject-3", "subject-3", "subject-4", "subject-4"]
    assert {trial.config.data.test_subjects for trial in trials} == {("1", "2")}


def test_a_sweep_over_folds_averages_its_baselines_over_them_too(tmp_path):
    grid = {**GAIT, "data.fold": "subjects", "data.folds": 2, "data.test_subjects": 1}
    ranking = mc.sweep("demo_motion_code", tmp_path, grid)
    each = [json.loads(file.read_text())["scores"]["raw inputs"]["accuracy"] for file in tmp_path.glob("baselines*")]
    assert len(set(each)) == 2
    assert ranking.baselines["raw inputs"]["accuracy"] == pytest.approx(np.mean(each))


def test_a_folder_is_cross_validated_and_its_scores_are_those_of_the_pooled_tables(tmp_path):
    source = write_subjects(tmp_path / "files")
    run, settings = source / "run", {**MOTION_CODE, "data.source": source, "data.force": True}
    models = mc.train("recordings", run, {**settings, "data.fold": "subjects"})
    assert list(models) == ["subject-Ann", "subject-b%2F2", "subject-c-3"]
    gait_frame(9, 12).assign(subject="late").to_csv(source / "walk9.csv", index=False)
    results = mc.probe(run)
    table = pd.concat(map(pd.read_csv, sorted((run / "predictions").iterdir())))
    accuracy = results.schemes["subjects"].features["trained model"].scores["decoded"]["accuracy"]
    assert accuracy == pytest.approx(100 * np.mean(table["label"] == table["prediction"]))
    assert results.counts == {"folds": 3, "recordings": 3, "frames": len(table)}
    assert "walk2" not in results.caveat
    assert json.loads((run / "probe.json").read_text())["schemes"]["subjects"]["counts"] == results.counts
    assert mc.study(run / "folds/subject-Ann").timelines[0].predictions is not None


def test_labels_and_held_out_files_of_a_folder_never_reach_training(tmp_path):
    settings = {**MOTION_CODE, "data.test_subjects": "ann"}
    first = mc.train("recordings", tmp_path / "one", {**settings, "data.source": write_subjects(tmp_path / "a")})
    source, rng = write_subjects(tmp_path / "b"), np.random.default_rng(0)
    for file in source.iterdir():
        frame = pd.read_csv(file)
        frame["activity"] = rng.choice(["x", "y"], len(frame))
        if file.name == "walk0.csv":
            frame.iloc[:, 1:7] = 7 * frame.iloc[::-1, 1:7].to_numpy() + 100
        frame.to_csv(file, index=False)
    second = mc.train("recordings", tmp_path / "two", {**settings, "data.source": source})
    assert_trees_close(second.variables, first.variables, 0)
    assert (second.stats.inputs, second.stats.preprocessing) == (first.stats.inputs, first.stats.preprocessing)
