"""Nothing that is scored may be trained on, and the table says where it is."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_files import gait_frame, write_gait
from test_own_data import labels_of, load

from mocode_jax import MocodeError
from mocode_jax.data.holdout import choose_split
from mocode_jax.evaluation.caveats import split_caveats
from mocode_jax.io.table import Table

CASES = Path(__file__).parent / "cases"


def names(recordings):
    return [recording.name for recording in recordings]


def test_a_recording_without_a_subject_is_named(tmp_path):
    (write_gait(tmp_path, seconds=5) / "people.csv").write_text("recording,subject\nwalk1,a\nwalk2,a\nwalk3,b\n")
    with pytest.raises(MocodeError, match=r"but not walk4.*data\.table"):
        load(tmp_path)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=8))
def test_whole_subjects_are_held_out_and_never_most_of_the_recordings(counts):
    owners = np.repeat(range(len(counts)), counts)
    tables = [
        Table(f"r{i}", np.ones((8, 1)), attributes={"subject": f"s{x}", "label": "a"}) for i, x in enumerate(owners)
    ]
    train, held_out = choose_split(tables, 0.25, divisible=True)(tables)
    assert 0 < len(held_out) <= len(train)
    assert not {t.attributes["subject"] for t in train} & {t.attributes["subject"] for t in held_out}


def test_what_is_held_out_is_said_with_its_reason(tmp_path, caplog):
    (write_gait(tmp_path, seconds=5) / "t.csv").write_text("recording,subject\nwalk1,a\nwalk2,a\nwalk3,a\nwalk4,b\n")
    assert names(load(tmp_path).held_out) == ["walk4"]
    (record,) = (record for record in caplog.records if "Held out" in record.message)
    assert record.levelname == "WARNING"  # Python shows those unasked
    assert "subject b, so that scores are of new subjects (walk4)" in record.message


def test_deeplabcuts_raw_and_filtered_files_are_one_recording(tmp_path):
    source = shutil.copytree(CASES / "dlc_raw_and_filtered", tmp_path / "source")
    lines = (source / "labels.csv").read_text().splitlines(keepends=True)
    (source / "labels.csv").write_text("".join(line for line in lines if "_filtered" not in line))
    labels = labels_of(load(source, rate=30))
    days = [f"day{day}DLC_resnet50_demoJan1shuffle1_1000_filtered" for day in (1, 2)]
    assert sorted(labels) == sorted([*days, *(f"{day}_end" for day in days)])
    assert labels[days[0]] + labels[f"{days[0]}_end"] == ["walk"] * 18 + ["turn"] * 21 + [""]


@pytest.mark.parametrize("name", ["{}_smooth.csv", "Copy of {}.csv", "smooth/{}.csv", "backup.csv"])
def test_a_twin_of_a_held_out_recording_is_not_trained_on(tmp_path, name):
    write_gait(tmp_path, range(1, 9))
    held = load(tmp_path).held_out[0].name
    twin, file = gait_frame(int(held[4:])).drop(columns="activity"), tmp_path / name.format(held)
    if "smooth" in name:
        twin.iloc[:, 1:] = twin.iloc[:, 1:].rolling(3, min_periods=1).mean()
    file.parent.mkdir(exist_ok=True)
    twin.to_csv(file, index=False)
    dataset = load(tmp_path)
    assert (len(dataset.train), len(dataset.held_out)) == (6, 3)
    assert held in names(dataset.held_out)


def test_raw_and_filtered_files_of_different_lengths_stay_on_one_side(tmp_path):
    for i in range(1, 9):
        gait_frame(i).to_csv(tmp_path / f"walk{i}_raw.csv", index=False)
        gait_frame(i)[2:].to_csv(tmp_path / f"walk{i}_filtered.csv", index=False)
    dataset = load(tmp_path)
    assert not {name[:5] for name in names(dataset.train)} & {name[:5] for name in names(dataset.held_out)}


def test_the_same_person_and_an_unseen_class_are_named(tmp_path):
    for i in range(1, 5):
        gait_frame(i).assign(subject="ann").to_csv(tmp_path / f"walk{i}.csv", index=False)
    assert "same person" in " ".join(split_caveats(load(tmp_path)))
    for i in range(1, 5):
        frame = gait_frame(i).assign(subject=i, activity=lambda x, i=i: np.where(x.index < 50 * (i == 1), "fall", "up"))
        frame.to_csv(tmp_path / f"walk{i}.csv", index=False)
    assert split_caveats(load(tmp_path)) == ["Never seen in training, so always scored as wrong: fall."]
    assert "same recordings that were trained on" in load(tmp_path / "walk1.csv").caveat
