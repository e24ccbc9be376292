"""`Preprocessor` for rows at a steady rate, one row at a time and with a state of fixed size, so JAX can trace it.

The parts' arithmetic is shared with NumPy's. What is written again here is how the state is kept.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Scalar

from mocode_jax.data.preprocessing.bodies import Bodies
from mocode_jax.data.preprocessing.preprocessor import Preprocessing
from mocode_jax.data.preprocessing.resampling import SNAP
from mocode_jax.data.preprocessing.size import KEPT, UPDATES, median

MOST_COUNTED = 2**24
"""The state is handed out as float32, whose integers are exact up to here."""


class MedianState(NamedTuple):
    """Of `RunningMedian`. It stops changing after `MOST_COUNTED` values."""

    count: Any = np.int32(0)
    spacing: Any = np.int32(1)
    sample: Any = np.full(KEPT, np.nan, np.float32)
    median: Any = np.float32(np.nan)

    def push(self, value: Scalar) -> "MedianState":
        known = jnp.isfinite(value) & (self.count < MOST_COUNTED)
        count, kept = self.count + known, known & (self.count % self.spacing == 0)
        sample = jnp.where(kept & (jnp.arange(KEPT) == self.count // self.spacing), value, self.sample)
        full = count == KEPT * self.spacing
        sample = jax.lax.cond(
            full, lambda x: jnp.pad(x[::2], (0, KEPT // 2), constant_values=np.nan), lambda x: x, sample
        )
        due = known & (count == UPDATES[UPDATES <= MOST_COUNTED].astype(np.int32)).any()
        found = jax.lax.cond(due, median, lambda _: self.median, sample)
        return MedianState(count, self.spacing * (1 + full), sample, found)


class ResamplerState(NamedTuple):
    """Of `Resampler`. Places are counted from the latest frame."""

    ticks: Any
    """The latest row's exact place, times the denominator of the frames a row."""
    place: Any
    row: Any
    total: Any
    covered: Any
    """Since the latest frame: the integral of each column, and for how long it was known."""

    def push(self, row: Float[Array, " columns"], ratio: Fraction) -> tuple["ResamplerState", Array, Scalar]:
        """With the next frame, and whether this row completes it."""
        ticks, known = self.ticks + ratio.numerator, jnp.isfinite(row)
        place = ticks / ratio.denominator
        place = jnp.where(abs(place - place.round()) < SNAP + 1e-6, place.round(), place)
        done, step, early = place >= 1, place - self.place, jnp.maximum(place - 1, 0)
        values = jnp.where(known, row, 0)
        total, covered = self.total + (step - early) * values, self.covered + (step - early) * known
        between = row - jnp.where(jnp.isfinite(self.row), row - self.row, 0) * early / jnp.maximum(step, 1)
        frame = jnp.where(step >= 1, between, total / jnp.where(covered > 1e-6, covered, np.nan))
        total, covered = jnp.where(done, early * values, total), jnp.where(done, early * known, covered)
        return ResamplerState(ticks - done * ratio.denominator, place - done, row, total, covered), frame, done


class SteadyState(NamedTuple):
    medians: list[MedianState]
    resampler: ResamplerState
    previous: Any
    """The latest frame, before `Part.finish`."""
    held: Any
    unseen: Any
    """The latest value of each feature, and the frames since any was seen."""


@dataclass(frozen=True)
class SteadyPreprocessor:
    settings: Preprocessing
    ratio: Fraction
    """Frames a row: at most 1."""

    def init(self) -> SteadyState:
        parts, ratio = self.settings.parts, self.ratio
        medians = [MedianState() for part in parts if isinstance(part, Bodies) for _ in part.individuals]
        unknown = np.full(sum(self._widths), np.nan, np.float32)
        ticks, zeros = np.int32(ratio.denominator - ratio.numerator), np.zeros_like(unknown)
        usual = np.array(self.settings.usual or [0] * len(self.settings.features), np.float32)
        return SteadyState(
            medians, ResamplerState(ticks, np.float32(0), unknown, zeros, zeros), unknown, usual, np.float32(np.inf)
        )

    def push(self, state: SteadyState, row: Float[Array, " channels"]) -> tuple[SteadyState, Scalar]:
        """With whether the row completes a frame. The latest frame's features are the state's `held`."""
        medians, rows = list[MedianState](), self.settings.screened(row[None])  # type: ignore[arg-type]

        def running_median(sizes: Any) -> Any:
            medians.append(state.medians[len(medians)].push(sizes[0]))
            return medians[-1].median[None]

        pieces = [
            part.forward_by(x, [running_median] * len(part.individuals))
            if isinstance(part, Bodies)
            else part.forward(x)
            for part in self.settings.parts
            for x in [rows[:, np.array(part.columns)]]
        ]
        resampler, frame, done = state.resampler.push(jnp.concatenate(pieces, axis=1)[0], self.ratio)
        features = self.settings.finish(jnp.stack([state.previous, frame]), self._widths)[0]  # type: ignore[arg-type]
        known = jnp.isfinite(features) & done
        unseen = jnp.where(known.any(), 0, state.unseen + done)
        previous, held = jnp.where(done, frame, state.previous), jnp.where(known, features, state.held)
        return SteadyState(medians, resampler, previous, held, unseen), done

    def is_valid(self, state: SteadyState) -> Scalar:
        """Of the latest frame."""
        return state.unseen <= np.floor(self.settings.gap * self.settings.rate)

    @property
    def _widths(self) -> list[int]:
        return [part.start()(np.full((1, len(part.columns)), np.nan)).shape[1] for part in self.settings.parts]
