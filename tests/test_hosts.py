"""Two real processes on loopback, with two devices each. As on a TPU pod, their two kinds of number differ."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import jax
import pytest
from test_sweep import CLIPS
from tiny import GAIT, arguments, assert_trees_close, logged

import mocode_jax as mc
from mocode_jax.cli import main
from mocode_jax.io.storage import location, sole_writer

AS_ON_A_POD = """
import sys, jax
from jax._src.distributed import global_state

def initialize(*arguments, original=jax.distributed.initialize, **options):
    original(*arguments, **options | {"heartbeat_timeout_seconds": 10, "shutdown_timeout_seconds": LEAVING_SECONDS})
    jax.devices()
    global_state.process_id = 1 - jax.process_index()

jax.distributed.initialize, LEAVING_SECONDS = initialize, 300
"""
COMMAND = "from mocode_jax.cli import main; sys.exit(main())"
SCRIPT = """
import json, os, pathlib, time
import mocode_jax as mc
from mocode_jax.process import cache_compilations
from mocode_jax.training import loop

home, settings, LEAVING_SECONDS = pathlib.Path(sys.argv[1]), json.loads(sys.argv[2]), 3
del os.environ["JAX_COMPILATION_CACHE_DIR"]
os.environ["XDG_CACHE_HOME"] = str(home / "cache")
cache_compilations()
mc.connect(sys.argv[4], 2, int(sys.argv[8]))
writer = jax.process_index() == 0

try:
    mc.train("t20_paper", home / "taken", settings)
except mc.MocodeError as error:
    print(error)

def run(*arguments, original=loop.run):
    failures = original(*arguments)
    if writer:
        time.sleep(1)
        (home / "worked on").touch()
    return failures

loop.run = run
print(mc.train("t20_paper", home / "two", settings).step, (home / "worked on").exists())
time.sleep(5 * writer)
"""


@contextmanager
def pair(*words, program=COMMAND):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = {key: value for key, value in os.environ.items() if not key.lower().endswith("_proxy")}
    environment |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}
    command = [
        sys.executable,
        "-c",
        AS_ON_A_POD + program,
        *map(str, words),
        "--coordinator",
        address,
        "--processes",
        "2",
    ]
    jobs = [
        subprocess.Popen([*command, "--process", i], env=environment, stdout=subprocess.PIPE, text=True) for i in "01"
    ]
    try:
        yield jobs
    finally:
        for job in jobs:
            job.kill()
            job.communicate()


def statuses(jobs):
    return [job.wait(240) for job in jobs]


def wait_for(jobs, happened):
    while not happened():
        assert [job.poll() for job in jobs] == [None, None]
        time.sleep(0.02)


def test_motion_code_survives_a_killed_process_and_a_signal_and_matches_one_device(tmp_path, one_device):
    settings, run = {**GAIT, "train.steps": 40, "train.checkpoint_every": 4}, tmp_path / "two"
    words = ["train", "--config", "demo_motion_code", "--workdir", run, *arguments(settings)]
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
    mc.train("demo_motion_code", tmp_path / "one", settings)
    assert [row["step"] for row in logged(run)] == list(range(1, 41))
    assert_trees_close(logged(run)[:8], logged(tmp_path / "one")[:8], 2e-4)


def test_mcae_matches_one_device_in_a_script_whose_writer_fails_once_and_then_works_on_alone(tmp_path, one_device):
    with sole_writer(location(tmp_path / "taken")), pair(tmp_path, json.dumps(CLIPS), program=SCRIPT) as jobs:
        mc.train("t20_paper", tmp_path / "one", CLIPS)
        assert statuses(jobs) == [0, 0]
        for output in (job.stdout.read() for job in jobs):
            assert "Another job is writing" in output
            assert output.endswith("3 True\n")
    assert not (tmp_path / "cache").exists()
    assert_trees_close(logged(tmp_path / "two"), logged(tmp_path / "one"), 1e-3)


def test_a_sweep_gives_each_process_a_trial(tmp_path, one_device):
    with pair(
        "sweep", "--config", "demo_motion_code", "--workdir", tmp_path / "all", *arguments(GAIT), "seed=[0,1]"
    ) as jobs:
        alone = mc.train("demo_motion_code", tmp_path / "one", {**GAIT, "seed": 1, "data.split": "validation"})
        assert statuses(jobs) == [0, 0]
        first, second = ([line for line in job.stdout if "trials/" in line] for job in jobs)
        assert first == second != []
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


def test_the_documented_slurm_line_lets_each_task_see_the_gpu_that_jax_gives_it():
    """JAX takes the GPU numbered `SLURM_LOCALID`, so a task must see all of its node's."""
    (line,) = re.findall(r"`(srun .*?)`", (Path(__file__).parents[1] / "docs/pods.md").read_text())
    options = dict(re.findall(r"--([\w-]+)=(\w+)", line))
    assert options["gpus-per-node"] == options["ntasks-per-node"]
    assert "gpus-per-task" not in options


def test_incomplete_settings_are_named(monkeypatch, capsys):
    monkeypatch.setattr(os, "_exit", lambda status: None)
    assert main(["train", "--config", "demo_motion_code", "--processes", "2"]) == 1
    assert "Give --coordinator HOST:PORT" in capsys.readouterr().err
