"""From a folder of files to a dataset."""

import numpy as np
import pandas as pd
import pytest
from own_files import gait_frame, stretches, write_gait
from tiny import dataset_of

from mocode_jax import MocodeError
from mocode_jax.config import load_config, read_settings, resolve
from mocode_jax.settings.fields import DataSize


def load(source, preset="recordings", **settings):
    return dataset_of(
        load_config(preset, {f"data.{key}": value for key, value in {"source": source, **settings}.items()})
    )


def labels_of(dataset):
    return {
        r.name: np.array([*dataset.classes, ""])[r.frame_labels].tolist() for r in (*dataset.train, *dataset.held_out)
    }


def test_without_labels_nothing_is_held_out(tmp_path):
    dataset = load(write_gait(tmp_path, labels=False))
    assert (len(dataset.train), len(dataset.held_out), dataset.classes, dataset.train[0].rate) == (4, 0, (), 30)


@pytest.mark.parametrize("form", ["one file", "european", "a file each"])
def test_a_file_of_stretches_labels_as_a_column_does(tmp_path, form):
    expected, source = labels_of(load(write_gait(tmp_path / "a"))), write_gait(tmp_path / "b", labels=False)
    tables = {f"walk{i}": stretches(gait_frame(i)) for i in range(1, 5)}
    joined = pd.concat([table.assign(file=f"{name}.csv") for name, table in tables.items()])
    if form == "one file":
        joined.to_csv(source / "notes.csv", index=False)
    elif form == "european":
        text = joined.rename(columns={"start": "Start (s)", "stop": "End (s)"}).to_csv(
            index=False, sep=";", decimal=","
        )
        (tmp_path / "l.csv").write_text(f"\ufeffMy labels;;;\n\n{text};;;\n")
    else:
        for name, table in tables.items():
            table.to_csv(source / f"{name}_labels.csv", index=False)
    assert labels_of(load(source, labels=tmp_path / "l.csv" if form == "european" else "")) == expected


def test_a_table_gives_subjects_and_nothing_is_fitted_on_the_held_out_one(tmp_path):
    source = write_gait(tmp_path)
    (source / "people.csv").write_text(
        "Recording,Subject,Label\nwalk1,bo,well\nwalk2,al,ill\nWALK3.csv,al,ill\nwalk4,cy,ill\n"
    )
    dataset = load(source)
    assert [(r.name, dataset.recording_classes[r.label]) for r in dataset.held_out] == [
        ("walk2", "ill"),
        ("walk3", "ill"),
    ]
    gait_frame(2).assign(left_hip=1e6).to_csv(source / "walk2.csv", index=False)
    assert load(source).preparation.inputs == dataset.preparation.inputs
    tuning = load(source, split="validation")
    assert [[r.name for r in part] for part in (tuning.train, tuning.held_out)] == [["walk4"], ["walk1"]]


def test_a_named_file_of_labels_replaces_every_column_of_labels(tmp_path):
    (file := tmp_path / "few.csv").write_text("recording,start,stop,label\nwalk1,0,1,first\nwalk2,0,2,second\n")
    found = pd.Series(np.concatenate([*labels_of(load(write_gait(tmp_path / "walks"), labels=file)).values()]))
    assert found.value_counts().drop("").to_dict() == {"first": 30, "second": 60}


def test_labels_that_differ_in_case_are_one(tmp_path):
    source = write_gait(tmp_path)
    expected = load(source).classes
    (source / "walk2.csv").write_text((source / "walk2.csv").read_text().upper())
    assert [name.lower() for name in load(source).classes] == list(expected)


