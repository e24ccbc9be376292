"""keypoint-MoSeq (Weinreb et al., 2024) on the suite's mice, with no labels.

    python benchmarks/suite_moseq.py SUITE [--kappas X...] [--iterations N]

It needs `pip install keypoint-moseq`, best in an environment of its own, and does not import mocode_jax.
As its manual says, an AR-HMM is fitted first, and then the full model with a tenth of its stickiness. That
stickiness, and which of the two to use, are chosen by cross-validating the syllables' names among the training mice.
"""

import argparse
import tempfile
import time
from pathlib import Path

import keypoint_moseq as kpms
import numpy as np
from suite_data import FOLDS, GROUPS, named, read_task, score, truth, validation

KAPPAS, AR_ITERATIONS, EXPLAINED = (1e4, 1e5, 1e6, 1e7, 1e8), 50, 0.9
QUIET = {"save_every_n_iters": None, "generate_progress_plots": False}


def formatted(tables, config):
    columns = [f"{part}_{axis}" for part in config["bodyparts"] for axis in "xyz"]
    points = {name: table[columns].to_numpy().reshape(len(table), -1, 3) for name, table in tables.items()}
    return kpms.format_data(points, {name: np.ones(x.shape[:2]) for name, x in points.items()}, **config)


def joined(results, tables):
    return np.concatenate([results[name]["syllable"] for name in tables])


def validated(name, model, metadata, task):
    results, folds = (
        kpms.extract_results(model, metadata, save_results=False),
        [validation(task, i) for i in range(FOLDS)],
    )
    names = [named(joined(results, fold.scored), joined(results, fold.train), truth(fold.train)) for fold in folds]
    found = score(np.concatenate([truth(fold.scored) for fold in folds]), np.concatenate(names))
    frames = np.median(np.diff(np.flatnonzero(np.diff(joined(results, task.train)))))
    print(f"{name}: validation {found:.1f}, median syllable {frames:g} frames", flush=True)
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--iterations", type=int, default=500, help="of the full model")
    parser.add_argument("--kappas", type=float, nargs="+", default=KAPPAS, help="of the AR-HMM")
    options, start = parser.parse_args(), time.perf_counter()
    task = read_task(options.suite, "subtle")
    parts = [name[:-2] for name in next(iter(task.train.values())) if name.endswith("_x")]
    with tempfile.TemporaryDirectory() as scratch:
        body = {"anterior_bodyparts": ["nose"], "posterior_bodyparts": ["anus"], "skeleton": [], "fps": 20}
        used = [part for part in parts if part != "tailtip"]  # its manual advises leaving out the tail
        kpms.setup_project(project := f"{scratch}/project", bodyparts=parts, use_bodyparts=used, **body)
        config = kpms.load_config(project)
    data, metadata = formatted(task.train, config)
    pca = kpms.fit_pca(**data, **config)
    config["ar_hypparams"]["latent_dim"] = min(10, 1 + int(np.sum(pca.explained_variance_ratio_.cumsum() < EXPLAINED)))
    config["trans_hypparams"]["num_states"] = GROUPS
    config["cen_hypparams"]["sigmasq_loc"] = kpms.estimate_sigmasq_loc(data["Y"], data["mask"], filter_size=20)

    def fit(model, kappa, ar_only):
        model, iterations = kpms.update_hypparams(model, kappa=kappa), AR_ITERATIONS if ar_only else options.iterations
        model = kpms.fit_model(model, data, metadata, num_iters=iterations, ar_only=ar_only, **QUIET)[0]
        return (
            validated(f"{'AR-HMM' if ar_only else 'full model'}, kappa {kappa:g}", model, metadata, task),
            kappa,
            ar_only,
            model,
        )

    fits = [fit(kpms.init_model(data, pca=pca, **config), kappa, True) for kappa in options.kappas]
    _, kappa, _, best = max(fits, key=lambda found: found[0])
    fits.append(fit({**best, "hypparams": {k: dict(v) for k, v in best["hypparams"].items()}}, kappa / 10, False))
    _, kappa, ar_only, model = max(fits, key=lambda found: found[0])
    known = joined(kpms.extract_results(model, metadata, save_results=False), task.train)
    results = kpms.apply_model(
        model,
        *formatted(task.scored, config),
        num_iters=AR_ITERATIONS if ar_only else options.iterations,
        ar_only=ar_only,
        save_results=False,
        **config,
    )
    found = score(truth(task.scored), named(joined(results, task.scored), known, truth(task.train)))
    print(f"Test mice, kappa {kappa:g}, ar_only={ar_only}: {found:.1f}. In all {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()
