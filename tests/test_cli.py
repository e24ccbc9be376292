import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import pytest
from tiny import MOTION_CODE, arguments, contents, write_hugadb

from mocode_jax.cli import main
from mocode_jax.training.workdir import Workdir

ROOT = Path(__file__).parents[1]


def train(source, workdir, *more):
    return [
        "train",
        "--config",
        "hugadb_small",
        *arguments(MOTION_CODE),
        "--workdir",
        str(workdir),
        f"data.source={source}",
        *more,
    ]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with a source and a finished run."""
    home = tmp_path_factory.mktemp("home")
    assert main(train(write_hugadb(home / "source"), home / "runs" / "one")) == 0
    return home


@pytest.fixture
def refused(capsys, home):
    """Runs a command that must fail cleanly, and returns its message."""

    def run(command, untouched=home):
        before = contents(untouched)
        assert main(command) == 1
        assert contents(untouched) == before
        (message,) = [line for line in capsys.readouterr().err.splitlines() if line.startswith("error: ")]
        return message

    return run


def test_probe_shows_baselines_and_writes_the_decoded_labels(home, monkeypatch, capsys):
    monkeypatch.chdir(home)
    assert main(["probe"]) == 0
    table = capsys.readouterr().out
    for words in ("trained model", "untrained model", "raw inputs", "Decoded", "Per frame", "87.5", "364", "F1@25"):
        assert words in table
    results = json.loads((home / "runs/one/probe.json").read_text())
    (file,) = (home / "runs/one/predictions").iterdir()
    rows = list(csv.DictReader(file.read_text().splitlines()))
    assert file.name == "HuGaDB_v2_various_01_00.csv"
    assert [int(row["frame"]) for row in rows] == list(range(53))
    assert (rows[0]["label"], rows[-1]["label"]) == ("walking", "up by elevator")
    accuracy = 100 * sum(row["label"] == row["prediction"] for row in rows) / 53
    assert results["features"]["trained model"]["scores"]["decoded"]["accuracy"] == pytest.approx(accuracy)
    assert results["features"]["raw inputs"]["scores"]["decoded"]["accuracy"] > 90


def test_bad_settings_create_nothing(home, refused):
    source, new = home / "source", home / "new"
    assert "Did you mean train.steps?" in refused(train(source, new, "train.step=3"))
    assert "model.codes=-1 is not possible" in refused(train(source, new, "model.codes=-1"))
    assert "train.batch=6 does not divide over 4 devices" in refused(train(source, new, "train.batch=6"))
    assert not new.exists()


def test_bad_sources_create_nothing(home, tmp_path, refused):
    new = home / "new"
    assert "data.source is not set" in refused(train("", new))
    assert f"{tmp_path / 'absent'} does not exist" in refused(train(tmp_path / "absent", new))
    assert f"{tmp_path} holds no file named like" in refused(train(tmp_path, new))
    assert "nothing to train on" in refused(train(write_hugadb(tmp_path, [1]), new))
    file = write_hugadb(tmp_path) / "HuGaDB_v2_various_09_00.txt"
    file.write_bytes(file.read_bytes()[:2000])
    assert f"{file.name} in {tmp_path}: the file is cut off" in refused(train(tmp_path, new))
    assert not new.exists()


def test_another_run_is_never_overwritten(home, tmp_path, refused):
    source, run = home / "source", home / "runs" / "one"
    assert "seed is 0 there and 1 here" in refused(train(source, run, "seed=1"))
    assert "different training recordings" in refused(train(write_hugadb(tmp_path / "other", (1, 9)), run))
    (tmp_path / "metrics.jsonl").write_text("mine")
    assert "has metrics.jsonl but no run of ours" in refused(train(source, tmp_path), tmp_path)
    (tmp_path / "config.json").write_text("{}")
    assert "not in a format" in refused(train(source, tmp_path), tmp_path)


def test_a_moved_source_is_the_same_run(home, tmp_path):
    run = shutil.copytree(home / "runs" / "one", tmp_path / "run")
    archive = shutil.make_archive(tmp_path / "download", "zip", home / "source")
    assert main(train(archive, run)) == 0
    assert main(train("", run)) == 0
    assert json.loads((run / "config.json").read_text())["data"]["source"] == archive


def test_running_out_of_memory_is_one_message_and_leaves_the_directory_usable(home, tmp_path, monkeypatch, refused):
    with monkeypatch.context() as patch:
        patch.setattr(
            "mocode_jax.training.experiment.Experiment.init", lambda *_: jax.numpy.zeros((2**25, 2**25)).item(0)
        )
        assert "out of memory" in refused(train(home / "source", tmp_path, "train.batch=4096"))
    assert main(train(home / "source", tmp_path)) == 0


def test_a_new_probe_removes_only_its_own_stale_predictions(tmp_path):
    workdir = Workdir(tmp_path)
    workdir.write_predictions({"old": "", "kept": ""})
    workdir.probe.write_text('{"predictions": ["old", "kept"]}')
    (workdir.predictions / "mine.csv").touch()
    workdir.write_predictions({"kept": "", "new": ""})
    assert sorted(file.stem for file in workdir.predictions.iterdir()) == ["kept", "mine", "new"]


def test_probe_refuses_what_would_mislead(home, tmp_path, refused):
    probe = ["probe", "--workdir", str(home / "runs" / "one")]
    assert "data.split was fixed by training" in refused([*probe, "data.split=validation"])
    assert "nothing to score" in refused([*probe, f"data.source={write_hugadb(tmp_path / 'a', (5, 9, 10, 11))}"])
    assert "different training recordings" in refused([*probe, f"data.source={write_hugadb(tmp_path / 'b', (1, 5))}"])
    assert "holds no run" in refused(["probe", "--workdir", str(tmp_path)])


def test_damage_to_every_checkpoint_is_named(home, tmp_path, refused):
    run = shutil.copytree(home / "runs" / "one", tmp_path / "run")
    for file in contents(run / "checkpoints"):
        if "variables" in file.parts:
            file.write_bytes(b"")
    assert "checkpoints/4 cannot be read" in refused(["probe", "--workdir", str(run)])


@pytest.mark.parametrize(("script", "words"), [("train.py", ["--config", "demo_motion_code", "x=1"]), ("probe.py", [])])
def test_the_scripts_fail_with_one_line(tmp_path, script, words):
    result = subprocess.run([sys.executable, ROOT / script, *words], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("error: ")
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("mocode_jax.cli", {"jax", "numpy"}),
        (
            "mocode_jax.ops, mocode_jax.nn, mocode_jax.models.multiscale, mocode_jax.models.mcae",
            {"optax", "orbax", "scipy", "pandas", "matplotlib", "tensorflow_datasets"},
        ),
        (
            "mocode_jax.api.training, mocode_jax.evaluation.probing",
            {"tensorflow_datasets", "matplotlib", "pandas", "av"},
        ),
    ],
)
def test_imports_stay_light(modules, unwanted):
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "mocode_jax" in loaded
    assert not unwanted.intersection(loaded)


@pytest.mark.parametrize(("batch", "chosen", "expected"), [(6, "", 2), (3, "", 1), (6, "3", 3)])
def test_cores_become_devices_if_they_divide_the_batch_and_nobody_has_said_otherwise(batch, chosen, expected):
    code = "import os; os.sched_getaffinity = lambda _: range(4); from mocode_jax.process import split_cores; "
    code += f"split_cores({batch}); import jax; print(jax.device_count())"
    environment = {**os.environ, "JAX_PLATFORMS": "cpu", **({"JAX_NUM_CPU_DEVICES": chosen} if chosen else {})}
    assert int(subprocess.check_output([sys.executable, "-c", code], env=environment)) == expected
