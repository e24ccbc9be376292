"""A scikit-learn estimator over `fit`, `embed` and `predict`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from mocode_jax.api.fitting import fit
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.frame_probe import FrameProbe, labelled
from mocode_jax.evaluation.refitting import frame_classifier
from mocode_jax.inference.classifier import write_classifier
from mocode_jax.inference.frames import FrameModel
from mocode_jax.inference.loading import load
from mocode_jax.io.hints import Hints
from mocode_jax.io.reading import given_table
from mocode_jax.io.storage import files_under, write_whole
from mocode_jax.io.table import UNLABELLED, Table
from mocode_jax.training.workdir import Workdir

Rows = Int[np.ndarray, " rows"]


class MotionEstimator(ClassNamePrefixFeaturesOutMixin, ClassifierMixin, TransformerMixin, BaseEstimator):
    """Learns codes from the rows of `X` without labels, and then a classifier from those rows of `y` that have one.

    A sample is a row of a recording, and rows must stay in order of time. So split by subject or recording, as
    `LeaveOneGroupOut` does, and never shuffle.

    Args:
        rate: Rows a second, unless `X` is a data frame with a column of times.
        recording_column: The name or number of a column that says which recording or subject a row belongs to.
            Without one, `X` is a single recording.
        config: A preset or a TOML file.
        overrides: Settings such as `{"train.steps": 500}`.
        random_state: The seed.

    Attributes:
        model_: The trained model, as `mocode_jax.fit` gives it.
        classes_: The labels of `y`.
    """

    model_: FrameModel
    classes_: np.ndarray

    def __init__(
        self,
        rate: float | None = None,
        *,
        recording_column: str | int | None = None,
        config: str = "recordings",
        overrides: Mapping[str, Any] | None = None,
        random_state: int | None = None,
    ) -> None:
        self.rate, self.recording_column, self.config = rate, recording_column, config
        self.overrides, self.random_state = overrides, random_state

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """A row has no label where `y` is None, NaN, empty or −1. Without `y`, only `transform` works."""
        check_consistent_length(X, y)
        parts, seed = self._tables(X, reset=True), {} if self.random_state is None else {"seed": self.random_state}
        if hasattr(self, "classes_"):
            del self.classes_
        numbers = None if y is None else self._numbered(column_or_1d(y))
        settings = {**seed, **(self.overrides or {})}
        model = fit({table.name: table for _, table in parts}, self.rate, config=self.config, overrides=settings)
        assert isinstance(model, FrameModel)
        self.model_, features = model, model.features()
        known = [
            replace(model.prepare(table, force=True), attributes=table.attributes)
            for _, table in parts[: 1 if numbers is None else None]
        ]
        self._n_features_out = features(known[0]).shape[1]
        if numbers is not None:
            known = [recording.labelled(numbers[rows]) for recording, (rows, _) in zip(known, parts, strict=True)]
            probe = FrameProbe(features, labelled(known), model.config.probe)
            write_classifier(model, frame_classifier(model, features, probe, [*map(str, self.classes_)]))
            self.classes_ = self.classes_[probe.classes]  # a label that lasts for less than a token is lost
        return self

    def transform(self, X: Any) -> Float[np.ndarray, "rows width"]:
        """Each row's code vector. It is zero in a gap, since most estimators refuse NaN."""
        check_is_fitted(self, "model_")
        return np.nan_to_num(self._by_recording(X, self.model_.embed))

    def predict_proba(self, X: Any) -> Float[np.ndarray, "rows classes"]:
        """In a gap, all classes are equally probable."""
        check_is_fitted(self, "classes_", msg="This %(name)s has no classifier. Call `fit` with labels.")
        return np.nan_to_num(self._by_recording(X, self.model_.predict_proba), nan=1 / len(self.classes_))

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy on the rows that have a label."""
        y = column_or_1d(y)
        known, weights = _has_label(y), None if sample_weight is None else np.asarray(sample_weight)
        return float(
            np.average(self.predict(X)[known] == y[known], weights=None if weights is None else weights[known])
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.target_tags.required = True, False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """The model travels as the files of its work directory, without the training recordings."""
        state = dict(super().__getstate__())
        if model := state.get("model_"):
            files = files_under(model.workdir.path, [model.workdir.recordings, model.workdir.tensorboard])
            state["model_"] = {name: file.read_bytes() for name, file in files}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if files := state.get("model_"):
            directory = Workdir.temporary()
            for name, content in files.items():
                write_whole(directory.path / name, content)
            state = state | {"model_": replace(load(directory.path), workdir=directory)}
        super().__setstate__(state)

    def _numbered(self, y: np.ndarray) -> Rows:
        numbers, known = np.full(len(y), UNLABELLED), _has_label(y)
        classes, numbers[known] = np.unique(y[known], return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y has {len(classes)} class(es), and a classifier needs two. Without labels, give no y.")
        self.classes_ = classes
        return numbers

    def _tables(self, X: Any, *, reset: bool) -> list[tuple[Rows, Table]]:
        """A column of labels in `X` is dropped: only `y` is learned from."""
        is_frame = isinstance(X, pd.DataFrame)
        X = validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=is_frame,
            **({} if is_frame else {"dtype": None, "ensure_all_finite": False}),
        )
        frame, column = pd.DataFrame(X), self.recording_column
        if column is not None and column not in (
            range(-frame.shape[1], frame.shape[1]) if isinstance(column, int) else frame
        ):
            raise MocodeError(f"recording_column={column!r} is not a column of X.")
        if column is None:
            owners = np.zeros(len(frame), int)
        else:
            column = frame.columns[column] if isinstance(column, int) else column
            owners, frame = pd.factorize(frame[column], use_na_sentinel=False)[0], frame.drop(columns=column)
        parts = []
        for number, rows in enumerate(pd.Series(owners).groupby(owners).indices.values()):
            own = frame.iloc[rows] if is_frame else frame.iloc[rows].to_numpy(np.float32)
            table = given_table(own, f"recording_{number}", Hints(self.rate))
            if len(table) != len(rows):
                raise MocodeError(
                    f"X has {len(rows) - len(table)} rows that are no samples, such as ones without a time. Drop them."
                )
            subject = table.attributes.get("subject", table.name)
            parts.append((rows, replace(table, labels=None, attributes={"subject": subject})))
        return parts

    def _by_recording(self, X: Any, function: Callable[..., np.ndarray]) -> np.ndarray:
        parts = self._tables(X, reset=False)
        found = np.concatenate([function(table, force=not self.model_.config.data.checked) for _, table in parts])
        return found[np.argsort(np.concatenate([rows for rows, _ in parts]))]


def _has_label(y: np.ndarray) -> np.ndarray:
    labels = pd.Series(y, dtype=object)
    return ~(labels.isna() | labels.isin([-1, ""])).to_numpy()
