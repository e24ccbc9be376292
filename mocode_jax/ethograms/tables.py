"""Tidy tables of bouts, usage and transitions. `docs/groups.md` describes their columns."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mocode_jax.ethograms.ethogram import Ethogram, against_labels
from mocode_jax.io.spreadsheets import table_csv
from mocode_jax.segmentation.bouts import Bouts

Names = Mapping[int, str]
Columns = dict[str, Any]
FILES = ("bouts.csv", "usage.csv", "transitions.csv", "labels.csv")


def tables(ethograms: Sequence[Ethogram], names: Names) -> Iterator[tuple[str, str | None]]:
    """CSV text for each of `FILES`. The last is None without labels."""
    for file, columns in zip(FILES, (_bouts, _usage, _transitions), strict=False):
        yield file, frame_csv(_joined(ethograms, names, columns))
    labels, counts = against_labels(ethograms, [*names])
    cells = [(group, name, label) for group, name in names.items() for label in labels]
    frame = pd.DataFrame(cells, columns=["group", "group_name", "label"]).assign(rows=counts.ravel())
    yield FILES[-1], frame_csv(frame) if labels else None


def frame_csv(frame: pd.DataFrame, digits: int | None = None) -> str:
    """With empty cells for NaN, and perhaps only so many significant digits."""
    if digits:
        frame = frame.assign(**frame.select_dtypes("float").map(lambda x: float(f"{x:.{digits}g}")))
    return table_csv(**{name: x.astype(object).where(x.notna(), "").tolist() for name, x in frame.items()})


def _joined(ethograms: Sequence[Ethogram], names: Names, columns: Callable[[Bouts, Names], Columns]) -> pd.DataFrame:
    """A column of `data.table` that is called like one of ours gets `recording_` in front."""
    parts = [columns(ethogram.bouts, names) for ethogram in ethograms]
    owners = np.repeat(range(len(parts)), [len(next(iter(part.values()))) for part in parts])
    frame = pd.DataFrame({"recording": np.array([ethogram.name for ethogram in ethograms], object)[owners]})
    for name in parts[0]:
        frame[name] = np.concatenate([part[name] for part in parts])
        if name.endswith("group"):
            frame[f"{name}_name"] = frame[name].map(names)
    facts = pd.DataFrame([{"subject": "", **ethogram.source.facts} for ethogram in ethograms])
    facts = facts.rename(columns=lambda name: f"recording_{name}" if name.lower() in frame else name)
    return frame.round(6).join(facts.iloc[owners].reset_index(drop=True))


def _bouts(bouts: Bouts, names: Names) -> Columns:
    times = {"group": bouts.group, "start": bouts.start, "stop": bouts.stop, "duration": bouts.duration}
    return times | {
        "start_frame": bouts.start_row,
        "stop_frame": bouts.stop_row,
        "complete": bouts.complete.astype(int),
    }


def _usage(bouts: Bouts, names: Names) -> Columns:
    groups = np.array([*names])
    seconds, counts = bouts.seconds(max(names) + 1)[groups], bouts.counts(max(names) + 1)[groups]
    total = seconds.sum() or np.nan
    medians = [
        np.median(bouts.duration[bouts.group == g]) if n else np.nan for g, n in zip(groups, counts, strict=True)
    ]
    amounts = {"group": groups, "seconds": seconds, "share": seconds / total, "bouts": counts}
    durations = {"mean_duration": seconds / np.where(counts, counts, np.nan), "median_duration": medians}
    return amounts | {"bouts_per_minute": 60 * counts / total} | durations


def _transitions(bouts: Bouts, names: Names) -> Columns:
    counts = bouts.transitions(max(names) + 1)
    before, after = np.nonzero(counts)
    probability = counts[before, after] / counts.sum(1)[before]
    return {"from_group": before, "to_group": after, "count": counts[before, after], "probability": probability}
