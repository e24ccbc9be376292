"""Sensors as the page draws them: the channels that best tell the groups apart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from mocode_jax.data.preprocessing.parts import Rows
from mocode_jax.data.preprocessing.preprocessor import Preprocessing
from mocode_jax.data.preprocessing.size import quantiles

KEPT, ON_A_CARD = 8, 3


@dataclass(frozen=True)
class Traces:
    names: Sequence[str]
    columns: list[int]
    """Those of whole recordings."""
    limits: Float[np.ndarray, "2 channels"]
    telling: Mapping[int, list[int]]
    """The columns on each group's card."""

    @classmethod
    def fit(cls, preprocessing: Preprocessing, rows: Rows, later: Rows, groups: Int[np.ndarray, " rows"]) -> "Traces":
        """A channel tells of a group as far as its level there, or its change by a moment `later`, is unusual."""
        used, limits = np.array(preprocessing.used), np.nan_to_num(quantiles(rows, (0.002, 0.998)))
        levels, changes = (np.ma.masked_invalid(x[:, used]) for x in (rows, np.abs(later - rows)))
        features = np.ma.stack([levels, np.ma.log(changes + changes.mean(0)[None] / 20)], axis=1)
        features = (features - features.mean(0)[None]) / features.std(0)[None]
        scores = {
            g: np.square(features[groups == g].mean(0).filled(0)).sum(0)
            for g in np.unique(groups[groups >= 0]).tolist()
        }

        def best(score: np.ndarray, count: int) -> list[int]:
            return used[np.sort(np.argsort(-score, kind="stable")[:count])].tolist()

        overall = best(sum(scores.values(), np.zeros(len(used))), KEPT)
        return cls(preprocessing.channels, overall, limits, {g: best(x, ON_A_CARD) for g, x in scores.items()})

    @property
    def width(self) -> int:
        return len(self.columns)

    def description(self, group: int | None = None) -> dict[str, Any]:
        return {"channels": [self.names[i] for i in self._chosen(group)]}

    def __call__(self, rows: Rows, group: int | None = None) -> Float[np.ndarray, "frames width"]:
        """From 0 to 1 over each channel's range in all recordings."""
        low, high = self.limits[:, None, chosen := self._chosen(group)]
        return (rows[:, chosen] - low) / np.where(high > low, high - low, 1)

    def _chosen(self, group: int | None) -> list[int]:
        return self.columns if group is None else self.telling.get(group, self.columns[:ON_A_CARD])
