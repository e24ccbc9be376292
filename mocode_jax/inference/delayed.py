"""The kept classifier for a stream, which may wait only so long for what follows a row."""

import math
import zlib
from typing import TYPE_CHECKING

import numpy as np

from mocode_jax.errors import MocodeError
from mocode_jax.inference.cache import read_cached, write_cached
from mocode_jax.inference.classifier import FrameClassifier, read_classifier
from mocode_jax.segmentation.linear_hmm import LinearHmm
from mocode_jax.segmentation.online import OnlineHmm
from mocode_jax.segmentation.state_regression import StateRegression

if TYPE_CHECKING:
    from mocode_jax.inference.codes import CodeModel

LONGEST_DELAY = 60.0


def online_classifier(model: "CodeModel", delay: float) -> tuple[tuple[str, ...], OnlineHmm]:
    """The classes, and a decoder that answers within `delay` seconds. Half of that goes to the spans' look-ahead."""
    if not 0 <= delay <= LONGEST_DELAY:
        raise MocodeError(f"The delay must be from 0 to {LONGEST_DELAY:g} seconds, not {delay}.")
    classifier, tokens = read_classifier(model), math.floor(delay * model.token_rate + 1e-6)
    if not isinstance(classifier, FrameClassifier):
        raise MocodeError("This classifier labels whole recordings. For a stream, probe with labelled segments.")
    edges = np.unique(np.minimum(classifier.hmm.edges, 1 + tokens // 2))
    hmm = classifier.hmm if edges[-1] == classifier.hmm.edges[-1] else _refitted(model, classifier, edges)
    return classifier.classes, OnlineHmm.of(hmm, tokens)


def _refitted(model: "CodeModel", classifier: FrameClassifier, edges: np.ndarray) -> LinearHmm:
    file = model.workdir.delayed / f"ahead{edges[-1] - 1}.npz"
    origin = np.array(zlib.crc32(classifier.hmm.kernel.tobytes()))
    if (stored := read_cached(model, file)) and stored["origin"] == origin:
        return LinearHmm(*(stored[name] for name in LinearHmm._fields))
    if not classifier.labelled:
        raise MocodeError(
            f"The classifier in {model.workdir.path} has no labels to refit to. Run `mocode probe` again."
        )
    codes, labels, design, tuning = classifier.labelled
    series = ((model.vectors(x), x.reshape(len(x), -1)[:, 0] >= 0) for x in codes)
    hmm = StateRegression(series, labels, design._replace(edges=edges)).hmm(tuning)
    write_cached(model, file, origin=origin, **hmm._asdict())
    return hmm
