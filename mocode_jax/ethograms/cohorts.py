"""Tests of usage, duration and transitions between cohorts. The animal is the unit."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
import scipy.stats

from mocode_jax.data.splits import natural_order
from mocode_jax.errors import MocodeError
from mocode_jax.ethograms import rank_tests
from mocode_jax.ethograms.ethogram import Ethogram
from mocode_jax.io.table import Table, channel_key, listed, word_key

FALSE_DISCOVERY_RATE, MOST_COHORTS, FEWEST_ANIMALS = 0.05, 8, 2
COMMON = 0.25
"""A transition is tested if this share of the animals makes it."""
UNKNOWN = ("", "na", "n/a", "#n/a", "nan", "?")
KEY = ["measure", "group", "to_group"]
UNITS = {"usage": "share of the time", "duration": "mean seconds a bout", "transition": "probability"}


@dataclass(frozen=True, eq=False)
class Comparison:
    by: str
    cohorts: list[str]
    animals: pd.DataFrame
    """A row for each animal, cohort and thing that is tested, with its `value`."""
    tests: pd.DataFrame
    """A row for each of those things and pair of cohorts."""
    notes: list[str]

    @property
    def findings(self) -> pd.DataFrame:
        """The tests with a small q, the smallest first."""
        return self.tests[self.tests.q <= FALSE_DISCOVERY_RATE].sort_values(["q", "p"], kind="stable")

    @property
    def summary(self) -> str:
        sizes = self.animals.groupby("cohort").animal.nunique()
        cohorts = ", ".join(f"{name} ({sizes[name]} animals)" for name in self.cohorts)
        found = f"{len(self.findings)} of {len(self.tests):,} tests have q ≤ {FALSE_DISCOVERY_RATE}"
        return f"By {self.by}: {cohorts}. {found}."

    def __str__(self) -> str:
        lines = [self.summary]
        for x in self.findings.head(20).itertuples():
            what = f"{x.group_name} → {x.to_group_name}" if x.measure == "transition" else x.group_name
            lines.append(
                f"  {x.measure} of {what}: {x.mean_a:.3g} in {x.cohort_a}, {x.mean_b:.3g} in {x.cohort_b}; "
                f"shift {x.difference:+.3g} ({x.low:+.3g} to {x.high:+.3g}), q = {x.q:.2g}"
            )
        return "\n".join([*lines, *(textwrap.fill(note, 90) for note in self.notes)])


def cohorts_of(tables: Sequence[Table], by: str) -> list[str]:
    """Each recording's value in the column `by`, whatever its letter case; empty if it has none."""
    columns = {channel_key(name): name for table in tables for name in table.facts}
    if channel_key(by) not in columns:
        raise MocodeError(
            f"No recording has a value for {by}. They have: {listed([*columns.values()], 12) or 'nothing'}. "
            f"Give data.table=FILE, with the columns recording and {by}."
        )
    values = [{channel_key(k): x for k, x in table.facts.items()}.get(channel_key(by), "") for table in tables]
    spelling = {word_key(value): value for value in sorted(values, reverse=True)} | dict.fromkeys(UNKNOWN, "")
    return [spelling[word_key(value)] for value in values]


