"""Nothing is lost to a signal, a damaged checkpoint, a full disk or another machine."""

import errno
import os
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from tiny import GAIT, MULTISCALE, arguments, assert_trees_close, contents, logged

import mocode_jax as mc
from mocode_jax.cli import main
from mocode_jax.training import checkpoints
from mocode_jax.training.experiment import Experiment

HERE = Path(__file__).parent


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    mc.train("demo_motion_code", workdir := tmp_path_factory.mktemp("run"), GAIT)
    return workdir


def assert_same_run(workdir, finished, tolerance=0):
    assert_trees_close(mc.load(workdir).variables, mc.load(finished).variables, tolerance)
    assert_trees_close(logged(workdir), logged(finished), tolerance)


def test_sigterm_saves_at_once_and_the_run_continues_on_any_device_count(
    finished, tmp_path, monkeypatch, capsys, request
):
    batch, settings = Experiment.batch, {**GAIT, "train.checkpoint_every": 100}

    def signalling(self, seed, step, share):
        if step == 3:
            os.kill(os.getpid(), signal.SIGTERM)
        return batch(self, seed, step, share)

    with monkeypatch.context() as patch:
        patch.setattr(Experiment, "batch", signalling)
        assert (
            main(["train", "--config", "demo_motion_code", "--workdir", str(tmp_path / "a"), *arguments(settings)])
            == 143
        )
    assert 1 < (step := mc.load(tmp_path / "a").step) == logged(tmp_path / "a")[-1]["step"] < 7
    assert f"saved after step {step}" in capsys.readouterr().err
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    mc.train("demo_motion_code", tmp_path / "a", settings)
    assert_same_run(tmp_path / "a", finished)
    request.getfixturevalue("one_device")
    mc.train("demo_motion_code", tmp_path / "b", settings)
    assert_same_run(tmp_path / "b", finished, 2e-4)


@pytest.mark.parametrize("damage", ["emptied", "a changed byte"])
def test_a_damaged_newest_checkpoint_gives_way_to_the_one_before(finished, tmp_path, caplog, damage):
    run = shutil.copytree(finished, tmp_path / "run")
    file, content = max(contents(run / "checkpoints/8/variables").items(), key=lambda item: len(item[1]))
    middle = len(content) // 2
    file.write_bytes(
        b"" if damage == "emptied" else content[:middle] + bytes([content[middle] ^ 4]) + content[middle + 1 :]
    )
    assert mc.load(run).step == 4
    assert "checkpoints/8 cannot be read" in caplog.text
    mc.train("demo_motion_code", run, GAIT)
    assert_same_run(run, finished)
    assert len(list(run.glob("damaged-8-*"))) == 1


def test_a_full_disk_leaves_the_last_good_checkpoint(finished, tmp_path, monkeypatch):
    from orbax.checkpoint._src.path import atomicity

    finalize = atomicity.AtomicRenameTemporaryPath.finalize

    async def full(self, *more, **options):
        if self.get_final().name == "8":
            raise OSError(errno.ENOSPC, "No space left on device")
        await finalize(self, *more, **options)

    with monkeypatch.context() as patch:
        patch.setattr(atomicity.AtomicRenameTemporaryPath, "finalize", full)
        patch.setattr(checkpoints, "KEEP", 1)
        with pytest.raises(mc.MocodeError, match=r"checkpoints/8 could not be written.*No space left"):
            mc.train("demo_motion_code", tmp_path, GAIT)
    assert mc.load(tmp_path).step == 4
    mc.train("demo_motion_code", tmp_path, GAIT)
    assert_same_run(tmp_path, finished)


def test_arrays_that_do_not_fit_give_one_message_and_none_from_a_thread(tmp_path):
    program = """
import logging, resource, sys
import numpy as np
from mocode_jax.errors import MocodeError
from mocode_jax.training.checkpoints import State, Variables, open_checkpoints
from mocode_jax.io.storage import location

logging.getLogger("absl").setLevel(logging.CRITICAL)
arrays = {f"array_{i}": np.random.rand(2**14) for i in range(60)}
resource.setrlimit(resource.RLIMIT_FSIZE, (2**16, 2**16))
try:
    with open_checkpoints(location(sys.argv[1]), writing=True) as checkpoints:
        for step in (1, 2):
            checkpoints.save(State(step, Variables(arrays, {}), arrays))
except MocodeError as error:
    sys.exit(str(error))
"""
    result = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    (message,) = result.stderr.splitlines()
    assert message.startswith(f"{tmp_path / '1'} could not be written (File too large)")


