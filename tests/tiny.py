"""Runs and files that are small enough for tests."""

import json
from functools import partial

import jax
import numpy as np

from mocode_jax.datasets.loading import load_dataset
from mocode_jax.evaluation.label_free import matched_labels
from mocode_jax.evaluation.metrics import segmentation_scores
from mocode_jax.io.hugadb import CHANNELS
from mocode_jax.training.hparams import hparams_of

MOTION_CODE = {
    "model.name": "motion_code",
    "model.width": 8,
    "model.heads": 2,
    "model.encoder_layers": 1,
    "model.decoder_layers": 1,
    "model.encoder_window": 5,
    "model.decoder_window": 3,
    "model.codes": 16,
    "model.revive_after": 2,
    "model.restriction.subjects": 1,
    "model.restriction.coverage": 0.8,
    "train.steps": 8,
    "train.batch": 4,
    "train.frames": 64,
    "train.log_every": 1,
    "train.checkpoint_every": 4,
    "probe.context": 10,
}
MULTISCALE = {key: value for key, value in MOTION_CODE.items() if "restriction" not in key} | {
    "model.name": "multiscale"
}
RESIDUAL = {"model.width": 8, "model.hidden": 16, "model.codes": 16, "model.latent_levels": 2, "model.bitrate": 200}
RESIDUAL |= {"train.steps": 8, "train.batch": 8}
GAIT = {**MOTION_CODE, "data.subjects": 4, "data.recordings": 2, "data.seconds": 5}


def dataset_of(config):
    return load_dataset(config.data, config.train.frames, purpose="score")


def matched_scores(truths, groups):
    return segmentation_scores(truths, matched_labels(truths, groups))


def arguments(settings):
    return [f"{key}={value}" for key, value in settings.items()]


def logged(workdir):
    """The rows of `metrics.jsonl` without the one metric that depends on the clock."""
    rows = [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]
    return [{name: value for name, value in row.items() if name != "frames_per_second"} for row in rows]


def contents(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def assert_trees_close(actual, expected, tolerance=1e-5):
    def compare(path, a, b):
        a, b = np.asarray(a, float), np.asarray(b, float)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance, err_msg=jax.tree_util.keystr(path))

    jax.tree.map_with_path(compare, actual, expected)


def stepper(experiment, devices):
    """A function that takes a placed state through a step, as the loop would, and returns it with the metrics."""
    update, seed = devices.parallelize(experiment.step), experiment.config.seed
    hparams, stop = devices.place([hparams_of(experiment.config)]), devices.place([False])

    def step(state, number):
        state, report = update(state, devices.shard([partial(experiment.batch, seed, number)]), hparams, stop)
        return state, {name: np.asarray(x)[0] for name, x in report.metrics.items()}

    return step


def hugadb_table(seed, frames=60):
    """39 columns: two activities that the first channel tells apart."""
    rng = np.random.default_rng(seed)
    activity = np.repeat([1, 10], [frames // 2, frames - frames // 2])
    table = np.column_stack([rng.integers(-3000, 3000, (frames, 38)), activity])
    table[:, 0] += 2000 * activity
    return table


def hugadb_text(table):
    head = ["#Activity\twalking up_by_elevator ", "#ActivityID\t1 10 ", "#Date 01-02-03-04"]
    rows = [[*CHANNELS, "EMG_r", "EMG_l", "act"], *table.tolist()]
    return "\n".join(head + ["\t".join(map(str, row)) for row in rows]) + "\n"


def write_hugadb(folder, subjects=(1, 5, 9, 10, 11), stem="HuGaDB_v2_various"):
    folder.mkdir(parents=True, exist_ok=True)
    for subject in subjects:
        (folder / f"{stem}_{subject:02}_00.txt").write_text(hugadb_text(hugadb_table(subject, 50 + 3 * subject)))
    return folder