def test_files_of_one_name_are_told_apart_by_their_folders(tmp_path):
    for folder in ("ann", "bob"):
        write_gait(tmp_path / folder, [1], labels=False)
    (tmp_path / "ann" / "._walk1.csv").write_bytes(b"\0")
    (tmp_path / "notes.txt").write_text("It rained.")
    assert [r.name for r in load(tmp_path).train] == ["ann_walk1", "bob_walk1"]
    (tmp_path / "t.csv").write_text("file,subject\nann/walk1.csv,a\nbob\\walk1,b\n")
    assert [r.attributes["subject"] for r in load(tmp_path).train] == ["a", "b"]
    (tmp_path / "t.csv").write_text("file,subject\nwalk1,a\n")
    with pytest.raises(MocodeError, match="walk1 could be any of"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "odd.csv",
            gait_frame(9).rename(columns={"left_knee": "left_nee"}).to_csv(),
            r"odd\.csv has no channel left_knee\. If left_nee",
        ),
        ("bare.csv", gait_frame(9).drop(columns="time").to_csv(index=False), r"bare\.csv has no times.*data\.rate"),
        ("walk1.tsv", gait_frame(9).to_csv(sep="\t"), "differ, and have one name"),
        ("l.csv", "start,stop,label\n0,1,a\n", "names none of the recordings"),
        ("l.csv", "file,start,stop,label\nwalk1,600,900,a\n", "line 2 starts at 600.*in seconds"),
        ("l.csv", "file,start,stop,label\nwalk1,0,5,a\nwalk1,3,9,b\n", "line 3 overlaps"),
        ("l.csv", "file,start,stop,label\nwalk1,0,soon,a\n", "line 2 has 'soon'"),
    ],
    ids=range(7),
)
def test_mistakes_in_the_folder_are_named(tmp_path, name, text, message):
    (write_gait(tmp_path, [1, 2]) / name).write_text(text)
    with pytest.raises(MocodeError, match=message):
        load(tmp_path)


@pytest.mark.parametrize(
    ("preset", "rate", "frames", "expected"),
    [
        ("recordings_motion_code", 30, 1800, (45, 150, 128, 400)),
        ("recordings_motion_code", 60, 2_160_000, (90, 300, 512, 2938)),
        ("recordings", 30, 1800, (12, 120, 64, 1000)),
        ("recordings", 60, 2_160_000, (24, 240, 256, 1000)),
    ],
)
def test_sizes_follow_the_data(preset, rate, frames, expected):
    config = resolve(read_settings(preset), "", DataSize(rate, frames, 0))
    assert (config.model.encoder_window, config.train.frames, config.model.codes, config.train.steps) == expected


def test_an_automatic_batch_is_a_multiple_of_the_devices():
    assert resolve(read_settings("clips"), "", DataSize(1, 99, 30, devices=4)).train.batch == 28


def test_clips_come_to_one_place_size_and_length(tmp_path):
    rng = np.random.default_rng(0)
    clips = rng.normal(size=(8, 1, 4, 2)) + rng.normal(0, 0.1, (8, 11, 4, 2)).cumsum(1)
    np.savez(tmp_path / "near.npz", x=clips, y=[0, 1] * 4)
    np.savez(tmp_path / "far.npz", x=1000 * clips @ [[0, 1], [-1, 0]] + 5000, y=[0, 1] * 4)
    near, far = (load(tmp_path / f"{name}.npz", "clips") for name in ("near", "far"))
    assert (near.train[0].values.shape, len(near.held_out), near.classes) == ((32, 8), 2, ("0", "1"))
    np.testing.assert_allclose(far.held_out[0].values, near.held_out[0].values, atol=1e-3)


def test_a_switch_and_a_channel_that_only_rises_are_learned_from(tmp_path):
    frame = gait_frame(1).assign(foot_switch=lambda x: x.index // 40 % 2, distance=lambda x: x.index**1.1, fog_label=1)
    frame.to_csv(tmp_path / "walk.csv", index=False)
    assert load(tmp_path).train[0].channels[6:] == ("foot_switch", "distance")


def test_every_file_is_read_or_named(tmp_path, caplog):
    (write_gait(tmp_path, [1], labels=False) / "walk1.csv").rename(tmp_path / "licence_test_drive.csv")
    for name in ("a.mat", "b.slp", "c.parquet", "LICENSE.txt"):
        (tmp_path / name).write_text("Version 2, 2004\n1 2 3\nand so on, at length, in words")
    assert [recording.name for recording in load(tmp_path).train] == ["licence_test_drive"]
    assert [name for name in ("a.mat", "b.slp", "c.parquet", "LICENSE.txt") if name not in caplog.text] == []
