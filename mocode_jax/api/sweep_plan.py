"""A sweep's trials, their data, and which of them are finished."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from etils import epath

from mocode_jax.analysis.ranking import Outcome
from mocode_jax.configs.extent import is_deferred
from mocode_jax.configs.loading import flatten, resolve
from mocode_jax.configs.numbers import shape_of
from mocode_jax.configs.schema import Config
from mocode_jax.data.catalog import is_cross_validated
from mocode_jax.data.recording import Dataset
from mocode_jax.data.summary import Summary
from mocode_jax.errors import MocodeError
from mocode_jax.training.data import open_data
from mocode_jax.training.storage import read_derived, read_json
from mocode_jax.training.workdir import FREE_KEYS, Workdir


class Planned(NamedTuple):
    settings: dict[str, Any]
    config: Config
    """With defaults in place of what the data will decide."""
    flat: dict[str, Any]
    """Every setting, with those as they were written."""
    workdir: Workdir


def plan(settings: Sequence[Mapping[str, Any]], origin: str, root: epath.Path) -> list[Planned]:
    """A trial's directory is named by its settings, so a wider sweep finds the trials of a narrower one."""
    trials: dict[str, Planned] = {}
    for own in ({"data.split": "validation", **one} for one in settings):
        config = resolve(own, origin)
        if config.data.split != "validation":
            raise MocodeError("A sweep chooses settings, so it must not see the test data. Leave data.split unset.")
        if is_cross_validated(config):
            raise MocodeError("A sweep takes one fold at a time. Add data.fold=repetition-1, or a list of folds.")
        flat = flatten(config) | {key: value for key, value in own.items() if is_deferred(key, value)}
        names = {key: value for key, value in flat.items() if key.endswith(".name")}
        usual = flatten(resolve(names, origin)).items() - names.items()  # left out, so that new settings rename nothing
        stated = {key: value for key, value in sorted(flat.items() - usual) if not key.startswith(FREE_KEYS)}
        name = hashlib.sha256(repr(stated).encode()).hexdigest()[:12]
        if trials.setdefault(name, Planned(own, config, flat, Workdir(root / "trials" / name))).flat != flat:
            raise MocodeError("Trials must differ in how they train. Paths, logging and probe.* take one value each.")
    return [trial for group in by_shape(trials.values()) for trial in group]


def by_shape(trials: Iterable[Planned]) -> list[list[Planned]]:
    """The trials that can share each program, in the order in which the shapes first occur."""
    groups: dict[tuple[Any, ...], list[Planned]] = {}
    for trial in trials:
        groups.setdefault(tuple((key, trial.flat[key]) for key, _ in shape_of(trial.config)), []).append(trial)
    return list(groups.values())


class SweepData:
    """The dataset that was last needed. Trials of different shape mostly share one."""

    def __init__(self) -> None:
        self._key: Any = None
        self._bases: dict[Any, tuple[Summary, str]] = {}

    def of(self, trial: Planned) -> tuple[Dataset, Summary]:
        if getattr(trial.config.data, "inputs", "") == "video":
            raise MocodeError("Each run on video tunes a ViT of its own, so it cannot be swept. Use `mocode train`.")
        if (key := _data_key(trial.config)) != self._key:
            self._key, self._data = key, open_data(trial.config, trial.workdir)
            self._bases[key] = self._data[1], _digest_of_scored(self._data[0])
        return self._data

    def basis(self, trial: Planned) -> str:
        """Stands for all that a score depends on besides the model. Other training data is refused."""
        if (key := _data_key(trial.config)) not in self._bases:
            self.of(trial)
        summary, scored = self._bases[key]
        trial.workdir.check_data(summary)
        probe = [item for item in trial.flat.items() if item[0].startswith("probe.")]
        return hashlib.sha256(f"{scored} {probe}".encode()).hexdigest()[:16]

    def outcome(self, trial: Planned) -> Outcome | None:
        """None if the trial is unfinished, or must be scored again."""
        if not (outcome := read_derived(trial.workdir.outcome, lambda file: read_json(file, Outcome))):
            return None
        return outcome if self.basis(trial) == outcome.basis or outcome.diverged else None


def _data_key(config: Config) -> tuple[Any, ...]:
    return config.data, config.data.clips and config.train.frames, config.model.supervision


def _digest_of_scored(dataset: Dataset) -> str:
    digest = hashlib.sha256()
    for recording in (*dataset.train, *dataset.held_out):
        digest.update(
            f"{recording.name} {recording.label}".encode() + recording.frame_labels.astype(np.int32).tobytes()
        )
    for recording in () if dataset.identity else dataset.held_out:
        digest.update(recording.values.tobytes())
    return digest.hexdigest()
