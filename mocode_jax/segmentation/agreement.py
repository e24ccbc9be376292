"""How far two partitions of the same frames agree, whatever their numbering."""

import numpy as np
from jaxtyping import Float, Int
from scipy.special import entr

Contingency = Int[np.ndarray, "groups labels"]


def contingency(
    groups: Int[np.ndarray, " frames"], labels: Int[np.ndarray, " frames"], shape: tuple[int, int] | None = None
) -> Contingency:
    """The frames of each group and label. Those where either is negative are left out."""
    rows, columns = shape or (int(groups.max()) + 1, int(labels.max()) + 1)
    cells = (groups.astype(int) * columns + labels)[(groups >= 0) & (labels >= 0)]
    return np.bincount(cells, minlength=rows * columns).reshape(rows, columns)


def cluster_scores(table: Contingency) -> dict[str, float]:
    """In per cent: mutual information over the mean entropy, and the frames that have their group's usual label."""
    shares = table / table.sum()
    apart = entr(shares.sum(0)).sum() + entr(shares.sum(1)).sum()
    nmi = 2 * (apart - entr(shares).sum()) / apart if apart > 1e-12 else 1.0
    return {"nmi": 100 * max(float(nmi), 0.0), "purity": 100 * float(table.max(1).sum() / table.sum())}


def adjusted_rand_index(table: Contingency) -> float:
    """1 for the same partition, and 0 for the agreement of chance (Hubert and Arabie, 1985)."""

    def pairs(counts: Float[np.ndarray, "..."]) -> float:
        return float(np.sum(counts * (counts - 1.0)))

    first, second = pairs(table.sum(0)), pairs(table.sum(1))
    chance, most = first * second / max(pairs(table.sum()), 1), (first + second) / 2
    return (pairs(table) - chance) / (most - chance) if most > chance else 1.0
