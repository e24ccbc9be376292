"""The classifier that `predict` uses: the probe, fitted again to the training and held-out labels together."""

from collections.abc import Sequence

import numpy as np

from mocode_jax.config import Config
from mocode_jax.data.dataset import Dataset
from mocode_jax.evaluation.clip_probe import fit_linear
from mocode_jax.evaluation.frame_probe import FrameProbe, labelled
from mocode_jax.evaluation.predictions import FRAMES, TRAINED, Predictions
from mocode_jax.evaluation.recording_probe import mean_features
from mocode_jax.inference.classifier import Classifier, FrameClassifier, LabelledCodes, WholeClassifier
from mocode_jax.inference.model import Features, Model
from mocode_jax.io.table import UNLABELLED
from mocode_jax.segmentation.state_regression import Tuning


def final_probe(
    features: Features, dataset: Dataset, config: Config, scored: Sequence[Predictions] = ()
) -> FrameProbe | None:
    """Of all labelled frames, with the settings that were tuned for the `scored` ones. None if there are no such."""
    if config.data.clips or not (recordings := labelled([*dataset.train, *dataset.held_out])):
        return None
    tuned = next((task.settings[TRAINED] for task in scored if task.task == FRAMES), None)
    return FrameProbe(features, recordings, config.probe, Tuning(**tuned) if tuned else None)


def frame_classifier(model: Model, features: Features, probe: FrameProbe, classes: Sequence[str]) -> Classifier | None:
    """None if there is only one class."""
    if len(names := tuple(classes[i] for i in probe.classes)) < 2:
        return None
    if not (coder := model.coder):
        return FrameClassifier(names, probe.hmm)
    codes = [coder.masked(recording, features.represent(recording)) for recording in probe.recordings]
    return FrameClassifier(names, probe.hmm, LabelledCodes(codes, probe.labels, probe.design, probe.tuning))


def whole_classifier(features: Features, dataset: Dataset, config: Config) -> Classifier | None:
    """Of whole recordings or clips. None if there is only one class."""
    parts = [part for part in (dataset.train, dataset.held_out) if part]
    labels = np.array([recording.label for part in parts for recording in part])
    if len(np.unique(labels[known := labels != UNLABELLED])) < 2:
        return None
    table = np.concatenate([features(part) if config.data.clips else mean_features(features, part) for part in parts])
    classes, linear = fit_linear(np.nan_to_num(table[known]), labels[known])
    return WholeClassifier(tuple((dataset.recording_classes or dataset.classes)[i] for i in classes), *linear)
