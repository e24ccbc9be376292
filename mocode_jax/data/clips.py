"""Whole clips as examples: bringing them to one length and one frame of reference, and batching them."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float, Int

from mocode_jax.batch import Batch
from mocode_jax.data.recording import Layout, Recording


def standard_clip(
    values: Float[np.ndarray, "time channels"], layout: Layout, frames: int
) -> Float[np.ndarray, "frames channels"]:
    """A short clip is repeated and a long one thinned. A skeleton starts upright, at the origin, facing one way."""
    time = len(values)
    chosen = np.arange(frames) % time if time <= frames else np.linspace(0, time - 1, frames).round().astype(int)
    clip = values[chosen].reshape(frames, -1, layout.axes)
    if layout.torso:
        hips, spine, left, right = clip[0, list(layout.torso)]
        axes, lengths = np.linalg.qr(np.column_stack([spine - hips, left - right]))
        z, x = (axes * np.copysign(1, lengths.diagonal())).T
        clip = (clip - hips) @ np.column_stack([x, np.cross(z, x), z])
    return clip.reshape(frames, -1).astype(np.float32)


def clip_batch(inputs: Float[np.ndarray, "batch frames channels"], places: range) -> Batch:
    return Batch(inputs, np.ones(inputs.shape[:2], bool), np.zeros(len(inputs), np.int32), np.array(places, np.int32))


class Clips:
    """Batches as a pure function of the step. Clips are read as they are needed.

    No clip is in a batch twice, where it would be its own negative. An epoch's remainder is left out.
    """

    def __init__(self, recordings: Sequence[Recording], layout: Layout, frames: int) -> None:
        self._recordings, self._layout, self._frames = recordings, layout, frames

    def batch(self, seed: int, step: int, size: int, share: slice = slice(None)) -> Batch:
        size = min(size, len(self._recordings))
        epoch, turn = divmod(step, len(self._recordings) // size)
        chosen = _shuffled(len(self._recordings), seed, epoch)[turn * size : (turn + 1) * size][share].tolist()
        clips = [standard_clip(self._recordings[i].values, self._layout, self._frames) for i in chosen]
        return clip_batch(np.stack(clips), range(size)[share])


@functools.lru_cache(64)
def _shuffled(count: int, seed: int, epoch: int) -> Int[np.ndarray, " count"]:
    return np.random.default_rng([seed, epoch]).permutation(count)
