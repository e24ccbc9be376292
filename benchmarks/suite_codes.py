"""Three further checks of a recipe, on the runs that `suite.py` left in OUT.

    python benchmarks/suite_codes.py SUITE OUT {variance,agreement,rhythm} [--seeds N...]

variance   the share of the test subjects' variance that `detokenize(tokenize(x))` gives back, and the bit rate
agreement  the adjusted Rand index between seeds, of twelve groups of the test mice
rhythm     whether a head bob in a tenth of four mice's time gets groups of its own; this trains anew
"""

import argparse
from itertools import combinations
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score
from suite import column, command
from suite_data import DATASETS, GROUPS, read_task, write_unlabelled

HERTZ, AMPLITUDE, SHARE, SECONDS = 2.5, 0.6, 0.1, (2, 5)


def explained(model, recordings, levels=None):
    """In the data's own units, and with each channel standardised. Bodies are in their own frame."""
    truths, errors = [], []
    for x in recordings:
        table = model.read(x)[0]
        truths.append(model.preprocessed(table) if model.stats.channels != model.channels else table.values)
        decoded = model.detokenize(
            model.tokenize(table)[:, :levels], times=table.clock(model.stats.preprocessing.row_rate)
        )
        errors.append(decoded - truths[-1])
    error, variance = np.nanmean(np.square(np.concatenate(errors)), 0), np.nanvar(np.concatenate(truths), 0)
    return 100 - 100 * np.nansum(error) / np.nansum(variance), 100 - 100 * np.nanmean(error / variance)


def variance(options):
    import mocode_jax as mc

    for name in DATASETS:
        files = sorted((options.out / name / "test/scored").glob("*.csv"))
        models = [mc.load(options.out / name / f"test/seed{seed}") for seed in options.seeds]
        bits = models[0].method.token_levels * np.log2(len(models[0].codebook)) * models[0].token_rate
        every, first = (np.mean([explained(model, files, levels) for model in models], 0) for levels in (None, 1))
        print(f"{name}: {bits:.0f} bits a second; all levels {every.round(1)}, the first {first.round(1)}", flush=True)


def agreement(options):
    place, scored, found = options.out / "subtle/test", read_task(options.suite, "subtle").scored, []
    for run in (place / f"seed{seed}" for seed in options.seeds):
        command("segment", "--workdir", run, "--out", run / "twelve", "--groups", 12, place / "scored")
        found.append(column(run / "twelve", scored, "group"))
    print("Adjusted Rand index:", *(f"{adjusted_rand_score(*pair):.2f}" for pair in combinations(found, 2)))


def rhythm(options):
    tables, rng, planted = read_task(options.suite, "subtle").train, np.random.default_rng(0), []
    for i, table in enumerate(tables.values()):
        planted.append(bobbing := np.zeros(len(table), bool))
        while i % 2 == 0 and bobbing.mean() < SHARE:
            start = rng.uniform(0, table.time.max())
            bobbing |= table.time.between(start, start + rng.uniform(*SECONDS)).to_numpy()
        for name in ("nose_z", "neck_z"):
            table[name] += bobbing * AMPLITUDE * table[name].std() * np.sin(2 * np.pi * HERTZ * table.time)
    source, planted = write_unlabelled(tables, options.out / "rhythm/train", subjects=True), np.concatenate(planted)
    for seed in options.seeds:
        run = options.out / f"rhythm/seed{seed}"
        command("train", "--config", "recordings", "--workdir", run, f"data.source={source}", f"seed={seed}")
        command("segment", "--workdir", run, "--out", run / "segments", "--groups", GROUPS, source)
        groups = column(run / "segments", tables, "group")
        found = (np.bincount(groups, planted) > np.bincount(groups) / 2)[groups]
        print(f"Seed {seed}: F1 {2 * np.sum(found & planted) / (found.sum() + planted.sum()):.2f}", flush=True)


def main():
    checks = {check.__name__: check for check in (variance, agreement, rhythm)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    checks[options.check](options)


if __name__ == "__main__":
    main()
