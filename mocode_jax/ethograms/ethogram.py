"""One recording's bouts, with what is known of the recording."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from mocode_jax.data.preprocessing.preprocessor import Preprocessing
from mocode_jax.data.splits import natural_order
from mocode_jax.io.table import Table
from mocode_jax.io.videos import Video
from mocode_jax.segmentation.agreement import Contingency
from mocode_jax.segmentation.bouts import Bouts


class Ethogram(NamedTuple):
    source: Table
    """Only its first row, so that many recordings take little memory. It has its name, subject and metadata."""
    bouts: Bouts
    labels: Counter[tuple[int, str]]
    """The rows of each group and label."""
    rows: int
    seconds: float

    @classmethod
    def of(cls, table: Table, groups: Int[np.ndarray, " rows"], preprocessing: Preprocessing) -> "Ethogram":
        times = table.clock(preprocessing.row_rate)
        pairs = () if table.labels is None else zip(groups.tolist(), table.labels, strict=True)
        labels = Counter({pair: count for pair, count in Counter(pairs).items() if pair[0] >= 0 and pair[1]})
        source = replace(table, values=table.values[:1].copy(), times=times[:1].copy(), labels=None)
        seconds = float(np.ptp(times)) * len(times) / max(len(times) - 1, 1)
        return cls(source, Bouts.of(groups, times, preprocessing.gap), labels, len(times), seconds)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def subject(self) -> str:
        return str(self.source.attributes.get("subject", ""))

    @property
    def origin(self) -> float:
        """The time of its first row."""
        return float(self.source.clock()[0])

    def video_speed(self, video: Video | None) -> float:
        """The video's seconds for each of ours. With a frame for each row they match, whatever rate either states."""
        if not video or not self.seconds or abs(video.seconds * video.rate - self.rows) > 2:
            return 1.0
        return self.rows / video.rate / self.seconds


def against_labels(ethograms: Sequence[Ethogram], groups: Sequence[int]) -> tuple[list[str], Contingency]:
    """The labels that occur, and the rows that each of `groups` has of each."""
    total = sum((ethogram.labels for ethogram in ethograms), Counter[tuple[int, str]]())
    labels = sorted({label for _, label in total}, key=natural_order)
    return labels, np.array([[total[group, label] for label in labels] for group in groups], int)
