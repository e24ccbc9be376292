import shutil
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from skeleton_files import body, ntu_text, write_ntu, write_nwucla

from mocode_jax import MocodeError
from mocode_jax.data.clips import Clips
from mocode_jax.data.preprocessing.clip import ClipPreprocessing
from mocode_jax.data.recording import Layout, clip_recording
from mocode_jax.data.stats import dataset_stats
from mocode_jax.datasets import ntu, nwucla
from mocode_jax.datasets.loading import load_dataset
from mocode_jax.datasets.ntu import NtuConfig
from mocode_jax.datasets.ntu.files import read_skeletons
from mocode_jax.datasets.nwucla import NwuclaConfig
from mocode_jax.io.table import Table

POINT = Layout(1, 1, 2)
NTU_TEXT = ntu_text([{7: x} for x in body(0, frames=2)])


def standard_clip(values, layout, frames):
    return ClipPreprocessing.published(layout)(Table("", values), frames)


def names(recordings):
    return [recording.name for recording in recordings]


@given(st.integers(0, 2**32 - 1))
def test_a_skeleton_is_the_same_from_any_camera_and_is_not_mirrored(seed):
    x, rng = body(seed, joints=20), np.random.default_rng(seed)
    moved = x @ Rotation.random(rng=rng).as_matrix() + rng.normal(size=3)
    clip, other = (standard_clip(y.reshape(6, -1), nwucla.LAYOUT, 6).reshape(x.shape) for y in (x, moved))
    np.testing.assert_allclose(other, clip, atol=1e-4)
    hips, spine, across = clip[0, 0], clip[0, 1], clip[0, 12] - clip[0, 16]
    np.testing.assert_allclose([*hips, *spine[:2], across[1]], 0, atol=1e-5)
    assert min(spine[2], across[0]) > 0
    np.testing.assert_allclose(
        np.linalg.det(clip[:, 1:4] - clip[:, :1]), np.linalg.det(x[:, 1:4] - x[:, :1]), atol=1e-3
    )


def test_short_clips_repeat_and_long_ones_are_thinned():
    ramp = np.arange(10.0).repeat(2).reshape(10, 2)
    assert standard_clip(ramp[:3], POINT, 7)[:, 0].tolist() == [0, 1, 2, 0, 1, 2, 0]
    assert standard_clip(ramp, POINT, 4)[:, 0].tolist() == [0, 3, 6, 9]


def test_an_epoch_repeats_no_clip():
    clips = Clips([clip_recording("", np.full((1, 2), i), POINT, 1, 0) for i in range(14)])
    first, second = (
        np.ravel([clips.batch(0, step, 4).inputs[:, 0, 0] for step in steps]) for steps in ((3, 4, 5), (6, 7, 8))
    )
    assert len(set(first)) == len(set(second)) == 12
    assert (first != second).any()


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\n\n"])
def test_ntu_keeps_the_two_bodies_that_move_most_through_every_quirk(newline):
    lively, calm, chair = body(1, motion=0.5), body(2, motion=0.1), body(3, motion=0.001)
    a, b, c = (72057594037931101 + i for i in range(3))
    assert float(a) == float(b) == float(c)
    frames = [
        {},
        {c: chair[1], a: lively[1]},
        {b: calm[2], c: chair[2], a: lively[2]},
        {a: lively[3] * np.nan, b: calm[3]},
        {c: chair[4]},
        {a: lively[5], b: calm[5]},
    ]
    clip = read_skeletons(ntu_text(frames).replace("\n", newline).encode())
    np.testing.assert_allclose(clip, np.stack([lively[[1, 2, 2, 5]], calm[[2, 2, 3, 5]]], axis=1), rtol=1e-6)
    assert np.isnan(read_skeletons(NTU_TEXT.encode())[:, 1]).all()


@given(st.integers(0, len(NTU_TEXT) - 3))
def test_a_cut_ntu_file_is_refused(length):
    with pytest.raises(MocodeError):
        read_skeletons(NTU_TEXT[:length].encode())


@pytest.mark.parametrize("start", ["", "-1.#IND ", "# "])
def test_a_damaged_ntu_joint_is_refused(start):
    lines = NTU_TEXT.splitlines()
    lines[8] = start + lines[8].split(" ", 1)[1]
    with pytest.raises(MocodeError):
        read_skeletons("\n".join(lines).encode())


