"""A model's groupings, and the training codes that they are fitted to. Both are kept in the work directory."""

import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from etils import epath
from jaxtyping import Int

from mocode_jax.data.patches import at_token_rate
from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import subject_indices
from mocode_jax.inference.stream import MISSING, first_level
from mocode_jax.io.failures import StorageError
from mocode_jax.io.storage import read_arrays, read_derived, write_arrays
from mocode_jax.segmentation.grouping import Grouping, Series, Vectors
from mocode_jax.segmentation.hmm_grouping import HmmGrouping
from mocode_jax.segmentation.lda import LdaProjection
from mocode_jax.training.data import open_data

if TYPE_CHECKING:
    from mocode_jax.inference.codes import CodeModel

log = logging.getLogger(__name__)

AnyGrouping = Grouping | HmmGrouping


def fit_grouping(
    model: "CodeModel",
    series: Sequence[Series],
    subjects: Int[np.ndarray, " series"],
    vectors: Vectors,
    groups: int,
    reach: int,
) -> AnyGrouping:
    """By the model's `probe.grouping`, on its own features or a baseline's."""
    if model.config.probe.grouping == "hmm":
        return HmmGrouping.fit(series, vectors, groups, reach)
    return Grouping.fit(series, subjects * model.by_subject, vectors, groups, reach)


def stored_grouping(model: "CodeModel", groups: int, reach: int) -> AnyGrouping:
    hmm = model.config.probe.grouping == "hmm"
    file = model.workdir.groups / f"step{model.step}_{'hmm' if hmm else 'groups'}{groups}_frames{reach}.npz"
    if (stored := _read(model, file)) and hmm:
        return HmmGrouping(*(stored[name] for name in HmmGrouping._fields))
    if stored and (model.by_subject or "axes" not in stored):
        return Grouping(
            stored["centres"], reach, LdaProjection(stored["mean"], stored["axes"]) if "axes" in stored else None
        )
    codes, subjects = training_codes(model)
    grouping = fit_grouping(
        model, [(x, first_level(x) != MISSING) for x in codes], subjects, model.vectors, groups, reach
    )
    if isinstance(grouping, HmmGrouping):
        _write(model, file, **grouping._asdict())
    else:
        _write(model, file, centres=grouping.centres, **(grouping.projection._asdict() if grouping.projection else {}))
    return grouping


def training_codes(
    model: "CodeModel", recordings: Sequence[Recording] = (), represent: Callable[[Recording], np.ndarray] | None = None
) -> tuple[list[Int[np.ndarray, "tokens *levels"]], Int[np.ndarray, " recordings"]]:
    """With their subjects. They are kept so that regrouping needs the data at most once.

    A caller that has the training `recordings`, or their codes by `represent`, saves loading and encoding them.
    """
    if stored := _read(model, file := model.workdir.groups / f"step{model.step}_codes.npz"):
        return np.split(stored["codes"], stored["ends"][:-1]), stored.get("subjects", 0 * stored["ends"])
    recordings = recordings or open_data(model.config, model.workdir, "segment")[0].train
    represent, stride = represent or model.represent, model.method.stride
    codes = [np.where(at_token_rate(r, stride).valid, represent(r).T, MISSING).T for r in recordings]
    ends, subjects = np.cumsum([len(x) for x in codes]), subject_indices(recordings)
    _write(model, file, codes=np.concatenate(codes), ends=ends, subjects=subjects)
    return codes, subjects


def _read(model: "CodeModel", file: epath.Path) -> dict[str, np.ndarray] | None:
    """Nothing, if the file is damaged or of other weights."""
    stored = None if model.changed else read_derived(file, read_arrays)
    return stored if stored and stored.get("weights", model.checksum) == model.checksum else None


def _write(model: "CodeModel", file: epath.Path, **arrays: np.ndarray) -> None:
    try:
        if not model.changed:
            write_arrays(file, weights=model.checksum, **arrays)
    except StorageError as error:  # someone else's model may be read-only
        log.warning("%s could not be kept (%s), and will be computed again when needed", file, error.__cause__)
