"""What the commands do, as functions."""

import dataclasses
import functools
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mocode_jax.configs.loading import PATH_KEYS, flatten, load_config, resolve
from mocode_jax.data.catalog import load_dataset
from mocode_jax.data.recording import Recording
from mocode_jax.data.summary import summarize
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.frame_probe import Features, FrameProbe, frame_labels
from mocode_jax.evaluation.results import Results, Row, predictions_csv
from mocode_jax.evaluation.scores import segmentation_scores
from mocode_jax.evaluation.usage import code_usage
from mocode_jax.trained import Model
from mocode_jax.training import loop
from mocode_jax.training.checkpoints import open_checkpoints
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment, build_method
from mocode_jax.training.workdir import Workdir, write_json, write_whole

log = logging.getLogger(__name__)


def train(config: str | Path, workdir: str | Path, overrides: Mapping[str, Any] | None = None) -> Model:
    """Train a preset or a TOML file in `workdir`, or resume it there."""
    settings, directory = load_config(config, overrides), Workdir(workdir)
    devices = Devices(settings.train.batch)
    directory.check_config(settings)  # before the data, which may take a while
    recordings = load_dataset(settings.data).train
    summary = summarize(recordings)
    with directory.claim(settings, summary):
        where = f"{len(devices.devices)} × {devices.devices[0].device_kind}"
        log.info("%s: %d recordings, %d frames, on %s", directory.path, len(recordings), summary.frames, where)
        loop.run(Experiment(settings, recordings, summary), devices, directory)
    return load(workdir)


def load(workdir: str | Path) -> Model:
    """The model at the newest checkpoint. It needs nothing outside `workdir`."""
    directory = Workdir(workdir)
    config = directory.config()
    with open_checkpoints(directory.checkpoints) as checkpoints:
        if not checkpoints.latest:
            raise MocodeError(f"{directory.path} has no checkpoint yet. Run its training command again.")
        step, variables = checkpoints.latest, jax.device_put(checkpoints.variables())
    summary = directory.summary()
    return Model(config, summary, build_method(config, summary), variables, step)


def probe(workdir: str | Path, overrides: Mapping[str, Any] | None = None) -> Results:
    """Score the model and its baselines on the held-out recordings; write `probe.json` and `predictions/`."""
    directory, overrides = Workdir(workdir), overrides or {}
    trained = flatten(directory.config())
    config = resolve({**trained, **overrides}, origin="probe")
    for key, value in flatten(config).items():
        if value != trained.get(key) and not key.startswith((*PATH_KEYS, "probe.")):
            raise MocodeError(f"{key} was fixed by training. Train with {key}={value} in another --workdir.")
    model, dataset = load(workdir), load_dataset(config.data)
    directory.check_data(summarize(dataset.train))
    if not dataset.held_out:
        raise MocodeError(f"The source has no recording of the {config.data.split} subjects, so nothing to score.")
    if model.step < config.train.steps:
        log.warning("Training is unfinished: probing step %d of %d", model.step, config.train.steps)

    untrained = dataclasses.replace(model, variables=Experiment(config, dataset.train, model.summary).untrained())
    encode = functools.cache(Model.encode)

    def vectors(model: Model, recording: Recording) -> np.ndarray:
        return np.asarray(model.variables.params["codebook"])[encode(model, recording)]

    candidates: dict[str, Features] = {
        "trained model": functools.partial(vectors, model),
        "untrained model": functools.partial(vectors, untrained),
        "raw channels": lambda recording: model.summary.inputs(recording.values),
    }
    truths, rows = [frame_labels(recording) for recording in dataset.held_out], {}
    final: list[np.ndarray] = []
    for name, features in candidates.items():
        log.info("Probing the %s", name)
        fitted = FrameProbe(features, dataset.train, config.probe)
        per_frame, decoded = fitted.predict(dataset.held_out)
        scores = {
            "decoded": segmentation_scores(truths, decoded),
            "per_frame": segmentation_scores(truths, per_frame),
        }
        rows[name] = Row(scores, {"penalty": fitted.penalty, "evidence": fitted.evidence})
        final = final or decoded
    results = Results(
        step=model.step,
        split=config.data.split,
        recordings=len(truths),
        frames=sum(map(len, truths)),
        features=rows,
        published={name: dict(scores) for name, scores in dataset.published.items()},
        caveat=dataset.caveat,
        usage=code_usage([encode(model, r)[r.valid] for r in dataset.held_out], config.model.codes),
    )
    directory.predictions.mkdir(exist_ok=True)
    for recording, truth, prediction in zip(dataset.held_out, truths, final, strict=True):
        write_whole(
            directory.predictions / f"{recording.name}.csv",
            predictions_csv(truth, prediction, dataset.classes),
        )
    write_json(directory.probe, results)
    return results
