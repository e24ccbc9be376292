import csv
import runpy
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow_datasets as tfds
from hypothesis import given
from hypothesis import strategies as st
from tiny import contents, hugadb_table, hugadb_text, matched_scores, write_hugadb

from mocode_jax import MocodeError
from mocode_jax.datasets.hugadb import HugadbConfig
from mocode_jax.datasets.loading import load_dataset
from mocode_jax.io.hugadb import read_hugadb

TABLE = hugadb_table(0, frames=4)
TEXT = hugadb_text(TABLE)
SAVED_AS = {
    "clean": TEXT,
    "CRLF": TEXT.replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + TEXT,
    "commas": TEXT.replace("\t", ","),
    "semicolons and empty rows": TEXT.replace("\t", ";").replace("\n", "\n;;;\n\n"),
    "upper case": TEXT.upper(),
    "a title": "Gait, session 3\n" + TEXT,
    "no comments": TEXT.split("\n", 3)[3],
    "no last newline": TEXT.rstrip(),
    "a column of notes": "".join(f"{line}\tnote\n" for line in TEXT.splitlines()),
    "columns reversed": "\n".join("\t".join(line.split("\t")[::-1]) for line in TEXT.splitlines()[3:]),
}


def load(source, **settings):
    return load_dataset(HugadbConfig(source=str(source), **settings), 32)


def subjects(recordings):
    return [recording.attributes["subject"] for recording in recordings]


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(form):
    values, labels = read_hugadb(SAVED_AS[form].encode())
    np.testing.assert_array_equal(values, TABLE[:, :36])
    assert labels.tolist() == [0, 0, 9, 9]


def test_a_value_beyond_the_sensors_range_is_clipped_not_wrapped():
    table = TABLE.copy()
    table[1, 24] = 1306072
    assert read_hugadb(hugadb_text(table).encode())[0][1, 24] == 32767


@given(st.integers(0, len(TEXT) - 1) | st.just(len(TEXT) - 2))
def test_a_cut_file_is_refused_or_gives_whole_true_rows(length):
    try:
        values, labels = read_hugadb(TEXT[:length].encode())
    except MocodeError:
        return
    np.testing.assert_array_equal(values, TABLE[: len(values), :36])
    whole = TEXT[length - 1] == "\n" or TEXT[length] == "\n"
    assert whole or len(values) == 3  # "1", cut from the first "10", is a label like the one before
    assert not whole or labels.tolist() == [0, 0, 9, 9][: len(values)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[:-30], "cut off: line 8"),
        (TEXT[:-2], "cut off in the last value of line 8"),
        (TEXT.replace("\t10\n", "\t13\n"), "line 7 has activity 13"),
        (TEXT.replace("\t1\n", "\tnan\n"), "line 5 has 'nan'"),
        (TEXT.replace("\t1\n", "\t1.5\n"), "line 5 has '1.5'"),
        (TEXT.replace("gyro_lt_z", "other"), "gyro_lt_z"),
        (TEXT.replace(f"\n{TABLE[1, 0]}\t", "\n#N/A\t"), "line 6 has '#N/A'"),
        ("", "names the columns"),
    ],
    ids=range(8),
)
def test_damage_is_named(text, message):
    with pytest.raises(MocodeError, match=message):
        read_hugadb(text.encode())


@pytest.mark.parametrize("form", ["folder", "zip", "xztar"])
def test_folders_and_archives_give_the_files_values_and_the_protocol(tmp_path, form):
    write_hugadb(tmp_path / "download" / "Data")
    (tmp_path / "download" / "._HuGaDB_v2_various_01_00.txt").write_bytes(b"\0")
    source = tmp_path / "download"
    source = source if form == "folder" else shutil.make_archive(tmp_path / "archive", form, source)
    test, validation = load(source), load(source, split="validation")
    assert (subjects(test.train), subjects(test.held_out)) == ([5, 9, 10, 11], [1])
    assert (subjects(validation.train), subjects(validation.held_out)) == ([9, 10, 11], [5])
    np.testing.assert_array_equal(test.held_out[0].values, hugadb_table(1, 53)[:, :36])
    assert test.classes[test.held_out[0].labels[-1]] == "up by elevator"


