"""Reading the scores that were stored before work directory format 3."""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from etils import epath

from mocode_jax.evaluation.predictions import FRAMES, MAIN_OUTPUT, TRAINED, Predictions
from mocode_jax.io.spreadsheets import from_cell


def upgraded_results(stored: dict[str, Any]) -> dict[str, Any]:
    """Those of cross-validation held only their schemes."""
    schemes = stored.get("schemes")
    return {**next(iter(schemes.values())), **stored} if isinstance(schemes, dict) and schemes else stored


def predictions_from_tables(files: Sequence[epath.Path]) -> list[Predictions]:
    """There was no `predictions.npz`."""
    import pandas as pd  # it is slow to import

    tables, tasks = (
        {file.stem: pd.read_csv(io.BytesIO(file.read_bytes()), dtype=str, na_filter=False) for file in files},
        [],
    )
    for task, output in MAIN_OUTPUT.items():
        own = {stem: x for stem, x in tables.items() if (FRAMES if "frame" in x else stem) == task}
        if own:
            cells = pd.concat(own.values())[["label", "prediction"]].replace("", None).to_numpy()
            labels, classes = pd.factorize(cells.T.ravel())
            classes = tuple(map(from_cell, classes))
            (truth, main), lengths = labels.reshape(2, -1), np.array([len(x) for x in own.values()])
            tasks.append(Predictions(task, classes, list(own), lengths, truth, {TRAINED: {output: main}}))
    return tasks
