"""A run's directory: what is in it, and whose it is."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from mocode_jax.configs.extent import Extent
from mocode_jax.configs.loading import PATH_KEYS, flatten, resolve
from mocode_jax.configs.schema import Config
from mocode_jax.data.summary import Summary
from mocode_jax.errors import MocodeError
from mocode_jax.training.storage import location, read_derived, read_json, sole_writer, write_json, write_whole

FORMAT = 2
FORMAT_1 = {"probe.seconds": 1.0}
"""Such a run was segmented at this time scale, whatever it was probed at."""
FREE_KEYS = (*PATH_KEYS, "data.force", "train.log_every", "train.checkpoint_every", "probe.")
"""Keys, or their beginnings, that may change without making it another run."""


def extent_of(summary: Summary, clips: int) -> Extent:
    return Extent(summary.rate, summary.frames, clips)


class Workdir:
    """Paths inside it are relative, so it can be moved. It may be in a bucket."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = location(path)
        self._config = self.path / "config.json"
        self._summary = self.path / "data.json"
        self.checkpoints = self.path / "checkpoints"
        self.metrics = self.path / "metrics.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self.probe = self.path / "probe.json"
        self.predictions = self.path / "predictions"
        self.figures = self.path / "figures"
        self.report = self.path / "report.html"
        self.folds = self.path / "folds"
        self.groups = self.path / "groups"
        self.recordings = self.path / "recordings"
        self.outcome = self.path / "outcome.json"
        self.vit = self.path / "vit"
        """With video, the directory of the run that tunes the ViT. That leaves its weights in `tuned`."""
        self.tuned = self.path / "tuned"
        self._outputs = [self._summary, self.checkpoints, self.metrics, self.tensorboard, self.probe, self.predictions]
        self._outputs += [self.groups, self.report]

    def config(self) -> Config:
        if not self._config.exists():
            raise MocodeError(f"{self.path} holds no run. Give the --workdir that `mocode train` wrote.")
        stored = read_json(self._config, dict[str, Any])
        if (version := stored.pop("format", None)) not in (1, FORMAT):
            advice = "Upgrade mocode_jax." if isinstance(version, int) else "Choose another --workdir."
            raise MocodeError(f"{self._config} is not in a format that this version knows. {advice}")
        settings: dict[str, Any] = flatten(stored) | (FORMAT_1 if version == 1 else {})
        paths = {key: str(self.path / path) for key in PATH_KEYS if (path := settings.get(key)) and path[0] != "/"}
        return resolve(settings | paths, origin=str(self._config))

    def summary(self) -> Summary:
        return read_json(self._summary, Summary)

    def trained_on(self) -> Summary | None:
        return self.summary() if self._has_begun() and self._summary.exists() else None

    def check_config(self, config: Config, undecided: Collection[str] = ()) -> None:
        """Refuse a directory in which training with `config` would overwrite something else."""
        if self.path.exists() and not self.path.is_dir():
            raise MocodeError(f"{self.path} is a file. Give a directory as --workdir.")
        if not self._config.exists():
            if taken := [path.name for path in self._outputs if path.exists()]:
                raise MocodeError(f"{self.path} has {', '.join(taken)} but no run of ours. Choose another --workdir.")
            return
        old, new = flatten(self.config()), flatten(config)
        changed = [key for key in old if key in new and old[key] != new[key] and not key.startswith(FREE_KEYS)]
        if (changed := [key for key in changed if key not in undecided]) and self._has_begun():
            details = ", ".join(f"{key} is {old[key]} there and {new[key]} here" for key in changed[:3])
            raise MocodeError(
                f"{self.path} holds a different run: {details}. "
                "Choose another --workdir, or repeat that run's settings to resume it."
            )

    def stored_paths(self, config: Config) -> dict[str, str]:
        """The paths that `config` leaves unset, as the run here has them."""
        old, new = flatten(self.config()) if self._has_begun() and self._config.exists() else {}, flatten(config)
        return {key: old[key] for key in PATH_KEYS if new.get(key) == "" and key in old}

    def check_data(self, summary: Summary) -> None:
        if (trained := self.trained_on()) and trained.digest != summary.digest:
            raise MocodeError(
                f"{self.path} holds a run on different training recordings. "
                "Point data.source at those, or train again with another --workdir."
            )

    @contextmanager
    def claim(self, config: Config, summary: Summary | None) -> Iterator[None]:
        """Start this run here, or continue it, as the only writer. The parent of folds has no summary."""
        with sole_writer(self.path):
            self.check_config(config)
            resumed = self._has_begun() and self._config.exists()
            version = read_json(self._config, dict[str, Any])["format"] if resumed else FORMAT
            stored = {"format": version, **msgspec.to_builtins(config)}
            for key in (key.removeprefix("data.") for key in PATH_KEYS):
                if key in stored["data"]:
                    stored["data"][key] = stored["data"][key].removeprefix(f"{self.path}/")
            if summary:
                self.check_data(summary)
            write_json(self._config, stored)
            if summary and not self.trained_on():
                write_json(self._summary, summary)
            yield

    def write_predictions(self, tables: dict[str, str]) -> None:
        """An earlier probe's tables of other recordings are removed. Files that users put there are not."""
        earlier = (read_derived(self.probe, lambda file: read_json(file, dict[str, Any])) or {}).get("predictions", [])
        for file in self.predictions.glob("*.csv"):
            if file.stem in earlier and file.stem not in tables:
                file.unlink()
        for stem, table in tables.items():
            write_whole(self.predictions / f"{stem}.csv", table)

    def _has_begun(self) -> bool:
        """A run that failed before its first step, say for want of memory, has nothing to lose."""
        folds = self.folds.iterdir() if self.folds.exists() else ()
        begun = any(self.checkpoints.glob("*")) or (self.metrics.exists() and self.metrics.stat().length > 0)
        return begun or self.tuned.exists() or any(Workdir(fold)._has_begun() for fold in folds)
