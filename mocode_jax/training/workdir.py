"""A run's directory: what is in it, and whose it is."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
from filelock import FileLock, Timeout

from mocode_jax.configs.loading import PATH_KEYS, absolute_path, flatten, resolve
from mocode_jax.configs.schema import Config
from mocode_jax.data.summary import Summary
from mocode_jax.errors import MocodeError

FORMAT = 1
FREE_KEYS = (*PATH_KEYS, "train.log_every", "train.checkpoint_every", "probe.")
"""Keys, or their beginnings, that may change without making it another run."""


class Workdir:
    """Paths inside it are relative, so it can be moved."""

    def __init__(self, path: str | Path) -> None:
        self.path = absolute_path(path)
        self._config = self.path / "config.json"
        self._summary = self.path / "data.json"
        self.checkpoints = self.path / "checkpoints"
        self.metrics = self.path / "metrics.jsonl"
        self.tensorboard = self.path / "tensorboard"
        self.probe = self.path / "probe.json"
        self.predictions = self.path / "predictions"
        self.figures = self.path / "figures"
        self._outputs = (self._summary, self.checkpoints, self.metrics, self.tensorboard, self.probe, self.predictions)

    def config(self) -> Config:
        if not self._config.exists():
            raise MocodeError(f"{self.path} holds no run. Give the --workdir that `mocode train` wrote.")
        stored = _read_json(self._config, dict[str, Any])
        if (version := stored.pop("format", None)) != FORMAT:
            advice = "Upgrade mocode_jax." if isinstance(version, int) else "Choose another --workdir."
            raise MocodeError(f"{self._config} is not in a format that this version knows. {advice}")
        return resolve(flatten(stored), origin=str(self._config))

    def summary(self) -> Summary:
        return _read_json(self._summary, Summary)

    def check_config(self, config: Config) -> None:
        """Refuse a directory in which training with `config` would overwrite something else."""
        if self.path.is_file():
            raise MocodeError(f"{self.path} is a file. Give a directory as --workdir.")
        if not self._config.exists():
            if taken := [path.name for path in self._outputs if path.exists()]:
                raise MocodeError(f"{self.path} has {', '.join(taken)} but no run of ours. Choose another --workdir.")
            return
        old, new = flatten(self.config()), flatten(config)
        changed = [key for key in old if key in new and old[key] != new[key] and not key.startswith(FREE_KEYS)]
        if changed and self._has_begun():
            details = ", ".join(f"{key} is {old[key]} there and {new[key]} here" for key in changed[:3])
            raise MocodeError(
                f"{self.path} holds a different run: {details}. "
                "Choose another --workdir, or repeat that run's settings to resume it."
            )

    def with_stored_paths(self, config: Config) -> Config:
        """`config`, with the paths that it leaves unset as the run here has them."""
        old, new = flatten(self.config()) if self._has_begun() else {}, flatten(config)
        return resolve({**new, **{key: old.get(key, "") for key in PATH_KEYS if new.get(key) == ""}}, str(self.path))

    def check_data(self, summary: Summary) -> None:
        if self._has_begun() and self.summary().digest != summary.digest:
            raise MocodeError(
                f"{self.path} holds a run on different training recordings. "
                "Point data.source at those, or train again with another --workdir."
            )

    @contextmanager
    def claim(self, config: Config, summary: Summary) -> Iterator[None]:
        """Start this run here, or continue it, as the only writer."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise MocodeError(f"Another job is training in {self.path}. Wait, or choose another --workdir.") from None
        with lock:
            self.check_config(config)
            self.check_data(summary)
            write_json(self._config, {"format": FORMAT, **msgspec.to_builtins(config)})
            write_json(self._summary, summary)
            yield

    def write_predictions(self, tables: dict[str, str]) -> None:
        """An earlier probe's tables of other recordings are removed. Files that users put there are not."""
        self.predictions.mkdir(exist_ok=True)
        earlier = _read_json(self.probe, dict[str, Any]).get("predictions", []) if self.probe.exists() else []
        for file in self.predictions.glob("*.csv"):
            if file.stem in earlier and file.stem not in tables:
                file.unlink()
        for stem, table in tables.items():
            write_whole(self.predictions / f"{stem}.csv", table)

    def _has_begun(self) -> bool:
        """A run that failed before its first step, say for want of memory, has nothing to lose."""
        return any(self.checkpoints.glob("*")) or (self.metrics.exists() and self.metrics.stat().st_size > 0)


def write_whole(path: Path, text: str) -> None:
    """A reader, or a crash, finds the old file or the new one and never part of either."""
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def write_json(path: Path, value: Any) -> None:
    write_whole(path, json.dumps(msgspec.to_builtins(value), indent=2, ensure_ascii=False) + "\n")


def _read_json(path: Path, kind: Any) -> Any:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except msgspec.DecodeError as error:
        raise MocodeError(f"{path} is damaged or not ours ({error}). Restore it, or use another --workdir.") from None
