"""Colours that mean the same in every picture, and text that stays text."""

import numpy as np
from jaxtyping import Float, UInt8
from matplotlib import colormaps

CHANNEL_COLOURS = ((31, 78, 121), (197, 90, 17), (84, 130, 53))
COHORT_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
NONE = (232, 232, 232)


def class_colours(count: int) -> UInt8[np.ndarray, "count+1 3"]:
    """The last is for no class, so `UNLABELLED` indexes it."""
    order = [*range(0, 14, 2), 16, 18, 1, 3, 5, 7, 9, 11, 13, 17, 19, 14]
    palette = np.vstack([colormaps["tab20"](order), colormaps["tab20b"](np.arange(20).reshape(5, 4).T.ravel())])
    colours = palette[:count] if count <= len(palette) else colormaps["turbo"](np.arange(count) * 0.618 % 1)
    return np.vstack([np.reshape(colours, (-1, 4))[:, :3] * 255, NONE]).astype(np.uint8)


def code_colours(codebook: Float[np.ndarray, "codes width"]) -> UInt8[np.ndarray, "codes+1 3"]:
    """Like codes get like colours, from their ranks along the codebook's three principal axes."""
    centred = codebook - codebook.mean(0, keepdims=True)
    axes = np.linalg.svd(centred, full_matrices=False)[0]
    ranks = axes[:, np.arange(3) % axes.shape[1]].argsort(0).argsort(0)
    return np.vstack([25 + 205 * ranks / len(codebook), NONE]).astype(np.uint8)


def plain(text: str, most: int = 40) -> str:
    """Matplotlib would read what lies between dollar signs as a formula."""
    return (text if len(text) <= most else text[: most - 1] + "…").replace("$", r"\$")
