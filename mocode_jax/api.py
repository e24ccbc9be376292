"""What the commands do, as functions."""

import dataclasses
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from mocode_jax.configs.loading import PATH_KEYS, flatten, load_config, resolve
from mocode_jax.data.catalog import load_dataset
from mocode_jax.data.recording import Dataset
from mocode_jax.data.summary import summarize
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.clip_probe import probe_clips
from mocode_jax.evaluation.frame_probe import probe_frames
from mocode_jax.evaluation.results import Results
from mocode_jax.trained import ClipModel, CodeModel, Model
from mocode_jax.training import loop
from mocode_jax.training.checkpoints import open_checkpoints
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.methods import build_method
from mocode_jax.training.workdir import Workdir, write_json

log = logging.getLogger(__name__)

Overrides = Mapping[str, Any] | None


def train(config: str | Path, workdir: str | Path, overrides: Overrides = None) -> Model:
    """Train a preset or a TOML file in `workdir`, or resume it there."""
    settings, directory = load_config(config, overrides), Workdir(workdir)
    devices = Devices(settings.train.batch)
    directory.check_config(settings)  # before the data, which may take a while
    settings = directory.with_stored_paths(settings)
    dataset = load_dataset(settings)
    summary = summarize(dataset)
    with directory.claim(settings, summary):
        data = "fresh examples" if dataset.draw else f"{len(dataset.train):,} recordings, {summary.frames:,} frames,"
        log.info("%s: %s on %d × %s", directory.path, data, len(devices.devices), devices.devices[0].device_kind)
        loop.run(Experiment(settings, dataset, summary), devices, directory)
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
    kind = ClipModel if summary.layout else CodeModel
    return kind(config, summary, build_method(config, summary), variables, step)


def probe(workdir: str | Path, overrides: Overrides = None) -> Results:
    """Score the model and its baselines on the held-out recordings; write `probe.json` and `predictions/`."""
    directory = Workdir(workdir)
    model, dataset = _reopen(directory, overrides)
    config = model.config
    untrained = dataclasses.replace(model, variables=Experiment(config, dataset, model.summary).untrained())
    candidates = {"trained model": model.embed, "untrained model": untrained.embed, "raw inputs": model.inputs}
    log.info("Probing the trained model and its two baselines")
    rows, counts, predictions = (
        probe_clips(candidates, dataset) if config.data.clips else probe_frames(candidates, dataset, config.probe)
    )
    published = {name: dict(scores) for name, scores in dataset.published.items()}
    usage = model.usage(dataset.held_out)
    chosen = {key: value for key, value in flatten(config).items() if key.startswith(("data.source", "probe."))}
    results = Results(
        model.step, config.data.split, chosen, counts, rows, published, dataset.caveat, usage, list(predictions)
    )
    directory.write_predictions(predictions)
    write_json(directory.probe, results)
    return results


def figures(workdir: str | Path, overrides: Overrides = None) -> list[Path]:
    """Draw what an MCAE has learned, from held-out clips, into `figures/`."""
    from mocode_jax.analysis.capsule_figures import capsule_figures  # Matplotlib is slow to import

    directory = Workdir(workdir)
    if flatten(directory.config())["model.name"] != "mcae":
        raise MocodeError(f"{directory.path} is not an MCAE run, so it has no capsules to draw.")
    model, dataset = _reopen(directory, overrides)
    sample = np.random.default_rng(0).permutation(len(dataset.held_out))[:100].tolist()
    drawn = capsule_figures(model.method, model.variables, model.inputs([dataset.held_out[i] for i in sample]))
    directory.figures.mkdir(exist_ok=True)
    for stem, figure in drawn.items():
        figure.savefig(directory.figures / f"{stem}.png", dpi=110)
    return [directory.figures / f"{stem}.png" for stem in drawn]


def _reopen(directory: Workdir, overrides: Overrides) -> tuple[Model, Dataset]:
    """A run's model with its data. Only settings that training did not depend on may be overridden."""
    trained = flatten(directory.config())
    config = resolve({**trained, **(overrides or {})}, origin=str(directory.path))
    for key, value in flatten(config).items():
        if value != trained.get(key) and not key.startswith((*PATH_KEYS, "probe.")):
            raise MocodeError(f"{key} was fixed by training. Train with {key}={value} in another --workdir.")
    model, dataset = load(directory.path), load_dataset(config)
    directory.check_data(summarize(dataset))
    if not dataset.held_out:
        raise MocodeError(f"The source has no recording of the {config.data.split} split, so nothing to score.")
    if model.step < config.train.steps:
        log.warning("Training is unfinished: this is step %d of %d", model.step, config.train.steps)
    return dataclasses.replace(model, config=config), dataset
