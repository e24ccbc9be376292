"""A model's groupings, and the training codes that they are fitted to. Both are kept in the work directory."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Int

from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import subject_indices
from mocode_jax.inference.cache import read_cached, write_cached
from mocode_jax.inference.stream import MISSING, first_level
from mocode_jax.segmentation.grouping import Grouping, Series, Vectors
from mocode_jax.segmentation.hmm_grouping import HmmGrouping
from mocode_jax.segmentation.lda import LdaProjection
from mocode_jax.segmentation.selection import AnyGrouping, Resampling, Stability, time_scale
from mocode_jax.training.data import open_data

if TYPE_CHECKING:
    from mocode_jax.inference.codes import CodeModel

log = logging.getLogger(__name__)


def fit_groupings(
    model: "CodeModel",
    vectors: Vectors,
    reach: int,
    series: Sequence[Series],
    subjects: Int[np.ndarray, " series"],
    counts: Sequence[int],
    seed: int = 0,
) -> Iterator[AnyGrouping]:
    """One for each number of groups, by the model's `probe.grouping`, on its own features or a baseline's."""
    if model.config.probe.grouping == "hmm":
        return HmmGrouping.fit_each(series, vectors, counts, reach, seed)
    return (Grouping.fit(series, subjects * model.by_subject, vectors, groups, reach, seed) for groups in counts)


def chosen_groups(model: "CodeModel", seconds: float | None) -> tuple[int, float, Stability]:
    """The number of groups, and unless it is given their time scale."""
    series, subjects = _training_series(model)
    seconds = time_scale(series, model.vectors, model.token_rate) if seconds is None else seconds
    reach = model.reach(seconds)
    file = model.workdir.groups / f"step{model.step}_auto_{model.config.probe.grouping}_frames{reach}.npz"
    if stored := read_cached(model, file):
        count, restarts, halves, units = (stored[name].item() for name in ("count", *Stability._fields[:-1]))
        return count, seconds, Stability(restarts, halves, units, {int(k): x for k, x in stored["candidates"].tolist()})
    log.info("Choosing the number of groups")
    resampling = Resampling(series, subjects, model.vectors, partial(fit_groupings, model, model.vectors, reach))
    count, candidates = resampling.choose()
    stability = resampling.stability(stored_grouping(model, count, reach), count, candidates)
    write_cached(model, file, count=count, **stability._asdict() | {"candidates": [*candidates.items()]})
    return count, seconds, stability


def _training_series(model: "CodeModel") -> tuple[list[Series], Int[np.ndarray, " series"]]:
    codes, subjects = training_codes(model)
    return [(x, first_level(x) != MISSING) for x in codes], subjects


def stored_grouping(model: "CodeModel", groups: int, reach: int) -> AnyGrouping:
    hmm = model.config.probe.grouping == "hmm"
    file = model.workdir.groups / f"step{model.step}_{'hmm' if hmm else 'groups'}{groups}_frames{reach}.npz"
    if (stored := read_cached(model, file)) and hmm:
        return HmmGrouping(*(stored[name] for name in HmmGrouping._fields))
    if stored and (model.by_subject or "axes" not in stored):
        return Grouping(
            stored["centres"], reach, LdaProjection(stored["mean"], stored["axes"]) if "axes" in stored else None
        )
    (grouping,) = fit_groupings(model, model.vectors, reach, *_training_series(model), [groups])
    if isinstance(grouping, HmmGrouping):
        write_cached(model, file, **grouping._asdict())
    else:
        write_cached(
            model, file, centres=grouping.centres, **(grouping.projection._asdict() if grouping.projection else {})
        )
    return grouping


def training_codes(
    model: "CodeModel", recordings: Sequence[Recording] = (), represent: Callable[[Recording], np.ndarray] | None = None
) -> tuple[list[Int[np.ndarray, "tokens *levels"]], Int[np.ndarray, " recordings"]]:
    """With their subjects. They are kept so that regrouping needs the data at most once.

    A caller that has the training `recordings`, or their codes by `represent`, saves loading and encoding them.
    """
    if stored := read_cached(model, file := model.workdir.groups / f"step{model.step}_codes.npz"):
        return np.split(stored["codes"], stored["ends"][:-1]), stored.get("subjects", 0 * stored["ends"])
    recordings = recordings or open_data(model.config, model.workdir, "segment")[0].train
    codes = [model.masked(recording, (represent or model.represent)(recording)) for recording in recordings]
    ends, subjects = np.cumsum([len(x) for x in codes]), subject_indices(recordings)
    write_cached(model, file, codes=np.concatenate(codes), ends=ends, subjects=subjects)
    return codes, subjects
