"""Two real processes on loopback, with two devices each."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager

import jax
import pytest
from test_sweep import CLIPS
from tiny import GAIT, arguments, assert_trees_close, logged

import mocode_jax as mc
from mocode_jax.cli import main

MOCODE = [sys.executable, "-c", "import sys; from mocode_jax.cli import main; sys.exit(main())"]


@contextmanager
def pair(*words):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    commands = ([*MOCODE, *map(str, words), "--coordinator", address, "--processes", "2", "--process", i] for i in "01")
    jobs = [subprocess.Popen(command, env=environment) for command in commands]
    try:
        yield jobs
    finally:
        for job in jobs:
            job.kill()
            job.wait()


def statuses(jobs):
    return [job.wait(240) for job in jobs]


def wait_for(jobs, happened):
    while not happened():
        assert [job.poll() for job in jobs] == [None, None]
        time.sleep(0.02)


def test_motion_code_survives_a_killed_process_and_a_signal_and_matches_one_device(tmp_path, one_device):
    settings, run = {**GAIT, "train.steps": 40, "train.checkpoint_every": 4}, tmp_path / "two"
    words = ["train", "--config", "demo", "--workdir", run, *arguments(settings)]
    with pair(*words) as jobs:
        wait_for(jobs, (run / "checkpoints/4").exists)
        jobs[1].kill()
        assert jobs[0].wait(90) != 0
    with pair(*words) as jobs:
        wait_for(jobs, (run / f"checkpoints/{mc.load(run).step + 4}").exists)
        jobs[1].send_signal(signal.SIGTERM)
        assert statuses(jobs) == [143, 143]
    assert mc.load(run).step == logged(run)[-1]["step"] < 40
    with pair(*words) as jobs:
        assert statuses(jobs) == [0, 0]
    mc.train("demo", tmp_path / "one", settings)
    assert [row["step"] for row in logged(run)] == list(range(1, 41))
    assert_trees_close(logged(run)[:8], logged(tmp_path / "one")[:8], 2e-4)


def test_mcae_matches_one_device(tmp_path, one_device):
    with pair("train", "--config", "t20_paper", "--workdir", tmp_path / "two", *arguments(CLIPS)) as jobs:
        mc.train("t20_paper", tmp_path / "one", CLIPS)
        assert statuses(jobs) == [0, 0]
    assert_trees_close(logged(tmp_path / "two"), logged(tmp_path / "one"), 1e-3)


def test_a_sweep_gives_each_process_a_trial(tmp_path, one_device):
    with pair("sweep", "--config", "demo", "--workdir", tmp_path / "all", *arguments(GAIT), "seed=[0,1]") as jobs:
        alone = mc.train("demo", tmp_path / "one", {**GAIT, "seed": 1, "data.split": "validation"})
        assert statuses(jobs) == [0, 0]
    trials = {(model := mc.load(trial)).config.seed: model for trial in (tmp_path / "all/trials").iterdir()}
    assert_trees_close(trials[1].variables, alone.variables, 5e-4)


@pytest.mark.parametrize(
    ("options", "method"), [(("127.0.0.1:1", 2, 1), "deactivate"), ((None, None, None, "slurm"), "slurm")]
)
def test_clusters_are_detected_only_when_asked(monkeypatch, options, method):
    given = {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda *_, **keywords: given.update(keywords))
    mc.connect(*options)
    assert given["cluster_detection_method"] == method


def test_incomplete_settings_are_named(monkeypatch, capsys):
    monkeypatch.setattr(os, "_exit", lambda status: None)
    assert main(["train", "--config", "demo", "--processes", "2"]) == 1
    assert "Give --coordinator HOST:PORT" in capsys.readouterr().err