def test_a_folder_that_holds_the_archive_is_a_source(tmp_path):
    shutil.make_archive(tmp_path / "clone" / "HumanGaitDataBase", "zip", write_hugadb(tmp_path / "files"))
    (tmp_path / "clone" / "unrelated.zip").write_text("not read")
    assert subjects(load(tmp_path / "clone").train) == [5, 9, 10, 11]


def test_versions_are_never_mixed(tmp_path):
    write_hugadb(tmp_path, (12, 13), stem="HuGaDB_v1_sitting_in_car")
    assert subjects(load(tmp_path).train) == [12, 13]
    with pytest.raises(MocodeError, match="no file of version 2"):
        load(tmp_path, version="2")
    write_hugadb(tmp_path, (9,))
    assert (subjects(load(tmp_path).train), subjects(load(tmp_path, version="1").train)) == ([9], [12, 13])


def test_prepared_data_is_reused_but_never_stale(tmp_path):
    source, cache = write_hugadb(tmp_path / "source", (9,)), tmp_path / "cache"
    load(source, cache=str(cache))
    written = {path: path.stat().st_mtime_ns for path in contents(cache) if path.name != ".lock"}
    load(source, cache=str(cache))
    assert all(path.stat().st_mtime_ns == time for path, time in written.items())
    (file,) = source.iterdir()
    file.write_text(file.read_text().replace("\t1\n", "\t2\n"))  # the same name and size
    assert load(source, cache=str(cache)).train[0].labels[0] == 1


def test_a_copy_of_a_file_counts_once_and_a_conflicting_one_is_refused(tmp_path):
    write_hugadb(tmp_path / "a", (9,))
    (copy,) = write_hugadb(tmp_path / "b", (9,)).iterdir()
    assert len(load(tmp_path).train) == 1
    copy.write_text(TEXT)
    with pytest.raises(MocodeError, match=r"a/HuGaDB.* and .*b/HuGaDB.* differ"):
        load(tmp_path)


@pytest.mark.parametrize("form", ["zip", "xztar", "gztar", "tar"])
def test_a_cut_archive_is_refused(tmp_path, form):
    archive = Path(shutil.make_archive(tmp_path / "archive", form, write_hugadb(tmp_path / "source")))
    length = archive.stat().st_size // 2
    if form == "tar":  # exactly between two files
        with tarfile.open(archive) as tar:
            length = tar.getmembers()[-1].offset
    archive.write_bytes(archive.read_bytes()[:length])
    with pytest.raises(MocodeError, match="not a complete zip or tar archive"):
        load(archive)


def test_the_tfds_entry_point_builds_from_a_manual_dir(tmp_path):
    script = Path(__file__).parents[1] / "datasets" / "hugadb" / "hugadb_dataset_builder.py"
    builder = runpy.run_path(str(script))["Hugadb"](data_dir=tmp_path / "prepared", file_format="array_record")
    download = tfds.download.DownloadConfig(manual_dir=write_hugadb(tmp_path / "source"), try_download_gcs=False)
    builder.download_and_prepare(download_config=download)
    assert sorted(example["subject"] for example in builder.as_data_source(split="full")) == [1, 5, 9, 10, 11]


def test_the_real_download_and_the_scores_of_smq_on_it(real_data):
    dataset = load(real_data("hugadb.tar.xz"))
    truths = {recording.name: recording.labels for recording in [*dataset.train, *dataset.held_out]}
    assert (len(dataset.train), len(dataset.held_out), sum(map(len, truths.values()))) == (295, 69, 1_137_986)

    clusters = {name: np.zeros(len(truth), int) for name, truth in truths.items()}
    for row in csv.DictReader(real_data("smq_predictions.csv").read_text().splitlines()):
        clusters[row["recording"]][int(row["start"]) : int(row["stop"])] = int(row["cluster"])
    scores = matched_scores(list(truths.values()), list(clusters.values()))
    del scores["macro_recall"]
    assert list(scores.values()) == pytest.approx([41.99, 36.16, 38.50, 31.54, 24.30], abs=0.005)