def test_ntu_protocols(tmp_path):
    clips = a, b, c, d, e = (
        "S001C001P001R001A001",
        "S001C002P003R001A060",
        "S002C003P038R002A002",
        "S018C001P045R001A061",
        "S019C002P044R001A120",
    )
    source = tmp_path / "downloads"
    shutil.make_archive(source / "nturgbd_skeletons_s001_to_s017", "zip", write_ntu(tmp_path / "first", clips[:3]))
    with pytest.raises(MocodeError, match="both skeleton archives"):
        load_dataset(NtuConfig(source=str(source), actions="120"), 32)
    shutil.make_archive(source / "nturgbd_skeletons_s018_to_s032", "zip", write_ntu(tmp_path / "second", clips[3:]))
    for actions, protocol, split, expected in [
        ("60", "subject", "test", ([a, c], [b])),
        ("60", "view", "test", ([b, c], [a])),
        ("120", "setup", "test", ([c, d], [a, b, e])),
        ("120", "subject", "validation", ([c, d], [a])),
        ("120", "subject", "test", ([a, c, d], [b, e])),
    ]:
        dataset = load_dataset(NtuConfig(source=str(source), actions=actions, protocol=protocol, split=split), 32)
        assert (names(dataset.train), names(dataset.held_out)) == expected
    assert [dataset.classes[clip.label] for clip in dataset.held_out] == ["A060", "A120"]
    assert len(ntu.TRAINING_PERFORMERS) == 53


def test_ntu_names_what_it_cannot_use(tmp_path, caplog):
    good, empty, cut = (f"S001C001P001R001A00{i}" for i in (1, 2, 3))
    write_ntu(tmp_path, [good])
    (tmp_path / f"{empty}.skeleton").write_text(ntu_text([{}, {}]))
    (tmp_path / f"{cut}.skeleton").write_text(NTU_TEXT[:900])
    with pytest.raises(MocodeError, match=rf"{cut} \(it is cut off\)"):
        load_dataset(NtuConfig(source=str(tmp_path)), 32)
    (tmp_path / "NTU_RGBD_samples_with_missing_skeletons.txt").write_text(f"Some prose.\r\n\r\n{cut}\r\n")
    assert names(load_dataset(NtuConfig(source=str(tmp_path)), 32).train) == [good]
    assert f"nobody was tracked: {empty}" in caplog.text


def test_ntu_clips_stay_on_disk(tmp_path):
    text, count = ntu_text([{1: x} for x in body(0, frames=100)]), 200
    for i in range(count):
        (tmp_path / f"S001C001P001R{i:03}A001.skeleton").write_text(text)
    config = NtuConfig(source=str(tmp_path))
    load_dataset(config, 32)
    tracemalloc.start()
    stats = dataset_stats(load_dataset(config, 32))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert stats.frames == 32 * count
    assert peak < 100 * count * 150 * 4 / 5


def test_nwucla_views_labels_and_damage(tmp_path):
    write_nwucla(tmp_path)
    test, validation = (load_dataset(NwuclaConfig(source=str(tmp_path), split=s), 32) for s in ("test", "validation"))
    parts = (test.train, test.held_out, validation.train, validation.held_out)
    assert [{name[-1] for name in names(part)} for part in parts] == [{"1", "2"}, {"3"}, {"1"}, {"2"}]
    assert [clip.label for clip in test.held_out] == [0, 0, 1, 1]
    np.testing.assert_allclose(
        test.train[1].values, standard_clip(body(1, 5, 20).reshape(5, 60), nwucla.LAYOUT, 32), atol=1e-5
    )
    file = tmp_path / "a01_s01_e00_v02.json"
    for text in (file.read_text()[:-40], '{"skeletons": [[[1, 2, 3]]], "label": 1}', '{"skeletons": [], "label": 1}'):
        file.write_text(text)
        with pytest.raises(MocodeError, match=file.name):
            load_dataset(NwuclaConfig(source=str(tmp_path)), 32)


def test_the_real_nwucla(real_data):
    dataset = load_dataset(NwuclaConfig(source=str(real_data("nwucla.tar.xz"))), 32)
    known = {clip.values.tobytes() for clip in dataset.train}
    assert (len(dataset.train), len(dataset.held_out)) == (1020, 464)
    assert sum(clip.values.tobytes() in known for clip in dataset.held_out) == 95
