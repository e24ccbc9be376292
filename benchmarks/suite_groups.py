"""What `--groups auto` chooses, and how `compare` does on shuffled cohorts and on a planted difference.

    python benchmarks/suite_groups.py SUITE OUT [--datasets NAME...] [--seeds N...]

It uses the runs that suite.py left in OUT. Groups are scored on the test subjects, beside as many at the preset's
time scale and beside k-means on window statistics. Cohorts are random halves of all subjects.
"""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import window_statistics
from suite_data import DATASETS, read_task, truth

import mocode_jax as mc
from mocode_jax.ethograms.cohorts import compare_cohorts
from mocode_jax.ethograms.ethogram import Ethogram, against_labels
from mocode_jax.segmentation.agreement import cluster_scores, contingency

SHUFFLES, PLANTINGS = 200, 20
PLANTED = {"hapt": "laying", "tug": "walking", "subtle": "rearing", "rats": "social", "uwiom": "walking"}


def agreement(groups, labels):
    return cluster_scores(contingency(groups, pd.factorize(pd.Series(labels).replace("", None))[0]))


def shortened(table, label):
    """The second half of each segment of `label` is cut out, and the rest closes up."""
    runs = pd.Series(table.labels).ne(pd.Series(table.labels).shift()).cumsum()
    kept = ((table.labels != label) | (runs.groupby(runs).cumcount() < runs.map(runs.value_counts()) / 2)).to_numpy()
    return replace(table, values=table.values[kept], times=table.times[: kept.sum()], labels=table.labels[kept])


def cohorts(model, groups, tables, label):
    def ethograms(tables):
        found = (model.encode(table, details=True, force=True).groups(groups) for table in tables)
        return [Ethogram.of(table, x, model.stats.preprocessing) for table, x in zip(tables, found, strict=True)]

    def findings(seed, treated):
        half = set(np.random.default_rng(seed).permutation(subjects)[::2])
        both = [(y, "b") if x.subject in half else (x, "a") for x, y in zip(plain, treated, strict=True)]
        drawn = [x._replace(source=replace(x.source, metadata={"cohort": name})) for x, name in both]
        return compare_cohorts(drawn, groups.names, "cohort").findings

    plain, planted = ethograms(tables), ethograms([shortened(table, label) for table in tables])
    subjects, (labels, counts) = sorted({x.subject for x in plain}), against_labels(plain, [*groups.names])
    shares = counts[:, labels.index(label)] / np.maximum(counts.sum(1), 1)
    own = np.flatnonzero(shares >= min(0.5, shares.max()))
    hits = (findings(seed, planted).query("measure != 'transition' and difference < 0") for seed in range(PLANTINGS))
    return {
        "shuffles with any finding, %": 100 * np.mean([len(findings(seed, plain)) > 0 for seed in range(SHUFFLES)]),
        "planted and found, %": 100 * np.mean([x.group.isin(own).any() for x in hits]),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--datasets", nargs="+", default=DATASETS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in options.datasets:
        task, rows = read_task(options.suite, name), []
        for seed in options.seeds:
            model = mc.load(options.out / name / "test" / f"seed{seed}")
            tables = {stem: model.read(options.suite / name / f"{stem}.csv")[0] for stem in task.train | task.scored}
            auto, scored = model.groups("auto"), [model.encode(tables[stem], details=True) for stem in task.scored]
            row = {
                "groups": auto.count,
                "seconds": auto.seconds,
                "restarts": auto.stability.restarts,
                "halves": auto.stability.halves,
            }
            for kind, groups in (("auto", auto), ("preset's scale", model.groups(auto.count))):
                scores = agreement(np.concatenate([x.groups(groups) for x in scored]), truth(task.scored))
                row |= {f"{key}, {kind}": x for key, x in scores.items()}
            scores = agreement(window_statistics.clusters(task, auto.count, seed), truth(task.scored))
            row |= {f"{key}, window statistics": x for key, x in scores.items()}
            rows.append(
                row | (cohorts(model, auto, [*tables.values()], PLANTED[name]) if seed == options.seeds[0] else {})
            )
        table = pd.DataFrame(rows, options.seeds).T
        print(name, table.assign(mean=table.mean(axis=1)).round(2).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
