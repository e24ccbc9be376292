"""What users wait for: whole commands with `hugadb_small`, on half an hour of recordings and on five hours."""

import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from race import row

from mocode_jax.io.hugadb import CHANNELS

FILES, MEAN_FRAMES, STEPS = 36, 3000, 60
MOCODE = "import sys; from mocode_jax.cli import main; sys.exit(main())"
PREPARE = "import sys; from mocode_jax.datasets.hugadb.builder import Hugadb; Hugadb.examples(*sys.argv[1:])"
STREAM = """import sys, numpy as np, mocode_jax as mc
stream = mc.load(sys.argv[1]).stream()
for frame in np.ones((int(sys.argv[2]), 36)): stream.push(frame)"""


def write_recordings(folder, count):
    """Files in HuGaDB's format, each of its own length. An activity is a noisy rhythm."""
    rng, header = np.random.default_rng(0), "\t".join([*CHANNELS, "EMG_r", "EMG_l", "act"])
    levels, sizes, lags = rng.normal(size=(3, 8, len(CHANNELS)))
    folder.mkdir()
    for i in range(count):
        frames = np.arange(MEAN_FRAMES + (-1) ** i * (i // 2 * 997 % 2500))
        activity = rng.integers(8, size=len(frames))[frames // 400]
        x = 0.2 * levels[activity] + sizes[activity] * np.sin(
            (frames * (0.05 + activity / 40))[:, None] + lags[activity]
        )
        table = np.c_[
            3000 * (x + rng.normal(size=x.shape) + rng.normal(size=len(CHANNELS)) / 2), x[:, :2], activity + 1
        ]
        np.savetxt(
            folder / f"HuGaDB_v2_various_{i % 18 + 1:02}_{i:03}.txt", table, "%d", "\t", header=header, comments=""
        )
    return sorted(folder.iterdir())


def commands(root, count):
    source, run = root / "files", ("--workdir", root / "run")
    files = write_recordings(source, count)
    train = MOCODE, "train", "--config", "hugadb_small", f"data.source={source}"
    train += "model.loss.commitment=0.25", "model.loss.variation=0.1"  # or so short a run ends with a single code
    if find_spec("tensorflow_datasets"):
        yield "prepare the dataset", (PREPARE, source, root)
    else:
        train += "data.name=recordings", "data.rate=60", "data.label_column=act"
    yield "import the functions", ("from mocode_jax import quantize",)
    yield "--help", (MOCODE, "--help")
    yield "train one step, empty cache", (*train, "train.steps=1", "--workdir", root / "cold")
    yield "train one step, warm cache", (*train, "train.steps=1", "--workdir", root / "warm")
    yield f"train {STEPS} steps", (*train, f"train.steps={STEPS}", *run)
    yield "probe", (MOCODE, "probe", *run)
    yield "encode", (MOCODE, "encode", *run, "--out", root / "codes", *files)
    yield "segment", (MOCODE, "segment", *run, "--out", root / "groups", "--groups", 8, *files)
    yield "stream a hundredth, frame by frame", (STREAM, run[1], count * MEAN_FRAMES // 100)
    yield "report", (MOCODE, "report", *run)


def measure(root, code, *arguments):
    """Seconds and peak megabytes, with caches of its own."""
    environment = {**os.environ, "XDG_CACHE_HOME": str(root), "TFDS_DATA_DIR": str(root)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    with (root / "log").open("w") as log:
        began = time.perf_counter()
        command = [sys.executable, "-c", code, *map(str, arguments)]
        _, status, usage = os.wait4(subprocess.Popen(command, env=environment, stdout=log, stderr=log).pid, 0)
    if status:
        raise SystemExit((root / "log").read_text())
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6


def run(deadline):
    row("Command", f"{FILES} files, s", "MB", f"{10 * FILES} files, s", "MB", "Growth")
    row(*["---"] * 6)
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        roots = Path(few), Path(many)
        for (name, small), (_, large) in zip(commands(roots[0], FILES), commands(roots[1], 10 * FILES), strict=True):
            if time.monotonic() > deadline:
                return row(f"{name}, and the rest", "not run: out of time")
            (a, a_memory), (b, b_memory) = measure(roots[0], *small), measure(roots[1], *large)
            row(name, f"{a:.1f}", f"{a_memory:,.0f}", f"{b:.1f}", f"{b_memory:,.0f}", f"{b / a:.1f}×")
        logged = [json.loads(line) for line in (roots[1] / "run/metrics.jsonl").read_text().splitlines()[2:]]
        rate = np.median([line["frames_per_second"] for line in logged])
        from mocode_jax.config import load_config  # late: a child's peak memory starts at this process's

        train = load_config("hugadb_small").train
        print(f"\nWithin `train`, a step of hugadb_small took {1000 * train.batch * train.frames / rate:.1f} ms.")
