import pickle
import tarfile
import warnings
from pathlib import Path

import c3d
import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import hugadb_table, hugadb_text

import mocode_jax as mc

VALUES = np.random.default_rng(0).normal(0, 3, (40, 3)).round(3)
CLEAN = pd.DataFrame({"time": np.arange(40) / 50, "acc_x": VALUES[:, 0], "acc_y": VALUES[:, 1], "knee": VALUES[:, 2]})
TEXT = CLEAN.to_csv(index=False)


def read(folder, content, name="walk.csv", **options):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    (table,) = mc.read(folder / name, **options)
    return table


@given(
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), ("|", "."), (" ", ".")]),
    st.sampled_from(
        ["", "Walking trial\n", "Subject 3, 2026-01-02\n\n", "# rate: 50\n", "Export{0}{0}{0}\n", "Gain{0}2\n"]
    ),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(["", "\n", "{0}{0}{0}\n"]),
    st.booleans(),
    st.booleans(),
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path_factory, style, title, ending, blank, mark, upper):
    separator, decimal = style
    lines = CLEAN.to_csv(index=False, sep=separator, decimal=decimal).splitlines(keepends=True)
    lines[0] = lines[0].upper() if upper else lines[0]
    blank = blank.format(separator)
    text = "\ufeff" * mark + title.format(separator) + "".join([*lines[:9], blank, *lines[9:], blank])
    table = read(tmp_path_factory.mktemp("csv"), text.replace("\n", ending))
    assert [name.lower() for name in table.channels] == ["acc_x", "acc_y", "knee"]
    np.testing.assert_array_equal(table.values, VALUES.astype("f"))
    np.testing.assert_array_equal(table.times, CLEAN["time"])


def test_times_counters_labels_and_text_are_no_channels(tmp_path):
    frame = CLEAN.assign(Frame=range(40), Subject=7, Activity=[1] * 20 + [2] * 20, comment="fine, thanks", phase=3)
    table = read(tmp_path, frame.to_csv())
    assert table.channels == ("acc_x", "acc_y", "knee", "phase")
    assert (table.labels[[0, -1]].tolist(), table.attributes) == (["1", "2"], {"subject": "7"})
    assert read(tmp_path, frame.to_csv(), label_column="Phase").labels[0] == "3"
    assert read(tmp_path, CLEAN.to_csv(index=False, header=False)).values.shape == (40, 3)


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("Time (ms)", CLEAN["time"] * 1000),
        ("timestamp_us", CLEAN["time"] * 1e6),
        ("timestamp", 1_767_225_600_000 + 20 * np.arange(40)),
        ("t", 1_767_225_600 + CLEAN["time"]),
        ("DateTime", pd.date_range("2026-03-01 23:59:59.5", periods=40, freq="20ms")),
        ("Time", pd.date_range("2026-03-01 23:59:59.5", periods=40, freq="20ms").strftime("%d/%m/%Y %H:%M:%S.%f")),
        ("Time", pd.date_range("2026-03-01 23:59:59.5", periods=40, freq="20ms").strftime("%H:%M:%S.%f")),
        ("time", np.arange(40) // 5 / 10),
    ],
)
def test_clocks_of_every_kind_give_seconds(tmp_path, name, column):
    times = read(tmp_path, pd.DataFrame({name: column, "x": VALUES[:, 0]}).to_csv(index=False)).times
    np.testing.assert_allclose(times - times[0], CLEAN["time"], atol=1e-6)


def rows_of(*columns, ending=""):
    return "".join(",".join(map(str, row)) + f"{ending}\n" for row in zip(*columns, strict=True))


A, B, ROWS = VALUES[:, 0], VALUES[:, 1], np.arange(40)