def test_sigkill_at_random_moments_changes_no_bit(capsys):
    script = runpy.run_path(HERE.parent / "benchmarks/kill_and_resume.py")
    assert script["main"](["--kills", "1", *arguments({**GAIT, "train.steps": 400, "train.checkpoint_every": 40})]) == 0
    assert "400 logged steps identical: True" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["mice", "bare"])
def test_a_run_on_a_folder_in_format_1_keeps_its_preprocessing_codes_and_groups(tmp_path, name):
    """The archive holds runs of version 0.4.0 on files that are now read otherwise, and what `segment` wrote.

    `mice` has points at (0, 0), a switch, filtered twins and a file named like a licence; `bare` has no header.
    """
    shutil.unpack_archive(HERE / "format_1_folders.tar.gz", tmp_path)
    run, source = tmp_path / name, tmp_path / name / "source"
    before = contents(run)
    for file in mc.segment(run, sorted(source.glob("day*")), tmp_path / "now", 3):
        assert file.read_bytes() == (tmp_path / f"{name}_groups" / file.name).read_bytes()
    (source / "__old").mkdir()  # that version never looked into such a folder
    shutil.copy(next(source.glob("day*")), source / "__old/extra.csv")
    before |= contents(source)
    timelines = mc.study(run).timelines
    assert len(timelines) == {"mice": 8, "bare": 2}[name]
    assert {path: x for path, x in contents(run).items() if path.name not in ("names.csv", "step8_last.npz")} == before
    if name == "mice":
        assert timelines[0].predictions is not None
        (source / f"{timelines[0].recording.name}.csv").rename(source / f"{timelines[0].recording.name}_.csv")
        with pytest.raises(mc.MocodeError, match="by name"):
            mc.study(run)


def test_a_work_directory_of_the_first_release_still_opens_and_resumes(tmp_path):
    """The archive holds a run of `GAIT` that version 0.1.0 probed, and the codes that it gave `x`."""
    shutil.unpack_archive(HERE / "format_1.tar.gz", tmp_path)
    x, codes = (np.load(tmp_path / f"{name}.npy") for name in ("x", "codes"))
    np.testing.assert_array_equal(mc.load(tmp_path / "run").encode(x), codes)
    assert "raw inputs" in mc.report(tmp_path / "run", groups=3).read_text()
    losses = [row["loss"] for row in logged(tmp_path / "run")]
    shutil.rmtree(tmp_path / "run/checkpoints/8")
    mc.train("demo_motion_code", tmp_path / "run", GAIT)
    assert [row["loss"] for row in logged(tmp_path / "run")] == pytest.approx(losses, rel=1e-3)


def test_models_in_format_1_keep_their_outputs_through_new_names_and_settings(tmp_path):
    """The archive holds two runs of version 0.4.0, and what they gave `x`."""
    shutil.unpack_archive(HERE / "format_1_models.tar.gz", tmp_path)
    x, codes, groups, features = (np.load(tmp_path / f"{name}.npy") for name in ("x", "multiscale", "groups", "mcae"))
    assert_trees_close(mc.load(tmp_path / "mcae").embed([x[:5, :2] / 50, x[:40, :2] / 50]), features)
    run, before = tmp_path / "multiscale", contents(tmp_path)
    model = mc.load(run)
    assert "mlp_in" in model.variables.params["encoder"]["stack"]["layer_0"]
    np.testing.assert_array_equal(model.encode(x, force=True), codes)
    np.testing.assert_array_equal(model.segment(x, 3), groups)
    assert contents(tmp_path) == before  # the stored groups were known for its own

    losses = [row["loss"] for row in logged(run)]
    shutil.rmtree(run / "checkpoints/8")
    (tmp_path / "gait.toml").write_text('data.name = "gait"')
    data = {key: value for key, value in GAIT.items() if key.startswith("data.")}
    mc.train(tmp_path / "gait.toml", run, {**MULTISCALE, **data, "model.settling": 4})
    assert [row["loss"] for row in logged(run)] == pytest.approx(losses, rel=1e-3)
