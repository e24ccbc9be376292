"""A run's directory: what is in it, and whose it is."""

import logging
import os
import shlex
import shutil
import tempfile
import weakref
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mocode_jax.config import Config, convert, keys_for
from mocode_jax.data.stats import DatasetStats
from mocode_jax.errors import MocodeError
from mocode_jax.io.storage import files_under, location, read_derived, read_json, sole_writer, write_json, write_whole
from mocode_jax.paths import is_remote
from mocode_jax.settings import trust
from mocode_jax.settings.fields import Role, flatten, unflatten
from mocode_jax.settings.registry import DATASETS, MODELS
from mocode_jax.training.migrations import FORMAT, upgraded_settings, upgraded_stats

log = logging.getLogger(__name__)


class Workdir:
    """Paths inside it are relative, so it can be moved. It may be in a bucket."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = location(path)
        self._config = self.path / "config.json"
        self._stats = self.path / "data.json"
        self.checkpoints = self.path / "checkpoints"
        self.metrics = self.path / "metrics.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self.probe = self.path / "probe.json"
        self.predictions = self.path / "predictions"
        self.predictions_archive = self.path / "predictions.npz"
        self.classifier = self.path / "classifier.npz"
        self.delayed = self.path / "delayed"
        self.names = self.path / "names.csv"
        self.figures = self.path / "figures"
        self.report = self.path / "report.html"
        self.folds = self.path / "folds"
        self.groups = self.path / "groups"
        self.recordings = self.path / "recordings"
        self.outcome = self.path / "outcome.json"
        self.snapshots = self.path / "snapshots"
        self._outputs = [self._stats, self.checkpoints, self.metrics, self.tensorboard, self.probe, self.predictions]
        self._outputs += [self.predictions_archive, self.classifier, self.groups, self.report]

    @classmethod
    def temporary(cls) -> "Workdir":
        """It is removed when nothing refers to this object any longer."""
        directory = cls(tempfile.mkdtemp(prefix="mocode_"))
        weakref.finalize(directory, shutil.rmtree, directory.path, ignore_errors=True)
        return directory

    def settings(self) -> dict[str, Any]:
        """As they are stored. Reading them imports nothing."""
        if not self._config.exists():
            raise MocodeError(f"{self.path} holds no run. Give the --workdir that `mocode train` wrote.")
        stored = read_json(self._config, dict[str, Any])
        if (version := stored.pop("format", None)) not in range(1, FORMAT + 1):
            advice = "Upgrade mocode_jax." if isinstance(version, int) else "Choose another --workdir."
            raise MocodeError(f"{self._config} is not in a format that this version knows. {advice}")
        return upgraded_settings(flatten(stored), version)

    def config(self, settings: Mapping[str, Any] | None = None) -> Config:
        """Code that it names is imported only with the user's consent. `settings` stand in for the stored ones."""
        settings = self.settings() if settings is None else settings
        if names := self.untrusted(settings):
            raise MocodeError(self.refusal(names[0], settings))
        keys = keys_for(settings)
        paths = {key: x for key, x in settings.items() if key in keys and Role.PATH in keys[key].role and x}
        inside = {key: str(self.path / path) for key, path in paths.items() if path[0] != "/" and not is_remote(path)}
        return convert({**settings, **inside}, origin=str(self._config))

    def untrusted(self, settings: Mapping[str, Any]) -> list[str]:
        """Of `model.name` and `data.name`, those that name code to which the user has not consented."""
        named = ((registry, str(settings.get(registry.key, ""))) for registry in (MODELS, DATASETS))
        return [own.key for own, name in named if own.needs_import(name) and not trust.is_trusted(self.path, name)]

    def refusal(self, key: str, settings: Mapping[str, Any]) -> str:
        name = str(settings[key])
        if not (place := trust.module_location(name)):
            return f"{self.path} needs {key}={name!r}, whose code is not here. Run the command where that is."
        return (
            f"{self.path} needs {key}={name!r}, which runs the code in {place}. "
            f"If you trust both, say so with: mocode trust --workdir {shlex.quote(str(self.path))}"
        )

    def stats(self) -> DatasetStats:
        return upgraded_stats(read_json(self._stats, DatasetStats))

    def trained_on(self) -> DatasetStats | None:
        return self.stats() if self._has_begun() and self._stats.exists() else None

    def first_fold_stats(self) -> DatasetStats | None:
        """Of the first fold that has begun."""
        folds = sorted(self.folds.iterdir()) if self.folds.exists() else ()
        return next(filter(None, (Workdir(fold).trained_on() for fold in folds)), None)

    def check_config(self, config: Config, undecided: Collection[str] = ()) -> None:
        """Refuse a directory in which training with `config` would overwrite something else."""
        if self.path.exists() and not self.path.is_dir():
            raise MocodeError(f"{self.path} is a file. Give a directory as --workdir.")
        if not self._config.exists():
            if taken := [path.name for path in self._outputs if path.exists()]:
                raise MocodeError(f"{self.path} has {', '.join(taken)} but no run of ours. Choose another --workdir.")
            return
        old, new = self.config().select(without=Role.RESUME), flatten(config)
        free = [*undecided, *["train.steps"] * self._is_extended_by(config)]
        if (
            changed := [key for key in old if old[key] != new.get(key, old[key]) and key not in free]
        ) and self._has_begun():
            details = ", ".join(f"{key} is {old[key]} there and {new[key]} here" for key in changed[:3])
            raise MocodeError(
                f"{self.path} holds a different run: {details}. "
                "Choose another --workdir, or repeat that run's settings to resume it."
            )

    def stored_paths(self, config: Config) -> dict[str, str]:
        """The paths of data that `config` leaves unset, as the run here has them."""
        old = self.config().select(Role.RESUME) if self._has_begun() and self._config.exists() else {}
        return {key: old[key] for key, path in config.select(Role.PATH).items() if not path and key in old}

    def check_data(self, stats: DatasetStats) -> None:
        if (trained := self.trained_on()) and trained.digest != stats.digest:
            raise MocodeError(
                f"{self.path} holds a run on different training recordings. "
                "Point data.source at those, or train again with another --workdir."
            )

    @contextmanager
    def claim(self, config: Config, stats: DatasetStats | None) -> Iterator[None]:
        """Start this run here, or continue it, as the only writer. The parent of folds has no stats."""
        with sole_writer(self.path):
            self.check_config(config)
            resumed = self._has_begun() and self._config.exists()
            version = read_json(self._config, dict[str, Any])["format"] if resumed else FORMAT
            inside = {key: path.removeprefix(f"{self.path}/") for key, path in config.select(Role.PATH).items()}
            if stats:
                self.check_data(stats)
                if resumed and self._is_extended_by(config):
                    self._keep_snapshot()
            write_json(self._config, {"format": version, **unflatten(flatten(config) | inside)})
            self.remember_trust(config)
            if stats and not self.trained_on():
                write_json(self._stats, stats)
            yield

    def write_predictions(self, tables: dict[str, str]) -> None:
        """An earlier probe's tables of other recordings are removed. Files that users put there are not."""
        earlier = (read_derived(self.probe, lambda file: read_json(file, dict[str, Any])) or {}).get("predictions", [])
        for file in self.predictions.glob("*.csv"):
            if file.stem in earlier and file.stem not in tables:
                file.unlink()
        for stem, table in tables.items():
            write_whole(self.predictions / f"{stem}.csv", table)

    def remember_trust(self, config: Config) -> None:
        """Whoever writes a run has named its code."""
        try:
            for name in (name for name in (config.model.name, config.data.name) if ":" in name):
                trust.remember(self.path, name)
        except OSError as error:
            log.warning("Could not note that you trust the code of %s (%s). Set XDG_STATE_HOME", self.path, error)

    def _is_extended_by(self, config: Config) -> bool:
        """Only a finished run can be. For the parent of folds, each fold decides."""
        steps = self.config().train.steps
        return config.train.steps > steps and ((self.checkpoints / str(steps)).exists() or self.folds.exists())

    def _keep_snapshot(self) -> None:
        """The finished model, which later checkpoints would displace, as a work directory of its own."""
        config = self.config()
        snapshot, last = Workdir(self.snapshots / str(config.train.steps)), self.checkpoints / str(config.train.steps)
        tuned = [self.path / job.name / "tuned"] if (job := config.data.pretraining(config.train)) else []
        log.info("Extending the run. Its model of step %d is kept in %s", config.train.steps, snapshot.path)
        with snapshot.claim(config, self.stats()):
            for file in (file for file in (self.classifier, self.names) if file.exists()):
                write_whole(snapshot.path / file.name, file.read_bytes())
            for folder in (folder for folder in (self.groups, *tuned, last) if folder.exists()):
                for name, file in files_under(folder):
                    write_whole(snapshot.path / folder.relative_to(self.path) / name, file.read_bytes())

    def _has_begun(self) -> bool:
        """A run that failed before its first step, say for want of memory, has nothing to lose."""
        folds = self.folds.iterdir() if self.folds.exists() else ()
        begun = any(self.checkpoints.glob("*")) or (self.metrics.exists() and self.metrics.stat().length > 0)
        return begun or (self.path / "tuned").exists() or any(Workdir(fold)._has_begun() for fold in folds)