@pytest.mark.parametrize(
    ("text", "rate", "channels", "step"),
    [
        ("a,b,c\n" + rows_of(A, B, B, ending=","), None, ("a", "b", "c"), None),
        ("0,1\n" + rows_of(A, B), None, None, None),
        ("time,1,2\n" + rows_of(ROWS / 50, A, B), None, ("1", "2"), 0.02),
        ("t,a,i,S,N\n" + rows_of(ROWS / 50, A, B, B, B), None, ("a", "i", "S", "N"), 0.02),
        ("a,activity\n" + rows_of(A, B), None, ("a", "activity"), None),
        ("t,a\n" + rows_of(ROWS + (ROWS > 30), A), 25, ("a",), 0.04),
        ("SampleTimeFine,a\n" + rows_of(100 * ROWS, A), 100, ("a",), 0.01),
        ("time,a\n" + rows_of(1_767_225_600 + 5 * ROWS, A), None, ("a",), 5),
        ("time,a,b\nms,uV,bpm\n" + rows_of(ROWS / 4, A, B), None, ("a", "b"), 0.00025),
        ("time,a\n" + rows_of(ROWS // 5 / 5 + ROWS % 5 * 1e-4, A), None, ("a",), 0.04),
        (pd.DataFrame({"a": A}, pd.date_range("2026", periods=40, freq="20ms")).to_csv(), None, ("a",), 0.02),
        ("time,a\n" + rows_of(pd.to_timedelta(20 * ROWS, "ms"), A), None, ("a",), 0.02),
        ("date,a\n" + rows_of(["2026-01-02"] * 40, A), 50, ("a",), None),
        ("a,b,visibility0,x0,y0\n" + rows_of(A, B, ROWS * 0 + 1, A, B), None, ("a", "b", "x0", "y0"), None),
    ],
    ids=range(14),
)
def test_the_habits_of_loggers_and_libraries(tmp_path, text, rate, channels, step):
    table = read(tmp_path, text, rate=rate)
    np.testing.assert_array_equal(table.values[:, 0], A.astype("f"))
    assert table.channels == channels
    assert table.times is None if step is None else np.median(np.diff(table.times)) == pytest.approx(step)


def test_a_gap_that_pandas_wrote_keeps_its_length(tmp_path):
    frame = CLEAN.drop(columns="time").mask(CLEAN["time"].between(0.2, 0.39), axis=0)
    np.testing.assert_array_equal(read(tmp_path, frame.to_csv(index=False)).values, frame.to_numpy("f"))


def test_missing_values_keep_their_rows(tmp_path):
    table = read(tmp_path, "a,b\n-,-\nNaN,NaN\n#DIV/0!,2\n1,\n−3,4\n5,6\n")
    np.testing.assert_array_equal(np.isnan(table.values), [[1, 1], [1, 0], [0, 1], [0, 0], [0, 0]])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "x,y\n", "no rows of numbers"),
        ("a.csv", TEXT[:-14], "cut off: line 41 has 2 values"),
        ("a.csv", TEXT.replace("0.2,", "0.2,1,"), "line 12 has 5 values"),
        ("a.csv", TEXT + "0.8,1,oops,2\n", "line 42 has 'oops'"),
        ("a.csv", rows_of([*A[1:], "oops"], B, B), "line 40 has 'oops'"),
        ("a.csv", TEXT + "0.1,1,1,2\n", "goes back at line 42"),
        ("a.csv", TEXT.replace("acc_y", "ACC_X"), "two columns are called"),
        ("a.csv", TEXT.encode("utf-16"), "not UTF-8"),
        ("a.csv", "x\n1,5\n2,25\n", "decimal commas"),
        ("a.csv", "subject,x\n1,0.5\n2,0.7\n", "several subjects"),
        ("a.csv", "track,x\n" + "m,0.5\nf,0.7\n" * 20, "alternate between m, f"),
        ("a.npy", pickle.dumps([1]), "pickles are never loaded"),
        ("a.npz", b"PK\3\4 and no more", "damaged"),
        ("a.h5", b"\x89HDF", "damaged"),
        ("a.bvh", "HIERARCHY\nROOT a\n{", "damaged"),
        ("a.c3d", b"\2\x50" + bytes(100), "damaged"),
        ("a.xlsx", b"PK", "cannot be read"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, content, message):
    with pytest.raises(mc.MocodeError, match=f"{name}.*{message}"):
        read(tmp_path, content, name)


def test_numpy_files(tmp_path):
    np.save(tmp_path / "a.npy", VALUES.reshape(20, 3, 2))
    assert mc.read(tmp_path / "a.npy")[0].names[:3] == ("point_0_x", "point_0_y", "point_1_x")
    np.savez(tmp_path / "b.npz", data=VALUES, fps=50, labels=["sit"] * 40, channels=["a", "b", "c"], time=CLEAN["time"])
    (table,) = mc.read(tmp_path / "b.npz")
    assert (table.channels, table.rate, table.labels[0], table.times[1]) == (("a", "b", "c"), 50, "sit", 0.02)
    np.savez(tmp_path / "c.npz", walk=VALUES, run=VALUES[:9])
    assert [(table.name, len(table)) for table in mc.read(tmp_path / "c.npz")] == [("c_walk", 40), ("c_run", 9)]


def test_a_hugadb_file(tmp_path):
    table = read(tmp_path, hugadb_text(hugadb_table(0)), "HuGaDB_v2_various_07_00.txt")
    np.testing.assert_array_equal(table.values, hugadb_table(0)[:, :36])
    assert (table.rate, table.labels[0], table.attributes) == (60, "walking", {"subject": "7"})


@pytest.mark.parametrize("animals", [(), ("Mia", "Bo b")])
@pytest.mark.parametrize("form", ["csv", "table", "fixed"])
def test_deeplabcut_is_read_without_unpickling(tmp_path, monkeypatch, animals, form):
    levels = {
        "scorer": ["net"],
        "individuals": animals,
        "bodyparts": ["nose", "tail"],
        "coords": ["x", "y", "likelihood"],
    }
    levels = {name: list(level) for name, level in levels.items() if level}
    columns = pd.MultiIndex.from_product(levels.values(), names=levels)
    frame = pd.DataFrame(np.random.default_rng(0).uniform(size=(30, len(columns))), columns=columns)
    path = tmp_path / ("v.csv" if form == "csv" else "v.h5")
    frame.to_csv(path) if form == "csv" else frame.to_hdf(path, key="df_with_missing", format=form)
    for name in ("load", "loads", "Unpickler"):
        monkeypatch.setattr(pickle, name, None)
    tables = mc.read(path, confidence=0.3)
    assert [table.name for table in tables] == (["v_Mia", "v_Bo_b"] if animals else ["v"])
    assert tables[-1].channels == ("nose_x", "nose_y", "tail_x", "tail_y")
    x, _, likelihood = frame.to_numpy()[:, -3:].T
    np.testing.assert_allclose(tables[-1].values[:, 2], np.where(likelihood < 0.3, np.nan, x), rtol=1e-6)


def test_sleap(tmp_path):
    tracks = np.random.default_rng(0).uniform(size=(3, 2, 4, 10))
    tracks[1] = np.nan
    with h5py.File(tmp_path / "flies.h5", "w") as file:
        file.update(tracks=tracks, node_names=[b"a", b"b", b"c", b"d"], track_names=[b"f", b"none", b"m"])
        file["point_scores"] = np.broadcast_to(np.arange(10) > 0, (3, 4, 10)) * 0.9
    _, male = mc.read(tmp_path / "flies.h5")
    assert male.name == "flies_m"
    np.testing.assert_allclose(male.values[:, male.channels.index("c_y")], [np.nan, *tracks[2, 1, 2, 1:]], rtol=1e-6)


BVH = """HIERARCHY
ROOT hip
{
  OFFSET 0 0 0
  CHANNELS 6 Xposition Yposition Zposition Zrotation Xrotation Yrotation
  JOINT knee
  {
    OFFSET 0 -2 0
    CHANNELS 3 Zrotation Xrotation Yrotation
    End Site
    {
      OFFSET 0 -1 0
    }
  }
}
MOTION
Frames: 2
Frame Time: 0.01
0 5 0 0 0 0 0 0 0
1 5 0 90 0 0 90 0 0
"""


def test_bvh_angles_become_positions(tmp_path):
    table = read(tmp_path, BVH, "A.BVH")
    np.testing.assert_allclose(table.values, [[0, 5, 0, 0, 3, 0, 0, 2, 0], [1, 5, 0, 3, 5, 0, 3, 6, 0]], atol=1e-5)
    assert table.rate == pytest.approx(100)
    with pytest.raises(mc.MocodeError, match=r"b\.bvh"):
        read(tmp_path, BVH.replace("Frames: 2", "Frames: 3"), "b.bvh")


def test_c3d_markers_lose_their_subjects_prefix_and_keep_their_gaps(tmp_path):
    points = np.random.default_rng(0).uniform(1, 9, (200, 3, 5)).astype("f")
    points[..., 3:], points[5, 1, 3] = 0, -1
    writer = c3d.Writer(point_rate=100)
    writer.add_frames([(frame, np.zeros((0, 0))) for frame in points])
    writer.set_point_labels(["Ann:toe", "Ann:hip", "*2"])
    with (tmp_path / "a.c3d").open("wb") as file, warnings.catch_warnings(action="ignore"):
        writer.write(file)
    (table,) = mc.read(tmp_path / "a.c3d")
    points[5, 1] = np.nan
    assert (table.channels[::3], table.rate) == (("toe_x", "hip_x"), 100)
    np.testing.assert_allclose(table.values, points[:, :2, :3].reshape(200, 6), rtol=1e-6)
    with pytest.raises(mc.MocodeError, match=r"b\.c3d.*cut off"):
        read(tmp_path, (tmp_path / "a.c3d").read_bytes()[:-3000], "b.c3d")


def test_real_files(real_data, tmp_path):
    with tarfile.open(real_data("samples.tar.xz")) as archive:
        archive.extractall(tmp_path)
    shapes = {
        table.name: table.values.shape
        for path in tmp_path.rglob("*.*")
        if path.suffix != ".md"
        for table in mc.read(path)
    }
    flies = {f"sleap_flies.analysis_track_{i}": (3000, 26) for i in (0, 1)}
    others = {
        "cmu_01_01": (2752, 114),
        "deeplabcut_mouse": (7200, 12),
        "imu_short_walk": (16539, 6),
        "vicon": (580, 153),
    }
    assert shapes == flies | others


def test_a_marker_that_moves_forward_is_no_clock(tmp_path):
    file = Path(__file__).parent / "cases/headerless_forward_walk.csv"
    for rate in (None, 100):
        (table,) = mc.read(file, rate=rate)
        assert (table.values.shape, table.times) == ((40, 9), None)
    (table,) = mc.read(file, time_column="1")
    assert (table.values.shape, table.times[1] - table.times[0]) == ((40, 8), pytest.approx(0.004))
    assert read(tmp_path, rows_of(0.012 * ROWS, A, B)).values.shape == (40, 3)
    assert read(tmp_path, rows_of(ROWS / 50, A, B), rate=100).values.shape == (40, 3)
    assert read(tmp_path, rows_of(7 + ROWS / 50, A, B), rate=50).values.shape == (40, 2)
    assert read(tmp_path, "x,uhr\n" + rows_of(A, ROWS / 50), time_column="Uhr").times[1] == 0.02
