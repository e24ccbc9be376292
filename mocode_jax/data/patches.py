"""Frames as tokens. Token `j` is the patch of `stride` frames that ends with frame `j × stride`.

A token is thus known as soon as that frame is, and holds for it and for the `stride − 1` frames after it.
"""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from mocode_jax.data.recording import Recording
from mocode_jax.io.table import UNLABELLED


def to_patches(frames: Float[np.ndarray, "time channels"], stride: int) -> Float[np.ndarray, "tokens patch"]:
    """The first patch repeats the first frame. Frames after the last whole patch are left out."""
    if stride == 1:
        return frames
    whole = frames[: len(frames) - (len(frames) - 1) % stride]
    return np.concatenate([frames[:1].repeat(stride - 1, axis=0), whole]).reshape(-1, stride * frames.shape[1])


def from_patches(patches: Float[np.ndarray, "tokens patch"], stride: int) -> Float[np.ndarray, "time channels"]:
    return patches.reshape(len(patches) * stride, -1)[stride - 1 :]


def held(tokens: np.ndarray, stride: int, frames: int) -> np.ndarray:
    """Something that is known for each token, for each frame."""
    return tokens if stride == 1 else tokens.repeat(stride, axis=0)[:frames]


def at_token_rate(recording: Recording, stride: int) -> Recording:
    """For probes and groups. A token is valid if it holds for a valid frame, and has the label of the middle one."""
    if stride == 1:
        return recording
    starts = np.arange(0, len(recording), stride)
    labels = recording.frame_labels
    middle = labels[np.minimum(starts + stride // 2, len(recording) - 1)]
    return replace(
        recording,
        values=recording.values[::stride],
        valid=np.logical_or.reduceat(recording.valid, starts),
        rate=recording.rate / stride,
        targets=None,
        labels=np.where(middle == UNLABELLED, np.maximum.reduceat(labels, starts), middle),
        frame_of_row=recording.by_row(np.arange(len(recording)) // stride),
        row_labels=recording.truth,
    )
