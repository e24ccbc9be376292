"""Recordings and snippets as small images. They are drawn directly, because a report has hundreds."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int
from PIL import Image, ImageDraw

from mocode_jax.io.table import UNLABELLED
from mocode_jax.reports.study import Study, Timeline
from mocode_jax.reports.style import CHANNEL_COLOURS, class_colours, code_colours

WIDTH, LANE, RIBBON = 1200, 26, 14
SNIPPET_SECONDS, SNIPPETS, CANDIDATES = 0.5, 5, 40
TILE = (132, 84)


class Strip(NamedTuple):
    image: Image.Image
    rows: list[tuple[str, int]]
    """The name and height of each row, from the top."""


class Snippets(NamedTuple):
    code: int
    image: Image.Image
    share: float
    """Of all frames."""
    seconds: float
    """The mean length of its runs."""
    label: str
    """The most common one."""


def strip(study: Study, timeline: Timeline) -> Strip:
    """The signal over ribbons of whatever the timeline has."""
    recording, signal, ribbons = timeline.recording, study.signal(timeline), {}
    signal = signal - np.nanmedian(signal, axis=0, keepdims=True)
    signal /= np.maximum(np.nanstd(signal, axis=0, keepdims=True), 0.05)  # a quiet recording fills its lanes too
    colours = class_colours(len(study.classes))
    if timeline.codes is not None and study.codebook is not None:
        ribbons["codes"] = code_colours(study.codebook)[np.where(recording.valid, timeline.codes, -1)]
    if timeline.keyframes is not None:
        ribbons["keyframes"] = np.repeat(255 * ~timeline.keyframes[:, None], 3, axis=1).astype(np.uint8)
    if (recording.frame_labels != UNLABELLED).any():
        ribbons["labels"] = colours[recording.frame_labels]
    if timeline.predictions is not None:
        ribbons["predictions"] = colours[np.where(recording.valid, timeline.predictions, UNLABELLED)]
    rows = [(study.channels[i], LANE) for i in study.shown] + [(name, RIBBON) for name in ribbons]

    image = Image.new("RGB", (WIDTH, sum(height for _, height in rows)), "white")
    _lines(ImageDraw.Draw(image), signal, (WIDTH, LANE), 1.0)
    starts = np.arange(WIDTH) * len(recording) // WIDTH
    for i, (name, ribbon) in enumerate(ribbons.items()):
        pixels = np.minimum.reduceat(ribbon, starts) if name == "keyframes" else ribbon[starts]
        band = np.repeat(pixels[None], RIBBON - 2, axis=0)
        image.paste(Image.fromarray(band), (0, LANE * len(study.shown) + RIBBON * i + 1))
    return Strip(image, rows)


def snippets(study: Study) -> list[Snippets]:
    """For each code in use, most used first: of a sample of its frames' surroundings, those nearest their median."""
    reach, timelines = max(2, round(SNIPPET_SECONDS * study.rate)), study.timelines

    def joined(arrays: list[np.ndarray], fill: float) -> np.ndarray:
        between = np.full((reach, *arrays[0].shape[1:]), fill, arrays[0].dtype)
        return np.concatenate([between, *(x for array in arrays for x in (array, between))])

    signal = joined([study.signal(timeline) for timeline in timelines], np.nan)
    codes = joined([np.where(t.recording.valid, t.codes, -1) for t in timelines if t.codes is not None], -1)
    labels = joined([timeline.recording.frame_labels.astype(int) for timeline in timelines], UNLABELLED)
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes + 1)
    found = []
    for code, frames in enumerate(np.split(order, np.cumsum(counts))[1:-1]):
        if len(frames):
            around = signal[frames[:: math.ceil(len(frames) / CANDIDATES), None] + np.arange(-reach, reach + 1)]
            known = labels[frames][labels[frames] != UNLABELLED]
            label = study.classes[np.bincount(known).argmax()] if len(known) else ""
            seconds = len(frames) / np.sum(codes[frames - 1] != code) / study.rate
            found.append(Snippets(code, _tile(around), len(frames) / counts[1:].sum(), seconds, label))
    return sorted(found, key=lambda snippet: -snippet.share)


def _tile(around: Float[np.ndarray, "candidates time shown"]) -> Image.Image:
    median = np.median(np.nan_to_num(around), axis=0, keepdims=True)
    distances: Int[np.ndarray, " candidates"] = np.nan_to_num(np.abs(around - median), nan=3).sum((1, 2))
    image = Image.new("RGB", TILE, "white")
    draw = ImageDraw.Draw(image)
    draw.line([(TILE[0] // 2, 0), (TILE[0] // 2, TILE[1])], fill=(215, 215, 215))
    for rank, snippet in reversed(list(enumerate(around[np.argsort(distances)[:SNIPPETS]]))):
        _lines(draw, snippet, (TILE[0], TILE[1] // around.shape[2]), 0.3 if rank else 1.0)
    return image


def _lines(
    draw: ImageDraw.ImageDraw, signal: Float[np.ndarray, "time shown"], lane: tuple[int, int], ink: float
) -> None:
    """Each channel in a lane of its own. Large values are squeezed to stay inside it, and gaps are left blank."""
    width, height = lane
    x = (np.arange(len(signal)) + 0.5) * width / len(signal)
    known = np.isfinite(signal).all(1)
    edges = np.flatnonzero(np.diff(known, prepend=False, append=False)).reshape(-1, 2)
    for i, (channel, colour) in enumerate(zip(signal.T, CHANNEL_COLOURS, strict=False)):
        points = np.column_stack([x, height * (i + 0.5 - 0.5 * channel / (np.abs(channel) + 1))])
        for start, stop in edges:
            draw.line(points[start:stop].ravel().tolist(), fill=tuple(round(255 - ink * (255 - c)) for c in colour))
