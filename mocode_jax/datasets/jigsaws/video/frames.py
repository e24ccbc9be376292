"""Decoding video with PyAV."""

import io
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
from jaxtyping import UInt8

from mocode_jax.datasets.jigsaws.video.preprocessor import PREPROCESSOR, Preprocessor
from mocode_jax.errors import MocodeError


def decode_frames(
    place: Path, content: bytes, size: int, preprocessor: Preprocessor | None = None, stride: int = 1
) -> Iterator[UInt8[np.ndarray, "size size 3"]]:
    """Every `stride`-th frame, as a square. Without a preprocessor, the decoder itself squeezes it into one."""
    try:
        with av.open(io.BytesIO(content), "r") as container:
            stream, count = container.streams.video[0], 0
            for count, frame in enumerate(container.decode(stream), start=1):
                if (count - 1) % stride == 0:
                    yield _square(place, frame, size, preprocessor)
            if not count or count < 0.98 * stream.frames - 2:
                raise MocodeError(f"{place} is cut off after {count} of {stream.frames} frames. Copy it again.")
    except (av.FFmpegError, IndexError) as error:
        raise MocodeError(f"{place} cannot be decoded as video ({error}). Copy it again, or remove it.") from None


def _square(
    place: Path, frame: av.VideoFrame, size: int, preprocessor: Preprocessor | None
) -> UInt8[np.ndarray, "size size 3"]:
    if not preprocessor:
        return frame.to_ndarray(width=size, height=size, format="rgb24", interpolation="BILINEAR")
    image = preprocessor.resized(frame.to_ndarray(format="rgb24"))
    if image.shape[:2] != (size, size):
        raise MocodeError(
            f"{PREPROCESSOR} makes the frames of {place} {image.shape[1]} × {len(image)}, but the ViT takes "
            f"{size} × {size}. Correct it, in a copy of the folder that data.video.weights names."
        )
    return image


def frame_rate(content: bytes) -> float | None:
    with av.open(io.BytesIO(content), "r") as container:
        return float(container.streams.video[0].average_rate or 0) or None
