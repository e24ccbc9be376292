"""What each part of the `recordings` recipe is worth, among the suite's training subjects.

    python benchmarks/suite_ablation.py SUITE OUT [--datasets NAME...] [--rows NAME...] [--steps N]

To save time, each variant trains once, without labels, on all of a dataset's training subjects.
Only the classifiers and the names of the groups are cross-validated. `suite.py --validate` trains anew for each fold.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from suite import command
from suite_data import (
    DATASETS,
    FOLDS,
    GROUPS,
    labels_from,
    named,
    read_task,
    score,
    truth,
    validation,
    write_unlabelled,
)

ROWS = {
    "recipe": [],
    "negatives from anyone": ["model.contrast.pooled=1"],
    "no subject ids": ["model.by_subject=false"],
    "no neighbours": ["model.loss.neighbours=0"],
    "no symmetries": ["model.augmentation.symmetries=false"],
    "no gains or offsets": ["model.augmentation.gain=0", "model.augmentation.offset=0"],
    "embedding alone": ["model.linear_share=0"],
    "components alone": ["model.linear_share=1"],
    "one latent level": ["model.latent_levels=1"],
}
TASKS, DRAWS = ["all labels", "few labels", "no labels"], 3


def scores(task, run):
    import mocode_jax as mc
    from mocode_jax.evaluation.frame_probe import USUAL, FrameProbe, labelled
    from mocode_jax.inference.codes import Encoding

    model = mc.load(run)
    features, config = model.features(), model.config.probe
    recordings = {name: model.prepare(table.drop(columns=["label", "subject"])) for name, table in task.train.items()}
    classes = pd.Index(sorted(set(truth(task.train)) - {""}))
    grouping = model.grouping(GROUPS)
    groups = {name: Encoding(model, recording).groups(grouping) for name, recording in recordings.items()}

    def decoded(fold, labels):
        known = [recordings[name].labelled(classes.get_indexer(labels(name, x))) for name, x in fold.train.items()]
        probe = FrameProbe(features, labelled(known), config, USUAL)
        return classes.to_numpy(object)[
            np.concatenate(probe.predict([recordings[name] for name in fold.scored])["decoded"])
        ]

    def grouped(fold):
        own, known = (np.concatenate([groups[name] for name in part]) for part in (fold.scored, fold.train))
        return named(own, known, truth(fold.train))

    def pooled(answer, draw=0):
        folds = [validation(task, fold, draw) for fold in range(FOLDS)]
        return score(np.concatenate([truth(fold.scored) for fold in folds]), np.concatenate([*map(answer, folds)]))

    def from_few(fold):
        return decoded(fold, lambda *own: labels_from(fold.few, *own))

    return {
        "all labels": pooled(lambda fold: decoded(fold, lambda name, table: truth({name: table}))),
        "few labels": np.mean([pooled(from_few, draw) for draw in range(DRAWS)]),
        "no labels": pooled(grouped),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    parser.add_argument("--rows", nargs="+", default=list(ROWS), help="by name, or as quoted settings")
    parser.add_argument("--steps", type=int, default=1000)
    options, found = parser.parse_args(), {}
    for name in options.datasets:
        task = read_task(options.suite, name)
        source = write_unlabelled(task.train, options.out / name / "train", subjects=True)
        for row in options.rows:
            run = options.out / name / row.replace(" ", "_")
            if not (file := run / "ablation.json").exists():
                settings = [f"train.steps={options.steps}", "probe.examples=8000", *ROWS.get(row, row.split())]
                command("train", "--config", "recordings", "--workdir", run, f"data.source={source}", *settings)
                file.write_text(json.dumps(scores(task, run)))
            found[row, name] = json.loads(file.read_text())
    table = pd.DataFrame(found).T[TASKS]
    print(
        table.unstack(sort=False).round(1).to_string(), table.groupby(level=0, sort=False).mean().round(1), sep="\n\n"
    )
    if len(options.datasets) > 1:
        means = table.mean(axis=1).unstack()
        chosen = {name: means.drop(columns=name).mean(axis=1).idxmax() for name in options.datasets}
        print("\nThe best row on the other datasets:", *(f"{name}: {row}" for name, row in chosen.items()), sep="\n  ")


if __name__ == "__main__":
    main()
