"""A wide 1-D convolution whose weights are tied over a few spans of time."""

import numpy as np
from jaxtyping import Bool, Float, Int

SPAN_ENDS = (0.025, 0.1, 0.35, 1.0)
"""Where the spans on each side of a frame end, as shares of the context."""


def span_edges(context: int, shares: tuple[float, ...] = SPAN_ENDS) -> Int[np.ndarray, " edges"]:
    """Offsets that cut the `2 × context` frames around a frame into spans, the shortest nearest."""
    ends = np.unique(np.ceil(context * np.array(shares)).astype(int))
    return np.r_[-ends[::-1], 0, ends]


def span_means(
    features: Float[np.ndarray, "time width"],
    valid: Bool[np.ndarray, " time"],
    frames: Int[np.ndarray, " frames"],
    edges: Int[np.ndarray, " edges"],
) -> Float[np.ndarray, "frames spans width"]:
    """The mean of the valid features in each span around `frames`; zero where a span has none."""
    bounds = np.clip(frames[:, None] + edges, 0, len(features))
    sums = np.diff(_running_sum(np.where(valid[:, None], features, 0))[bounds], axis=1)
    counts = np.diff(_running_sum(valid)[bounds], axis=1)
    return (sums / np.maximum(counts, 1)[..., None]).astype(np.float32)


def convolve(
    features: Float[np.ndarray, "time width"],
    valid: Bool[np.ndarray, " time"],
    kernel: Float[np.ndarray, "spans width classes"],
    edges: Int[np.ndarray, " edges"],
) -> Float[np.ndarray, "time classes"]:
    """`span_means` of every frame times `kernel`. Multiplying first keeps the arrays narrow."""
    frames = np.arange(len(features))
    parts = (span_means(features @ weights, valid, frames, edges[i : i + 2]) for i, weights in enumerate(kernel))
    return sum(parts)[:, 0]  # type: ignore[index]


def _running_sum(x: np.ndarray) -> np.ndarray:
    return np.cumsum(np.concatenate([np.zeros_like(x[:1]), x]), axis=0, dtype=np.float64)
