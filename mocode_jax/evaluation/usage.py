"""How a codebook is used."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int


def code_usage(codes: Sequence[Int[np.ndarray, " time"]], size: int) -> dict[str, float]:
    """The codes that occur, their perplexity, and the mean length of a run in frames."""
    counts = np.bincount(np.concatenate(codes))
    share = counts[counts > 0] / counts.sum()
    runs = sum(np.count_nonzero(np.diff(x)) + 1 for x in codes if len(x))
    return {
        "codes": size,
        "codes_in_use": len(share),
        "perplexity": float(np.exp(-share @ np.log(share))),
        "run_length": float(counts.sum() / runs),
    }