def compare_cohorts(ethograms: Sequence[Ethogram], names: Mapping[int, str], by: str) -> Comparison:
    """An animal is a subject; or where none is known, a recording. Its recordings of one cohort are pooled."""
    members, notes = defaultdict[tuple[str, str], list[Ethogram]](list), []
    for ethogram, cohort in zip(ethograms, cohorts_of([x.source for x in ethograms], by), strict=True):
        members[cohort, ethogram.subject or ethogram.name].append(ethogram)
    if left_out := [x.name for key in [*members] if not key[0] for x in members.pop(key)]:
        notes.append(f"Left out, for want of a value for {by}: {listed(left_out)}.")
    if unknown := [x.name for own in members.values() for x in own if not x.subject]:
        notes.append(
            f"No subject is given for {listed(unknown, 3)}, so each counts as an animal of its own. "
            "If an animal has several recordings, the tests are too bold: add a column subject to data.table."
        )
    cohorts = sorted({cohort for cohort, _ in members}, key=natural_order)
    if not 2 <= len(cohorts) <= MOST_COHORTS:
        raise MocodeError(
            f"--by {by} must give 2 to {MOST_COHORTS} cohorts, and gives {len(cohorts)}: {listed(cohorts)}."
        )
    values = pd.concat({key: _measures(own, names) for key, own in members.items()}, axis=1)
    is_transition = values.index.get_level_values("measure") == "transition"
    values = values[~is_transition | ((values > 0).mean(axis=1) >= COMMON)]
    rows = [row for pair in combinations(cohorts, 2) for row in _tests(values, pair, notes)]
    if not rows:
        raise MocodeError(f"No two cohorts of {by} have {FEWEST_ANIMALS} animals each, so there is nothing to test.")
    tests = pd.DataFrame(rows)
    # The three measures each get a third of the false discovery rate, so the many transitions do not drown the rest.
    adjusted = tests.groupby("measure").p.transform(scipy.stats.false_discovery_control)
    tests["q"] = np.minimum(adjusted * tests.measure.nunique(), 1)
    if (fewest := tests[["n_a", "n_b"]][tests.measure == "usage"].min(axis=None)) < 6:
        notes.append(f"With {fewest} animals in a cohort, even a large difference can hardly reach a small q.")
    animals = values.rename_axis(columns=["cohort", "animal"]).stack([0, 1]).dropna().rename("value").reset_index()
    return Comparison(by, cohorts, _with_names(animals, names), _with_names(tests, names), notes)


def _measures(ethograms: Sequence[Ethogram], names: Mapping[int, str]) -> pd.Series:
    """Of one animal. A group that it never shows has no duration, and no transitions from it."""
    groups, size = [*names], max(names) + 1
    seconds, counts, transitions = (
        np.sum([getattr(ethogram.bouts, total)(size) for ethogram in ethograms], axis=0)
        for total in ("seconds", "counts", "transitions")
    )
    with np.errstate(invalid="ignore"):
        usage, duration, chances = (
            seconds / seconds.sum(),
            seconds / counts,
            transitions / transitions.sum(1, keepdims=True),
        )
    found = {(name, g, -1): x[g] for name, x in (("usage", usage), ("duration", duration)) for g in groups}
    found |= {("transition", a, b): chances[a, b] for a in groups for b in groups if a != b}
    return pd.Series(found).round(9).rename_axis(KEY)  # rounding errors must not break ties


def _tests(values: pd.DataFrame, pair: tuple[str, str], notes: list[str]) -> Iterator[dict[str, object]]:
    """Paired if more animals are in both cohorts than in the smaller one alone. Those that do not fit are left out."""
    first, second = (values[cohort] for cohort in pair)
    both = first.columns.intersection(second.columns)
    apart = [x.drop(columns=both) for x in (first, second)]
    if is_paired := len(both) > min(x.shape[1] for x in apart):
        sides, unused = [first[both], second[both]], [animal for x in apart for animal in x]
    else:
        sides, unused = apart, list(both)
    if unused:
        why = "paired, and leaves out those in only one" if is_paired else "unpaired, and leaves out those in both"
        notes.append(f"The test of {pair[0]} against {pair[1]} is {why}: {listed(unused)}.")
    for key, a, b in zip(values.index, *(x.to_numpy(float) for x in sides), strict=True):
        a, b = (x[~np.isnan(a + b if is_paired else x)] for x in (a, b))
        if min(len(a), len(b)) >= FEWEST_ANIMALS:
            cohorts = {"cohort_a": pair[0], "cohort_b": pair[1], "n_a": len(a), "n_b": len(b)}
            test = {"mean_a": a.mean(), "mean_b": b.mean(), "test": "wilcoxon" if is_paired else "mann-whitney"}
            found = (rank_tests.paired if is_paired else rank_tests.unpaired)(a, b)
            yield dict(zip(KEY, key, strict=True)) | cohorts | test | found._asdict()


def _with_names(frame: pd.DataFrame, names: Mapping[int, str]) -> pd.DataFrame:
    frame["to_group"] = frame.to_group.astype("Int64").mask(frame.to_group < 0)
    for column in ("group", "to_group"):
        frame.insert(frame.columns.get_loc(column) + 1, f"{column}_name", frame[column].map(names))
    return frame
