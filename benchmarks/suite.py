"""The suite's three tasks, through the public commands and beside the baselines.

    python benchmarks/suite.py SUITE OUT [key=value ...] [--validate] [--datasets NAME...] [--seeds N...]

Finished scores are kept in OUT, so the command can be repeated, or run on several cores with other datasets.
Tune with `--validate`, which cross-validates among the training subjects. Use another OUT for other settings.
"""

import argparse
import contextlib
import io
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
import window_statistics
from suite_data import DATASETS, FOLDS, GROUPS, named, read_task, score, segments, truth, write_unlabelled

from mocode_jax.cli import main as mocode


def command(*words):
    """Returns its seconds."""
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        if mocode([str(word) for word in words]):
            raise SystemExit(f"mocode {words[0]} failed")
    return time.perf_counter() - start


def column(folder, tables, name):
    files = (pd.read_csv(folder / f"{stem}.csv", usecols=[name], dtype={"label": str}) for stem in tables)
    return np.concatenate([file[name].to_numpy(object if name == "label" else None) for file in files])


def ours(task, place, run, words):
    """Training sees no label, and the scored files have no subject either."""
    train = write_unlabelled(task.train, place / "train", subjects=True)
    scored = write_unlabelled(task.scored, place / "scored", subjects=False)
    found = {"seconds of training": command("train", "--workdir", run, *words, f"data.source={train}")}
    for name, labels in (("few labels", task.few), ("all labels", segments(task.train))):
        labels.to_csv(file := place / f"{name.replace(' ', '_')}.csv", index=False)
        found[f"seconds of probe, {name}"] = command("probe", "--workdir", run, f"data.labels={file}")
        command("predict", "--workdir", run, "--out", run / file.stem, scored)
        found[name] = score(truth(task.scored), column(run / file.stem, task.scored, "label"))
    command("segment", "--workdir", run, "--out", run / "segments", "--groups", GROUPS, train, scored)
    groups, known = (column(run / "segments", tables, "group") for tables in (task.scored, task.train))
    found["no labels"] = score(truth(task.scored), named(groups, known, truth(task.train)))
    return found | without_learning(task, run, file, scored)


def without_learning(task, run, labels, scored):
    """The same probe on the untrained model and on the engineered inputs. No command predicts with those."""
    from mocode_jax.evaluation.frame_probe import FrameProbe, labelled
    from mocode_jax.evaluation.probing import untrained
    from mocode_jax.inference.loading import reopen
    from mocode_jax.inference.model import ENGINEERED
    from mocode_jax.training.workdir import Workdir

    model, dataset = reopen(Workdir(run), {"data.labels": str(labels)})
    known, found = labelled([*dataset.train, *dataset.held_out]), {}
    recordings = [model.prepare(scored / f"{name}.csv") for name in task.scored]
    candidates = {"untrained": untrained(model, dataset).features(), "engineered": model.baselines().get(ENGINEERED)}
    for name, features in candidates.items():
        if features:
            decoded = np.concatenate(FrameProbe(features, known, model.config.probe).predict(recordings)["decoded"])
            found[f"all labels, {name}"] = score(truth(task.scored), np.array(dataset.classes, object)[decoded])
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("settings", nargs="*", metavar="key=value")
    parser.add_argument("--config", default="recordings")
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--only", choices=("ours", "statistics"))
    options, rows = parser.parse_intermixed_args(), []
    for name in options.datasets:
        for fold in range(FOLDS) if options.validate else [None]:
            task, place = (
                read_task(options.suite, name, fold),
                options.out / name / ("test" if fold is None else f"fold{fold}"),
            )
            place.mkdir(parents=True, exist_ok=True)
            for seed in options.seeds:
                words = ["--config", options.config, *options.settings, f"seed={seed}"]
                for who in [options.only] if options.only else ["ours", "statistics"]:
                    if not (file := place / f"{who}{seed}.json").exists():
                        run = place / f"seed{seed}"
                        found = ours(task, place, run, words) if who == "ours" else window_statistics.scores(task, seed)
                        file.write_text(json.dumps(found))
                    rows += [(key, who, name, seed, x) for key, x in json.loads(file.read_text()).items()]
    scores = pd.DataFrame(rows, columns=["task", "by", "dataset", "seed", "score"])
    by_seed = scores.pivot_table("score", ["task", "by", "seed"], "dataset")[list(options.datasets)]
    by_seed = by_seed.assign(mean=by_seed.mean(axis=1)).groupby(["task", "by"])
    print(by_seed.mean().round(1), "Deviation between seeds", by_seed.std().round(1), sep="\n\n")


if __name__ == "__main__":
    main()
