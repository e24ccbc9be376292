"""Whole clips as examples."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from mocode_jax.batch import Batch
from mocode_jax.data.recording import Recording


def clip_batch(inputs: Float[np.ndarray, "batch frames channels"], indices: range) -> Batch:
    return Batch(inputs, np.ones(inputs.shape[:2], bool), np.zeros(len(inputs), np.int32), np.array(indices, np.int32))


class Clips:
    """Batches as a pure function of the step. Clips are read as they are needed.

    No clip is in a batch twice, where it would be its own negative. An epoch's remainder is left out.
    """

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self._recordings = recordings

    def batch(self, seed: int, step: int, size: int, share: slice = slice(None)) -> Batch:
        size = min(size, len(self._recordings))
        epoch, turn = divmod(step, len(self._recordings) // size)
        chosen = _shuffled(len(self._recordings), seed, epoch)[turn * size : (turn + 1) * size][share].tolist()
        return clip_batch(np.stack([self._recordings[i].values for i in chosen]), range(size)[share])


@functools.lru_cache(64)
def _shuffled(count: int, seed: int, epoch: int) -> Int[np.ndarray, " count"]:
    return np.random.default_rng([seed, epoch]).permutation(count)
