"""Keyframes (§3.4), and metrics of where they and the attention fall."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int

from mocode_jax.io.table import UNLABELLED


def find_keyframes(lags: Int[np.ndarray, " time"], valid: Bool[np.ndarray, " time"]) -> Bool[np.ndarray, " time"]:
    """True for a frame that is the top-1 of more than one. `lags` says how far back each frame's top-1 lies."""
    chosen = (np.arange(len(lags)) - lags)[lags > 0]
    return (np.bincount(chosen, minlength=len(lags)) > 1) & valid


def gini(weights: Float[np.ndarray, " frames"]) -> float:
    """0 where all frames receive the same weight, and nearly 1 where one receives all."""
    ranks = 2 * np.arange(len(weights)) + 1 - len(weights)
    return float(ranks @ np.sort(weights).astype(float) / len(weights) / max(weights.sum(dtype=float), 1e-30))


def near_boundaries(labels: Int[np.ndarray, " time"], reach: int) -> Bool[np.ndarray, " time"]:
    """True within `reach` frames of the start or end of a labelled segment, other than the recording's own."""
    changes = np.flatnonzero(labels[1:] != labels[:-1]) + 1
    frames = np.arange(len(labels))
    return np.searchsorted(changes, frames + reach, side="right") > np.searchsorted(
        changes, frames - reach, side="right"
    )


def boundary_shares(
    keyframes: Sequence[Bool[np.ndarray, " time"]], labels: Sequence[Int[np.ndarray, " time"]], reach: int
) -> tuple[float, float]:
    """The share of the labelled keyframes that lie near a boundary, and that of all labelled frames: chance."""
    known = np.concatenate(labels) != UNLABELLED
    near, key = np.concatenate([near_boundaries(x, reach) for x in labels])[known], np.concatenate(keyframes)[known]
    return float(near[key].sum() / max(key.sum(), 1)), float(near.mean())
