"""The motion that the page can play: all recordings, as far as its size allows, and each group's examples."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from mocode_jax.data.preprocessing.parts import Rows
from mocode_jax.data.preprocessing.preprocessor import Preprocessing
from mocode_jax.io.videos import Video
from mocode_jax.reports.group_study import Example, GroupStudy
from mocode_jax.reports.page.packing import packed_motion
from mocode_jax.reports.page.skeletons import Skeletons
from mocode_jax.reports.page.traces import Traces
from mocode_jax.reports.page.video_clips import video_clip

FASTEST, SLOWEST = 60, 10
USUAL_VALUES, MOST_VALUES = 6_000_000, 30_000_000
"""Past the first, the rate falls towards `SLOWEST`. Past the second, only the start of each recording is kept."""
LEAD, LONGEST_EXAMPLE, SAMPLE = 0.4, 4.0, 20_000
"""Seconds that are shown on either side of a bout, and of the bout at most."""


class Motion:
    def __init__(self, study: GroupStudy, preprocessing: Preprocessing, shown: int) -> None:
        """The first `shown` recordings are to be played whole."""
        self._study, self._preprocessing = study, preprocessing
        self._row_rates = [self._row_rate(i) for i in range(len(study.tables))]
        step = 1 + sum(map(len, study.tables)) // SAMPLE
        chosen = [np.arange(0, len(table), step) for table in study.tables]
        samples = [self._rows(i, rows) for i, rows in enumerate(chosen)]
        self.view = Skeletons.fit(preprocessing, samples) or self._traces(chosen, samples)
        seconds = sum(ethogram.seconds for ethogram in study.ethograms[:shown]) + 1e-9
        self._rate = np.clip(USUAL_VALUES / self.view.width / seconds, SLOWEST, FASTEST)
        values = (
            sum(x.rows / self._step(i, self._rate) for i, x in enumerate(study.ethograms[:shown])) * self.view.width
        )
        self.share = min(1.0, MOST_VALUES / values)
        """Of each recording, that can be played."""

    def whole(self, recording: int) -> dict[str, Any]:
        stop, step = math.ceil(self.share * len(self._study.tables[recording])), self._step(recording, self._rate)
        rows = self._rows(recording, chosen := np.arange(0, stop, step))
        values = (
            self.view(rows) if isinstance(self.view, Traces) else self.view(rows, self._row_rates[recording] / step)
        )
        return packed_motion(self._times(recording)[chosen], values)

    def example(self, group: int, example: Example, videos: Sequence[Video | None]) -> dict[str, Any]:
        """Of a long bout, the middle. Times count from the recording's first row."""
        recording, ethogram = example.recording, self._study.ethograms[example.recording]
        start, stop, times = example.start - ethogram.origin, example.stop - ethogram.origin, self._times(recording)
        middle, reach = (start + stop) / 2, min(stop - start + 2 * LEAD, LONGEST_EXAMPLE) / 2
        first, last = np.searchsorted(times, [middle - reach, middle + reach]).tolist()
        step = self._step(recording, FASTEST)
        chosen = np.arange(max(0, min(first, last - 1)), max(last, 1), step)
        rows, times, points = self._rows(recording, chosen), times[chosen], None
        if isinstance(self.view, Traces):
            found = packed_motion(times, self.view(rows, group)) | self.view.description(group)
        else:
            found = packed_motion(
                times, self.view(rows, self._row_rates[recording] / step, slice(*times.searchsorted([start, stop])))
            )
            if self.view.individuals[0].body.up is None:
                points = rows[:, [i for one in self.view.individuals for i in one.body.columns]].reshape(-1, 2)
        if video := videos[recording]:
            speed = ethogram.video_speed(video)
            found["video"] = video_clip(video, speed * times[0], speed * times[-1], points)
        return found | {"recording": recording, "start": start, "stop": stop}

    def _traces(self, chosen: Sequence[Int[np.ndarray, " rows"]], samples: Sequence[Rows]) -> Traces:
        later, groups = [], []
        for i, (rows, (_, bouts, _, count, _)) in enumerate(zip(chosen, self._study.ethograms, strict=True)):
            later.append(self._rows(i, np.minimum(rows + self._step(i, SLOWEST), count - 1)))
            groups.append(np.r_[bouts.group, -1][np.searchsorted(bouts.start_row, rows, side="right") - 1])
        return Traces.fit(self._preprocessing, *map(np.concatenate, (samples, later, groups)))

    def _rows(self, recording: int, chosen: Int[np.ndarray, " rows"]) -> Rows:
        own, table = self._preprocessing, self._study.tables[recording]
        return own.screened(table.values[np.ix_(chosen, table.columns(own.channels, own.used))])

    def _times(self, recording: int) -> Float[np.ndarray, " rows"]:
        times = self._study.tables[recording].clock(self._preprocessing.row_rate)
        return np.maximum.accumulate(times) - times[0]

    def _row_rate(self, recording: int) -> float:
        step = np.median(np.diff(self._times(recording)[:1000])) if len(self._study.tables[recording]) > 1 else 0
        return float(1 / step) if step else self._preprocessing.row_rate

    def _step(self, recording: int, rate: float) -> int:
        return max(1, math.ceil(self._row_rates[recording] / rate - 0.05))
