"""Arrays that follow from a model's weights, and are kept in its work directory to save time."""

import logging
from typing import TYPE_CHECKING, Any

import numpy as np
from etils import epath

from mocode_jax.io.failures import StorageError
from mocode_jax.io.storage import read_arrays, read_derived, write_arrays

if TYPE_CHECKING:
    from mocode_jax.inference.model import Model

log = logging.getLogger(__name__)


def read_cached(model: "Model", file: epath.Path) -> dict[str, np.ndarray] | None:
    """Nothing, if the file is damaged or of other weights."""
    stored = None if model.changed else read_derived(file, read_arrays)
    return stored if stored and stored.get("weights", model.checksum) == model.checksum else None


def write_cached(model: "Model", file: epath.Path, **arrays: Any) -> None:
    try:
        if not model.changed:
            write_arrays(file, weights=model.checksum, **arrays)
    except StorageError as error:  # someone else's model may be read-only
        log.warning("%s could not be kept (%s), and will be computed again when needed", file, error.__cause__)
