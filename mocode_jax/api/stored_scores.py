"""What `probe` last left in a work directory, as long as it still holds."""

import io
import logging
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mocode_jax.api.loading import Overrides
from mocode_jax.api.probing import probe
from mocode_jax.configs.loading import LABEL_KEYS, PROBE_KEYS
from mocode_jax.data.catalog import is_cross_validated
from mocode_jax.data.recording import Dataset
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.results import CrossValidation, Results
from mocode_jax.failures import StorageError
from mocode_jax.spreadsheets import as_cell
from mocode_jax.training.storage import read_derived, read_json
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)

Predictions = Mapping[str, pd.DataFrame]


class StoredScores(NamedTuple):
    probes: dict[str, Results]
    """By scheme of cross-validation."""
    predictions: Predictions
    damaged: bool = False

    @classmethod
    def read(cls, directory: Workdir) -> "StoredScores":
        pooled = is_cross_validated(directory.config())
        stored = read_derived(directory.probe, lambda file: read_json(file, CrossValidation if pooled else Results))
        if not stored:
            return cls({}, {}, directory.probe.exists())

        def table(file: Any) -> pd.DataFrame:
            checksum = zlib.crc32(content := file.read_bytes())
            if stored.checksums.get(file.stem, checksum) != checksum or not content.endswith(b"\n"):
                raise ValueError("it is not as it was written")
            return pd.read_csv(io.BytesIO(content), dtype=str, na_filter=False)

        files = [file for stem in stored.predictions if (file := directory.predictions / f"{stem}.csv").exists()]
        tables = {file.stem: found for file in files if (found := read_derived(file, table)) is not None}
        return cls(stored.schemes if pooled else {"": stored}, tables, len(tables) < len(files))

    @property
    def settings(self) -> dict[str, Any]:
        return next((results.settings for results in self.probes.values()), {})

    def are_of(self, step: int, basis: str, dataset: Dataset) -> bool:
        """Scores in work directory format 1 have no basis, and go by the labels beside their predictions."""
        results = next(iter(self.probes.values()), None)
        if not results or results.step != step:
            return False
        if results.basis:
            return results.basis == basis
        names = np.array([*map(as_cell, dataset.classes), ""])
        shown = ((self.predictions.get(recording.name), recording) for recording in dataset.held_out if dataset.basis)
        return all(table is None or np.array_equal(table["label"], names[r.truth]) for table, r in shown)


def with_probed_labels(directory: Workdir, overrides: Overrides) -> Overrides:
    """Files of labels that `probe` was given are used again, unless others are."""
    settings = StoredScores.read(directory).settings
    return {key: path for key in LABEL_KEYS if (path := settings.get(key)) and Path(path).exists()} | dict(
        overrides or {}
    )


def rebuild_if_damaged(directory: Workdir, folds: Sequence[Workdir], overrides: Overrides) -> None:
    stored = [StoredScores.read(run) for run in dict.fromkeys([directory, *folds])]
    if any(own.damaged for own in stored):
        settings = {key: value for key, value in stored[0].settings.items() if key.startswith(PROBE_KEYS)}
        try:
            probe(directory.path, settings | dict(overrides or {}))
        except StorageError:
            raise
        except MocodeError as error:
            log.warning("The scores could not be rebuilt. %s", error)
