"""The classifier that the last `probe` left in a work directory."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy.special import softmax

from mocode_jax.errors import MocodeError
from mocode_jax.io.storage import read_arrays, read_derived, write_arrays
from mocode_jax.segmentation.hmm import max_marginals
from mocode_jax.segmentation.linear_hmm import LinearHmm
from mocode_jax.segmentation.state_regression import Design, Tuning

if TYPE_CHECKING:
    from mocode_jax.inference.model import Model


class LabelledCodes(NamedTuple):
    """What a classifier was fitted to, and how. A stream fits it again, with spans that look less far ahead."""

    codes: list[Int[np.ndarray, "tokens *levels"]]
    """Negative in a token that is missing."""
    labels: list[Int[np.ndarray, " tokens"]]
    design: Design
    tuning: Tuning

    def arrays(self) -> dict[str, Any]:
        ends, joined = np.cumsum([len(x) for x in self.codes]), map(np.concatenate, self[:2])
        codes, labels = (x.astype(np.min_scalar_type(-x.max() - 1)) for x in joined)
        return {"codes": codes, "labels": labels, "ends": ends, "tuning": self.tuning, **self.design._asdict()}

    @classmethod
    def of(cls, arrays: dict[str, np.ndarray]) -> "LabelledCodes":
        codes, labels = (np.split(arrays[name].astype(np.int32), arrays["ends"][:-1]) for name in ("codes", "labels"))
        design = Design(arrays["edges"], *(arrays[name].item() for name in Design._fields[1:]))
        return cls(codes, labels, design, Tuning(*arrays["tuning"].tolist()))


class FrameClassifier(NamedTuple):
    classes: tuple[str, ...]
    hmm: LinearHmm
    """With two `substates` for each class."""
    labelled: LabelledCodes | None = None

    def __call__(
        self, features: Float[np.ndarray, "time width"], valid: Bool[np.ndarray, " time"]
    ) -> Float[np.ndarray, "time classes"]:
        """A class is as probable as the best path that gives it to the frame. The likeliest thus form the best path."""
        (shortfalls,) = max_marginals([self.hmm.scores(features, valid)], self.hmm.transitions)
        return softmax(np.maximum(shortfalls[:, ::2], shortfalls[:, 1::2]), axis=1)


class WholeClassifier(NamedTuple):
    """Of clips, or of whole recordings by their mean features."""

    classes: tuple[str, ...]
    kernel: Float[np.ndarray, "width classes"]
    bias: Float[np.ndarray, " classes"]

    def __call__(
        self, features: Float[np.ndarray, "rows width"], valid: Bool[np.ndarray, " rows"] | None = None
    ) -> Float[np.ndarray, "rows classes"]:
        """Rows are clips; or with `valid`, the frames of one recording."""
        if valid is None:
            return softmax(np.nan_to_num(features) @ self.kernel + self.bias, axis=1)
        return self(features[valid].mean(0, keepdims=True)).repeat(len(features), axis=0)


Classifier = FrameClassifier | WholeClassifier


def write_classifier(model: "Model", classifier: Classifier | None) -> None:
    """None removes an earlier one, which is not of the labels that were last given."""
    if classifier is None:
        return model.workdir.classifier.unlink(missing_ok=True)
    if isinstance(classifier, FrameClassifier):
        arrays = classifier.hmm._asdict() | (classifier.labelled.arrays() if classifier.labelled else {})
    else:
        arrays = classifier._asdict()
    return write_arrays(model.workdir.classifier, **arrays | {"classes": classifier.classes, "weights": model.checksum})


def read_classifier(model: "Model") -> Classifier:
    advice = (
        f"Run `mocode probe --workdir {model.workdir.path}`, with data.labels=FILE if the recordings have no labels."
    )
    if not (stored := read_derived(model.workdir.classifier, read_arrays)):
        raise MocodeError(f"{model.workdir.path} has no classifier. {advice}")
    if model.changed or stored.pop("weights") != model.checksum:
        raise MocodeError(f"The classifier in {model.workdir.path} is for other weights. {advice}")
    classes = tuple(stored.pop("classes").tolist())
    if "edges" not in stored:
        return WholeClassifier(classes, **stored)
    hmm = LinearHmm(*(stored[name] for name in LinearHmm._fields))
    return FrameClassifier(classes, hmm, LabelledCodes.of(stored) if "codes" in stored else None)
