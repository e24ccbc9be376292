"""Clips of video as strips of small frames, which the page plays in step with the keypoints."""

from typing import Any

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageOps

from mocode_jax.io.videos import Video
from mocode_jax.reports.page.packing import image_address

SIDE, RATE = 144, 12


def video_clip(
    video: Video, start: float, stop: float, points: Float[np.ndarray, "points 2"] | None
) -> dict[str, Any] | None:
    """It is cropped around `points`, if those are pixels of the video. None if the video ends before `start`."""
    box, times = _box(video, points), np.arange(start, max(stop, start + 1e-3), 1 / RATE).tolist()
    frames = [ImageOps.pad(frame.crop(box), (SIDE, SIDE)) for frame in video.frames(times)]
    if not frames:
        return None
    return {
        "image": image_address(Image.fromarray(np.vstack([*map(np.asarray, frames)])), lossless=False),
        "frames": len(frames),
    }


def _box(video: Video, points: Float[np.ndarray, "points 2"] | None) -> tuple[int, int, int, int] | None:
    if points is None or not len(points := points[np.isfinite(points).all(1)]):
        return None
    (low, high), size = np.quantile(points, (0.01, 0.99), axis=0), np.array(video.size)
    side = 1.4 * (high - low).max()
    if (low < -0.1 * size).any() or (high > 1.1 * size).any() or not 32 <= side <= size.min():
        return None
    left, top = np.clip((low + high - side) / 2, 0, size - side).astype(int).tolist()
    return left, top, left + int(side), top + int(side)
