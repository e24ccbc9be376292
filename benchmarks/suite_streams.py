"""What a stream's delay costs, how long a push takes, and whether the exported model agrees.

    python benchmarks/suite_streams.py SUITE OUT [--datasets NAME...] [--seeds N...]

It uses the runs that suite.py left in OUT, and probes them again. Scores are of the test subjects, whose rows are
pushed with their times. The pushes are timed, and the export is run, with the last seed's few labels.
"""

import argparse
import json
import logging
import time
from pathlib import Path

import jax
import numpy as np
import onnxruntime
import pandas as pd
from suite_data import DATASETS, read_task, score, truth

import mocode_jax as mc

DELAYS, PUSHES = (0, 0.25, 0.5, 1, 2, 4, 8), 2000


def rows_of(model, table):
    return table.values[:, table.columns(model.channels, model.stats.preprocessing.used)]


def streamed(model, rows, times, delay):
    stream = model.stream(output="labels", delay=delay)
    return np.concatenate([stream.push(rows, times), stream.flush()])


def push_times(model, rows):
    stream, seconds = model.stream(output="labels", delay=1), []
    for row in rows[:PUSHES]:
        start = time.perf_counter()
        stream.push(row)
        seconds.append(time.perf_counter() - start)
    return {"ms a push, mean": 1e3 * np.mean(seconds), "ms a push, 99th percentile": 1e3 * np.quantile(seconds, 0.99)}


def exported(model, recordings, file):
    session = onnxruntime.InferenceSession(mc.export(model.workdir.path, file, delay=1))
    late, same, seconds = json.loads(session.get_modelmeta().custom_metadata_map["delay_rows"]), [], 0.0
    for rows in recordings:
        start = time.perf_counter()
        (labels,) = session.run(["labels"], {"rows": rows, "state": np.zeros(session.get_inputs()[1].shape, "f")})
        seconds += time.perf_counter() - start
        same.append(labels[late:] == streamed(model, rows, None, 1)[: len(rows) - late])
    return {
        "ONNX, % the same": 100 * np.concatenate(same).mean(),
        "ONNX, ms a row": 1e3 * seconds / sum(map(len, recordings)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    options, found = parser.parse_args(), []
    logging.disable(logging.WARNING)
    for name in options.datasets:
        task, place = read_task(options.suite, name), options.out / name / "test"
        for seed in options.seeds:
            jax.clear_caches()  # a process has room for only so many compiled programs
            model = mc.load(place / f"seed{seed}")
            tables = [model.read(place / "scored" / f"{stem}.csv")[0] for stem in task.scored]
            for labels in ("all_labels", "few_labels"):
                mc.probe(model.workdir.path, {"data.labels": str(place / f"{labels}.csv"), "probe.folds": 0})
                answers = {f"{x} s": [streamed(model, rows_of(model, t), t.times, x) for t in tables] for x in DELAYS}
                answers["predict"] = [model.predict(table) for table in tables]
                found += [
                    (f"{labels}, {k}", name, score(truth(task.scored), np.concatenate(x))) for k, x in answers.items()
                ]
        recordings = [rows_of(model, table) for table in tables]
        figures = push_times(model, np.concatenate(recordings)) | exported(model, recordings, place / "model.onnx")
        found += [(key, name, x) for key, x in figures.items()]
        print(name, figures, flush=True)
    table = pd.DataFrame(found, columns=["", "dataset", "x"]).pivot_table("x", "", "dataset", sort=False)
    print(table.assign(mean=table.mean(axis=1)).round(2).to_string())


if __name__ == "__main__":
    main()
