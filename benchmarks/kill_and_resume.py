"""Kill training at random moments, and check that it ends as an unbroken run does, bit for bit.

    python benchmarks/kill_and_resume.py --kills 20 [--config NAME] [key=value ...]

Every second kill waits for a checkpoint to be half written.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TRAIN = Path(__file__).parents[1] / "train.py"
DEFAULTS = ["train.steps=1000", "train.log_every=1", "train.checkpoint_every=10"]


def start(config, settings, workdir):
    command = [sys.executable, TRAIN, "--config", config, "--workdir", workdir, *DEFAULTS, *settings]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def saving(workdir):
    return {path.name for path in workdir.glob("checkpoints/*") if not path.name.isdecimal()}


def size_of_log(workdir):
    return (workdir / "metrics.jsonl").stat().st_size if (workdir / "metrics.jsonl").exists() else 0


def wait_until(job, happened):
    while job.poll() is None and not happened():
        time.sleep(0.001)


def kill_once(job, workdir, during_save, rng):
    """Returns whether the kill left a half-written checkpoint."""
    size = size_of_log(workdir)

    def stepping():
        nonlocal size
        size = min(size, now := size_of_log(workdir))  # a resumed run first drops the rows that it will redo
        return now > size

    wait_until(job, stepping)
    time.sleep(rng.uniform(0, 0.5))
    if during_save:
        wait_until(job, lambda: saving(workdir))
        time.sleep(rng.uniform(0, 0.03))
    if job.poll() is not None:
        sys.exit(f"The run ended with status {job.returncode} before it could be killed. Give it more train.steps.")
    job.kill()
    job.wait()
    return bool(saving(workdir))


def outcome(workdir):
    import jax

    import mocode_jax

    rows = [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]
    arrays = [leaf.tobytes() for leaf in jax.tree.leaves(mocode_jax.load(workdir).variables)]
    return [{name: value for name, value in row.items() if name != "frames_per_second"} for row in rows], arrays


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--config", default="demo_motion_code")
    parser.add_argument("settings", nargs="*", metavar="key=value")
    options, rng = parser.parse_args(arguments), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        unbroken, killed, cut = Path(scratch, "unbroken"), Path(scratch, "killed"), 0
        statuses = [start(options.config, options.settings, unbroken).wait()]
        for kill in range(options.kills):
            cut += kill_once(start(options.config, options.settings, killed), killed, 1 - kill % 2, rng)
        statuses.append(start(options.config, options.settings, killed).wait())
        if any(statuses):
            sys.exit(f"Training failed, with statuses {statuses}.")
        (rows, arrays), (other_rows, other_arrays) = outcome(unbroken), outcome(killed)
    print(f"{options.kills} kills, {cut} of them during a save")
    print(f"{len(rows)} logged steps identical: {rows == other_rows}; parameters identical: {arrays == other_arrays}")
    return 0 if (rows, arrays) == (other_rows, other_arrays) else 1


if __name__ == "__main__":
    sys.exit(main())
