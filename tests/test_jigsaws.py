import csv
import json
import shutil

import numpy as np
import pytest
from jigsaws_download import trial, write_jigsaws
from tiny import MOTION_CODE, arguments, dataset_of
from tutorials import script_data

import mocode_jax as mc
from mocode_jax.cli import main
from mocode_jax.config import load_config
from mocode_jax.datasets.loading import fold_names
from mocode_jax.io.jigsaws import read_kinematics, read_meta, read_transcription

SMALL = {**MOTION_CODE, "train.steps": 4}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    root = write_jigsaws(tmp_path_factory.mktemp("jigsaws"), subjects="BD")
    write_jigsaws(root, "Knot_Tying", "BCD", (1, 2, 3))
    needles = write_jigsaws(tmp_path_factory.mktemp("needles"), "Needle_Passing")
    shutil.make_archive(root / "Needle_Passing", "zip", needles)
    return root


def fold(source, name, preset="jigsaws_paper", **more):
    return dataset_of(
        load_config(preset, {"data.source": source, "data.fold": name} | {f"data.{k}": v for k, v in more.items()})
    )


def test_trials_come_from_the_meta_file_and_a_missing_one_is_named(source, caplog):
    dataset = fold(source, "subject-c", task="Needle_Passing")
    assert [r.name[-4:] for r in dataset.train] == ["B001", "B002", "D001", "D002"]
    assert [r.name for r in dataset.held_out] == ["Needle_Passing_C001", "Needle_Passing_C002"]
    assert [dataset.recording_classes[r.label] for r in dataset.train[1:3]] == ["novice", "expert"]
    assert "6 of the 28 trials. Left out: Needle_Passing_D009 (no kinematics)" in dataset.caveat
    assert "Needle_Passing_D009" in caplog.text


def test_transcriptions_count_from_one_and_include_their_last_frame(source):
    recording = fold(source, "repetition-1").held_out[0]
    expected = trial("B", 1)[1] - 1
    expected[[0, 1, 2, 31, 32, *range(-5, 0)]] = -1
    np.testing.assert_array_equal(recording.labels, expected)


def test_the_fourteen_inputs_are_the_slave_arms_and_do_not_wrap(source):
    dataset = fold(source, "repetition-1")
    recording, values = dataset.held_out[0], trial("B", 1)[0]
    assert len(recording.channels) == 14
    assert len(fold(source, "repetition-1", "jigsaws").train[0].channels) == 20
    assert np.abs(np.diff(recording.values, axis=0)).max() < 0.2
    slaves = [*range(38, 50), 56, *range(57, 69), 75]
    np.testing.assert_allclose(
        dataset.preparation.inputs.backward(recording.values)[:, slaves], values[:, slaves], atol=1e-5
    )


def test_each_scheme_holds_out_every_trial_once_and_fits_on_the_rest(source):
    schemes = fold_names(load_config("jigsaws", {"data.source": source, "data.task": "knot_tying"}).data, 2)
    assert schemes == {"repetitions": [f"repetition-{i}" for i in "123"], "subjects": [f"subject-{s}" for s in "BCD"]}
    for names in schemes.values():
        datasets = [fold(source, name, task="knot_tying") for name in names]
        assert len({r.name for dataset in datasets for r in dataset.held_out}) == 9
        assert all(
            len({r.name for r in (*d.train, *d.held_out)}) == len(d.train) + len(d.held_out) == 9 for d in datasets
        )
        assert len({dataset.preparation.inputs.parts[1].usual for dataset in datasets}) == 3
    tuning = fold(source, "subject-D", task="knot_tying", split="validation")
    assert [{r.attributes["subject"] for r in part} for part in (tuning.train, tuning.held_out)] == [{"C"}, {"B"}]


def test_one_command_runs_both_schemes_and_the_nearest_neighbour_shows_the_leak(source, tmp_path, capsys):
    train = ["train", "--config", "jigsaws", "--workdir", str(tmp_path), f"data.source={source}", *arguments(SMALL)]
    assert (
        main([*train, "--workdir", str(tmp_path / "folds/subject-D"), "data.fold=subject-D"]) == 0
    )  # a job of its own
    assert main(train) == main(["probe", "--workdir", str(tmp_path)]) == 0
    assert "4 folds" not in (output := capsys.readouterr().out)
    assert output.count("2 folds, 4 recordings") == 2
    results = json.loads((tmp_path / "probe.json").read_text())["schemes"]
    leak = {
        name: x["features"]["nearest neighbour"]["scores"]["whole_recordings"]["accuracy"]
        for name, x in results.items()
    }
    assert leak == {"repetitions": 100, "subjects": 0}

    accuracies = []
    for file in (tmp_path / "predictions").glob("Suturing*"):
        rows = [row for row in csv.DictReader(file.read_text().splitlines()) if row["label"]]
        accuracies.append(100 * np.mean([row["label"] == row["prediction"] for row in rows]))
    assert len(accuracies) == 4
    scores = results["repetitions"]["features"]["trained model"]["scores"]
    assert scores["decoded"]["accuracy"] == pytest.approx(np.mean(accuracies))

    page = mc.report(tmp_path, groups=3).read_text()
    assert ["predictions" in x["layers"] for x in script_data(tmp_path / "report.html")["recordings"]] == [True] * 4
    assert "Leaving out subjects in turn" in page
    assert main([*train, "seed=1"]) == main([*train, "train.steps=2"]) == 1
    assert json.loads((tmp_path / "config.json").read_text())["train"]["steps"] == 4
    with pytest.raises(mc.MocodeError, match="a model for each fold"):
        mc.load(tmp_path)
    file = source / "Suturing/kinematics/AllGestures/Suturing_H002.txt"
    model = mc.load(tmp_path / "folds" / "subject-B")
    assert model.decode(model.encode(file)).shape == (96, 76)


def test_the_skill_network_learns_skill_and_is_probed_for_gestures(source, tmp_path):
    settings = {
        "train.steps": 30,
        "train.batch": 4,
        "train.frames": 64,
        "train.learning_rate": 1e-2,
        "probe.context": 5,
    }
    mc.train("jigsaws_skill", tmp_path, {"data.source": source, "data.fold": "repetition-1", **settings})
    scores = mc.probe(tmp_path).features["trained model"].scores
    assert scores["own_head"]["accuracy"] == 100
    assert scores["decoded"]["accuracy"] > 60


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_kinematics, b"1 2 3\n", "line 1 has 3 values"),
        (read_kinematics, b"1 " * 75 + b"x", "'x'"),
        (read_meta, b"Suturing_B001\tQ\t3", "no skill"),
        (lambda x: read_transcription(x, 9), b"1 5 G1\n6 9", "line 2 is not"),
        (lambda x: read_transcription(x, 9), b"0 5 G1", "line 1 is not"),
        (lambda x: read_transcription(x, 9), b"12 15 G1", "kinematics end at 9"),
    ],
)
def test_damage_is_named(reader, content, message):
    with pytest.raises(mc.MocodeError, match=message):
        reader(content)


def test_a_wrong_fold_or_task_is_named(source, tmp_path):
    with pytest.raises(mc.MocodeError, match=r"in data\.fold=subject-I\. The folds are subject-B, subject-D"):
        fold(source, "subject-I")
    with pytest.raises(mc.MocodeError, match=r"no whole trial of data\.task=knot_tying"):
        fold(write_jigsaws(tmp_path), "subject-B", task="knot_tying")
