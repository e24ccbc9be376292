"""Running a network over a long recording, with one compiled shape and a fixed amount of memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Bool, Float

CHUNK = 1024


def causal_chunks(step: Callable[..., tuple[Any, Any]], carry: Any, *arrays: np.ndarray) -> Iterator[Any]:
    """`outputs, carry = step(carry, *chunk)` over `[time, ...]` arrays. The last chunk is padded with zeros."""
    pending = []
    for start in range(0, len(arrays[0]), CHUNK):
        outputs, carry = step(carry, *(padded(x[start : start + CHUNK], CHUNK) for x in arrays))
        pending.append(outputs)
        if len(pending) > 1:  # read a chunk late, so that the device always has work
            yield jax.device_get(pending.pop(0))
    yield from jax.device_get(pending)


def joined(chunks: Iterable[np.ndarray], time: int) -> np.ndarray:
    return np.concatenate(list(chunks))[:time]


def overlapping_chunks(
    network: Callable[..., Any],
    inputs: Float[np.ndarray, "time channels"],
    valid: Bool[np.ndarray, " time"],
    margin: int,
) -> Float[np.ndarray, "time outputs"]:
    """The outputs of a network that looks at most `margin` frames either way."""
    size, parts = max(CHUNK, 4 * margin), []
    for start in range(0, len(inputs), size):
        first = max(0, start - margin)
        chunk = (padded(x[first : start + size + margin], size + 2 * margin) for x in (inputs, valid))
        parts.append(np.asarray(network(*chunk))[start - first :][:size])
    return joined(parts, len(inputs))


def padded(x: np.ndarray, length: int) -> np.ndarray:
    return x if len(x) == length else np.pad(x, [(0, length - len(x))] + [(0, 0)] * (x.ndim - 1))
