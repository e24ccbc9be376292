"""The groups in all of a run's recordings: their bouts, typical examples, and differences between cohorts."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from mocode_jax.data.dataset import Dataset
from mocode_jax.data.patches import at_token_rate
from mocode_jax.data.recording import Recording
from mocode_jax.errors import MocodeError
from mocode_jax.ethograms.cohorts import Comparison, cohorts_of, compare_cohorts
from mocode_jax.ethograms.ethogram import Ethogram
from mocode_jax.inference.frames import FrameModel
from mocode_jax.inference.named_groups import Groups
from mocode_jax.io.table import Table, channel_key
from mocode_jax.segmentation.bouts import Bouts

log = logging.getLogger(__name__)

EXAMPLES, COLUMNS, COHORTS = 4, 4, 4
"""Of a group. Unasked, at most so many columns of `data.table` are compared by, each with up to so many cohorts."""


class Example(NamedTuple):
    recording: int
    start: float
    stop: float
    """Of its bout."""


@dataclass(frozen=True, eq=False, repr=False)
class GroupStudy:
    groups: Groups | None
    """None for a model without codes. Its ethograms have no bouts."""
    tables: Sequence[Table]
    ethograms: Sequence[Ethogram]
    means: Sequence[Float[np.ndarray, "bouts width"]]
    """The mean code vector of each bout."""

    @classmethod
    def of(
        cls, model: FrameModel, dataset: Dataset, groups: Groups | None, represent: Callable[[Recording], np.ndarray]
    ) -> "GroupStudy":
        tables, ethograms, means = [], [], []
        for table, recording in _recordings(model, dataset):
            tokens, found = at_token_rate(recording, model.method.stride), np.full(len(table), -1)
            if groups:
                (path,) = groups([(codes := represent(recording), tokens.valid)], model.vectors)
                found = model.per_row(recording, path, -1)
            tables.append(table)
            ethograms.append(ethogram := Ethogram.of(table, found, model.stats.preprocessing))
            if groups:
                means.append(_bout_means(model.vectors(codes), tokens.by_row(np.arange(len(tokens))), ethogram.bouts))
        return cls(groups, tables, ethograms, means)

    @property
    def names(self) -> dict[int, str]:
        return self.groups.names if self.groups else {}

    @cached_property
    def bouts(self) -> Bouts:
        """Of all recordings, end to end."""
        return Bouts(*map(np.concatenate, zip(*(ethogram.bouts for ethogram in self.ethograms), strict=True)))

    @cached_property
    def transitions(self) -> Int[np.ndarray, "from to"]:
        return self.bouts.transitions(max(self.names) + 1)

    @cached_property
    def examples(self) -> dict[int, list[Example]]:
        """Of the bouts that are long and well tracked, those nearest to their group's mean: one a subject at first."""
        bouts, means = self.bouts, np.concatenate(self.means)
        owners = np.repeat(range(len(self.ethograms)), [len(x.bouts.group) for x in self.ethograms])
        missing = np.concatenate(
            [_missing(table, x.bouts) for table, x in zip(self.tables, self.ethograms, strict=True)]
        )
        subjects, found = np.array([x.subject or x.name for x in self.ethograms])[owners], {}
        for group in self.names:
            chosen = list[int]()
            if len(own := np.flatnonzero(bouts.group == group)):
                centre = np.average(means[own], axis=0, weights=bouts.duration[own] + 1e-9)
                short = bouts.duration[own] < np.median(bouts.duration[own])
                lost = missing[own] > np.median(missing[own]) + 0.02
                own = own[np.lexsort((np.square(means[own] - centre[None]).sum(1), lost, short))]
                typical = own[: max(EXAMPLES, len(own) // 4)]
                firsts = typical[np.sort(np.unique(subjects[typical], return_index=True)[1])]
                chosen = [*dict.fromkeys(np.r_[firsts, typical].tolist())][:EXAMPLES]
            found[group] = [Example(int(owners[i]), bouts.start[i], bouts.stop[i]) for i in chosen]
        return found

    def comparisons(self, by: str | None) -> list[Comparison]:
        """By that column; or else by each that divides the animals into a few cohorts."""
        if by:
            return [compare_cohorts(self.ethograms, self.names, by)]
        found = list[Comparison]()
        subjects = cohorts_of(self.tables, "subject") if "subject" in self.tables[0].facts else []
        columns = {channel_key(name): name for table in self.tables for name in table.metadata}
        for column in columns.values():
            values = cohorts_of(self.tables, column)
            if len(found) < COLUMNS and values != subjects and 2 <= len(set(values) - {""}) <= COHORTS:
                try:
                    found.append(compare_cohorts(self.ethograms, self.names, column))
                except MocodeError as error:
                    log.info("%s", error)
        return found


def _recordings(model: FrameModel, dataset: Dataset) -> Iterator[tuple[Table, Recording]]:
    """Those that the run has whole are not preprocessed again."""
    known = {recording.name: recording for recording in (*dataset.train, *dataset.held_out)}
    for table in dataset.tables:
        if (recording := known.get(table.name)) and len(recording.by_row(recording.valid)) == len(table):
            yield table, recording
        elif model.config.data.custom:
            try:
                yield table, model.prepare(table, force=bool(recording) or not model.config.data.checked)
            except MocodeError as error:
                log.warning("Not in the report: %s", error)


def _bout_means(
    vectors: Float[np.ndarray, "tokens width"], of_row: Int[np.ndarray, " rows"], bouts: Bouts
) -> Float[np.ndarray, "bouts width"]:
    first, last = of_row[bouts.start_row], of_row[bouts.stop_row - 1]
    sums = vectors.cumsum(0, dtype=float)
    return ((sums[last] - sums[first] + vectors[first]) / (last - first + 1)[:, None]).astype(np.float32)


def _missing(table: Table, bouts: Bouts) -> Float[np.ndarray, " bouts"]:
    """The share of each one's values."""
    sums = np.r_[0, np.isnan(table.values).mean(1).cumsum()]
    return (sums[bouts.stop_row] - sums[bouts.start_row]) / (bouts.stop_row - bouts.start_row)
