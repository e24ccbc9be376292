"""Time encoding and streaming with a trained MotionCode, and `mocode encode` on a long CSV file.

python benchmarks/own_recordings.py runs/hugadb_small [--hours 10]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from commands import MOCODE

import mocode_jax as mc


def timed(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workdir")
    parser.add_argument("--hours", type=float, default=10)
    options = parser.parse_args()
    model = mc.load(options.workdir)
    rate = model.stats.preprocessing.row_rate
    x = np.random.default_rng(0).normal(0, 3000, (200_000, len(model.channels))).round(2).astype("f")

    encode = partial(model.encode, force=True)  # noise is nothing like the training data
    encode(x[:10])
    print(f"model.encode: {len(x) / np.median([timed(encode, x) for _ in range(3)]):,.0f} frames/s")
    stream = model.stream()
    median, worst = 1000 * np.percentile([timed(stream.push, row) for row in x[:3000]], [50, 99])
    print(f"stream.push of one frame: median {median:.2f} ms, 99th percentile {worst:.2f} ms")

    with tempfile.TemporaryDirectory() as scratch:
        file, rows = Path(scratch, "long.csv"), round(options.hours * 3600 * rate)
        with file.open("wb") as out:
            for start in range(0, rows, len(x)):
                part = x[: rows - start]
                columns = {
                    "time": ((start + np.arange(len(part))) / rate).round(4),
                    **dict(zip(model.channels, part.T, strict=True)),
                }
                pyarrow.csv.write_csv(pa.table(columns), out, pyarrow.csv.WriteOptions(include_header=not start))
        for command in (["encode", "--force"], ["segment", "--force", "--groups", "10"]):
            began = time.perf_counter()
            job = subprocess.Popen(
                [sys.executable, "-c", MOCODE, *command, "--workdir", options.workdir, "--out", f"{scratch}/out", file],
                stdout=subprocess.DEVNULL,
            )
            _, status, usage = os.wait4(job.pid, 0)
            seconds, gigabytes = time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9
            print(f"mocode {command[0]}, {rows:,} rows: {seconds:.1f} s, {gigabytes:.2f} GB, status {status}")


if __name__ == "__main__":
    main()
