"""A hidden Markov model of how labels follow one another, and Viterbi decoding."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from mocode_jax.io.table import UNLABELLED

PSEUDOCOUNT = 0.01
"""Keeps a transition that was never seen possible."""


def substates(labels: Int[np.ndarray, " time"]) -> Int[np.ndarray, " time"]:
    """Two states for each label: one for the first half of each of its segments, and one for the second.

    >>> substates(np.array([0, 0, 0, UNLABELLED, 1, 1, 0])).tolist()
    [0, 0, 1, -1, 2, 3, 0]
    """
    edges = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1], True])
    late = 2 * np.arange(len(labels)) >= np.repeat(edges[:-1] + edges[1:], np.diff(edges))
    return np.where(labels == UNLABELLED, UNLABELLED, 2 * labels.astype(int) + late)


def substate_successors(classes: int) -> Float[np.ndarray, "states states"]:
    """A segment that has ended is followed by the first half of one of any other label."""
    states = np.arange(2 * classes)
    return ((states[:, None] // 2 != states // 2) & (states % 2 == 0)) / max(1, classes - 1)


def count_transitions(
    labels: Sequence[Int[np.ndarray, " time"]], classes: int, successors: Float[np.ndarray, "from to"] | None = None
) -> Float[np.ndarray, "from to"]:
    """The log-probability of each frame's label given the last frame's.

    A label that is followed by none is shared out among its `successors`, whose rows sum to 1.
    """
    before, after = np.concatenate([[x[:-1], x[1:]] for x in labels], axis=1).astype(int)
    known = (before != UNLABELLED) & (after != UNLABELLED)
    counts = np.bincount((before * classes + after)[known], minlength=classes**2).reshape(classes, classes)
    if successors is not None:
        exits = np.bincount(before[(before != UNLABELLED) & (after == UNLABELLED)], minlength=classes)
        counts = counts + exits[:, None] * successors
    return np.log((counts + PSEUDOCOUNT) / (counts + PSEUDOCOUNT).sum(1, keepdims=True))


def viterbi(
    scores: Sequence[Float[np.ndarray, "time classes"]], transitions: Float[np.ndarray, "classes classes"]
) -> list[Int[np.ndarray, " time"]]:
    """For each recording, the labels with the highest sum of scores and transitions."""
    return _end_to_end(_viterbi, scores, transitions)


def max_marginals(
    scores: Sequence[Float[np.ndarray, "time classes"]], transitions: Float[np.ndarray, "classes classes"]
) -> list[Float[np.ndarray, "time classes"]]:
    """For each frame and label, how far the best path through them falls short of the Viterbi path: at most 0."""
    return _end_to_end(_max_marginals, scores, transitions)


def _end_to_end(
    function: Callable[..., Array], scores: Sequence[Float[np.ndarray, "time classes"]], transitions: np.ndarray
) -> list[np.ndarray]:
    ends = np.cumsum([len(recording) for recording in scores])
    step = max(1024, 2 ** (int(ends[-1]).bit_length() - 2))  # few lengths, so few compilations
    padding = np.zeros((-ends[-1] % step, len(transitions)), np.float32)
    first = np.zeros(ends[-1] + len(padding), bool)
    first[ends[ends < len(first)]] = True
    with jax.default_device(_host()):
        return np.split(np.asarray(function(np.concatenate([*scores, padding]), first, transitions)), ends)[:-1]


def _host() -> "jax.Device | None":
    """The CPU, unless `JAX_PLATFORMS` leaves it out. An accelerator would launch kernels for every frame."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


@jax.jit
def _viterbi(
    scores: Float[Array, "time classes"], first: Bool[Array, " time"], transitions: Float[Array, "classes classes"]
) -> Int[Array, " time"]:
    """All recordings end to end. A transition into a recording's `first` frame is free."""

    def forward(best: Array, frame: tuple[Array, Array]) -> tuple[Array, Array]:
        score, restart = frame
        paths = best[:, None] + jnp.where(restart, 0, transitions)
        best = paths.max(0) + score
        return best - best.max(), paths.argmax(0)

    best, came_from = jax.lax.scan(forward, scores[0], (scores[1:], first[1:]))
    start, rest = jax.lax.scan(lambda label, back: (back[label], label), best.argmax(), came_from, reverse=True)
    return jnp.concatenate([start[None], rest])


@jax.jit
def _max_marginals(
    scores: Float[Array, "time classes"], first: Bool[Array, " time"], transitions: Float[Array, "classes classes"]
) -> Float[Array, "time classes"]:
    def sweep(transitions: Array, restarts: Array, reverse: bool) -> Array:
        """The best score of arriving at each frame and label, without that frame's own."""

        def step(best: Array, frame: tuple[Array, Array]) -> tuple[Array, Array]:
            arriving = jnp.where(frame[1], 0, (best[:, None] + transitions).max(0) - best.max())
            return arriving + frame[0], arriving

        return jax.lax.scan(step, jnp.zeros_like(scores[0]), (scores, restarts), reverse=reverse)[1]

    first = first.at[0].set(True)
    total = sweep(transitions, first, False) + scores + sweep(transitions.T, jnp.roll(first, -1), True)
    return total - total.max(1, keepdims=True)
