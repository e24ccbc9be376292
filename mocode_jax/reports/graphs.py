"""Graphs of the codes at successive keyframes (§3.4), and how far subjects share their codes."""

import heapq
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

import networkx as nx
import numpy as np
from jaxtyping import Float, Int

NEIGHBOURS, GRAVITY = 8, 0.03


def code_graph(sequences: Iterable[Int[np.ndarray, " keyframes"]]) -> nx.DiGraph:
    """A node has the `count` of its keyframes and a place `x`, `y`; an edge's `weight` counts transitions."""
    codes, graph = [sequence.tolist() for sequence in sequences], nx.DiGraph()
    counts = Counter(code for sequence in codes for code in sequence)
    graph.add_nodes_from((code, {"count": count}) for code, count in sorted(counts.items()))
    transitions = Counter(pair for sequence in codes for pair in pairwise(sequence))
    graph.add_weighted_edges_from((*pair, count) for pair, count in sorted(transitions.items()))
    places = nx.spring_layout(
        _springs(transitions, graph), iterations=80, seed=0, method="force"
    )  # Fruchterman–Reingold
    graph.add_nodes_from((code, {"x": float(places[code][0]), "y": float(places[code][1])}) for code in list(graph))
    return graph


def _springs(transitions: Counter[tuple[int, int]], codes: Iterable[int]) -> nx.Graph:
    """Every code pulls equally hard, on the few others that it meets most for their size.

    By plain counts the common codes fall into one spot. A weak spring to a hub keeps loners in the picture.
    """
    met: dict[int, Counter[int]] = {code: Counter() for code in codes}
    for (first, second), count in transitions.items():
        if first != second:
            met[first][second] += count
            met[second][first] += count
    springs, totals = nx.Graph(), {code: others.total() for code, others in met.items()}
    springs.add_weighted_edges_from((code, "hub", GRAVITY) for code in met)
    for code, others in met.items():
        pulls = heapq.nlargest(NEIGHBOURS, ((count / totals[other] ** 0.5, other) for other, count in others.items()))
        for pull, other in pulls:
            earlier = springs.get_edge_data(code, other, {"weight": 0})["weight"]
            springs.add_edge(code, other, weight=earlier + pull / sum(pull for pull, _ in pulls) / 2)
    return springs


def overlap(counts: Float[np.ndarray, "subjects codes"]) -> float:
    """The share of two subjects' use that falls on the same codes, averaged over pairs. 1 is identical use."""
    shares = counts[counts.any(1)] / counts[counts.any(1)].sum(1, keepdims=True)
    pairs = [np.minimum(shares[i], shares[i + 1 :]).sum(1) for i in range(len(shares) - 1)]
    return float(np.concatenate(pairs).mean()) if pairs else float("nan")


def explained(
    target: Int[np.ndarray, " frames"], by: Int[np.ndarray, " frames"], given: Int[np.ndarray, " frames"]
) -> float:
    """The share of the entropy of `target`, with `given` known, that knowing `by` removes."""

    def entropy(*variables: np.ndarray) -> float:
        joint = np.ravel_multi_index(variables, [x.max() + 1 for x in variables])
        shares = np.unique(joint, return_counts=True)[1] / len(joint)
        return float(-shares @ np.log(shares))

    before, after = entropy(target, given) - entropy(given), entropy(target, by, given) - entropy(by, given)
    return 1 - after / before if before > 1e-9 else float("nan")
