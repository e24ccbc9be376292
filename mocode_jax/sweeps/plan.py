"""A sweep's trials, their data, and which of them are finished."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from etils import epath

from mocode_jax.config import Config, keys_for, needing_data, resolve
from mocode_jax.data.dataset import Dataset
from mocode_jax.data.stats import DatasetStats
from mocode_jax.datasets.loading import fold_names
from mocode_jax.errors import MocodeError
from mocode_jax.io.storage import read_derived, read_json
from mocode_jax.settings.fields import Role
from mocode_jax.sweeps.ranking import Outcome
from mocode_jax.training.checkpoints import newest_variables
from mocode_jax.training.data import open_data
from mocode_jax.training.fine_tuning import with_inherited
from mocode_jax.training.hparams import static_keys
from mocode_jax.training.workdir import Workdir


class Planned(NamedTuple):
    settings: dict[str, Any]
    config: Config
    """With defaults in place of what the data will decide."""
    flat: dict[str, Any]
    """Every setting, with those as they were written."""
    workdir: Workdir


def plan(settings: Sequence[Mapping[str, Any]], origin: str, root: epath.Path) -> list[Planned]:
    """A trial's directory is named by its settings, so a wider sweep finds the trials of a narrower one."""
    trials, folds = dict[str, Planned](), dict[str, list[str]]()
    weights_of = cache(lambda run: newest_variables(Workdir(run))[2])
    for own in (fold for one in settings for fold in _by_fold({"data.split": "validation", **one}, origin, folds)):
        own = with_inherited(own, origin)
        config, keys = resolve(own, origin), keys_for(own)
        if config.data.split != "validation":
            raise MocodeError("A sweep chooses settings, so it must not see the test data. Leave data.split unset.")
        flat = config.select() | {key: own[key] for key in needing_data(own)}
        # Our defaults are left out, so that new settings rename nothing. A user's may change between two sweeps.
        theirs = tuple(
            x for x in ("model", "data") if not type(getattr(config, x)).__module__.startswith("mocode_jax.")
        )
        usual = {key: field.default for key, field in keys.items() if not key.startswith(theirs)}
        stated = {k: x for k, x in sorted(flat.items()) if x != usual.get(k) and Role.RESUME not in keys[k].role}
        stated |= {"train.init": weights_of(config.train.init)} if config.train.init else {}
        name = hashlib.sha256(repr(stated).encode()).hexdigest()[:12]
        if trials.setdefault(name, Planned(own, config, flat, Workdir(root / "trials" / name))).flat != flat:
            raise MocodeError("Trials must differ in how they train. Paths, logging and probe.* take one value each.")
    return [trial for program in by_shape(trials.values()) for trial in program]


def _by_fold(settings: dict[str, Any], origin: str, known: dict[str, list[str]]) -> list[dict[str, Any]]:
    if not (config := resolve(settings, origin)).data.is_cross_validated:
        return [settings]
    if (key := repr(config.data)) not in known:
        known[key] = [name for names in fold_names(config.data, config.train.frames).values() for name in names]
    return [settings | {"data.fold": name} for name in known[key]]


def by_shape(trials: Iterable[Planned]) -> list[list[Planned]]:
    """The trials that can share each program, in the order in which the shapes first occur."""
    programs: dict[str, list[Planned]] = {}
    for trial in trials:
        programs.setdefault(repr([(key, trial.flat[key]) for key in static_keys(trial.config)]), []).append(trial)
    return list(programs.values())


class SweepData:
    """The dataset that was last needed. Trials of different shape mostly share one."""

    def __init__(self) -> None:
        self._key: Any = None
        self._bases: dict[Any, tuple[DatasetStats, str]] = {}

    def of(self, trial: Planned) -> tuple[Dataset, DatasetStats]:
        if job := trial.config.data.pretraining(trial.config.train):
            raise MocodeError(
                f"Each such run first tunes a {job.name} of its own, so it cannot be swept. Use `mocode train`."
            )
        if (key := _data_key(trial.config)) != self._key:
            self._key, self._data = key, open_data(trial.config, trial.workdir)
            self._bases[key] = self._data[1], _digest_of_scored(self._data[0])
        return self._data

    def basis(self, trial: Planned) -> str:
        """Stands for all that a score depends on besides the model. Other training data is refused."""
        if (key := _data_key(trial.config)) not in self._bases:
            self.of(trial)
        stats, scored = self._bases[key]
        trial.workdir.check_data(stats)
        probe = [item for item in trial.flat.items() if item[0].startswith("probe.")]
        return hashlib.sha256(f"{scored} {probe}".encode()).hexdigest()[:16]

    def outcome(self, trial: Planned, metric: str = "") -> Outcome | None:
        """None if the trial is unfinished, or must be scored again."""
        if not (outcome := read_derived(trial.workdir.outcome, lambda file: read_json(file, Outcome))):
            return None
        current = self.basis(trial) == outcome.basis and (not metric or metric in outcome.scores)
        return outcome if current or outcome.diverged else None


def _data_key(config: Config) -> tuple[Any, ...]:
    return repr(config.data), config.train.init, config.data.clips and config.train.frames, config.model.supervision


def _digest_of_scored(dataset: Dataset) -> str:
    digest = hashlib.sha256()
    for recording in (*dataset.train, *dataset.held_out):
        digest.update(
            f"{recording.name} {recording.label}".encode() + recording.frame_labels.astype(np.int32).tobytes()
        )
    for recording in () if dataset.identity else dataset.held_out:
        digest.update(recording.values.tobytes())
    return digest.hexdigest()
