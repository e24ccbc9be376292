"""The classifier that `predict` uses: the probe, fitted again to the training and held-out labels together."""

from collections.abc import Sequence

import numpy as np

from mocode_jax.config import Config
from mocode_jax.data.dataset import Dataset
from mocode_jax.evaluation.clip_probe import fit_linear
from mocode_jax.evaluation.frame_probe import FrameProbe, Tuning, labelled
from mocode_jax.evaluation.predictions import FRAMES, TRAINED, Predictions
from mocode_jax.evaluation.recording_probe import mean_features
from mocode_jax.inference.classifier import Classifier, FrameClassifier, WholeClassifier
from mocode_jax.inference.model import Features
from mocode_jax.io.table import UNLABELLED


def refit(features: Features, dataset: Dataset, config: Config, scored: Sequence[Predictions]) -> Classifier | None:
    """Of frames if any have labels, and else of whole recordings or clips. None if there is only one class."""
    parts = [part for part in (dataset.train, dataset.held_out) if part]
    if not config.data.clips and (recordings := labelled([recording for part in parts for recording in part])):
        tuned = next((task.settings[TRAINED] for task in scored if task.task == FRAMES), None)
        probe = FrameProbe(features, recordings, config.probe, Tuning(**tuned) if tuned else None)
        names = tuple(dataset.classes[i] for i in probe.classes)
        return FrameClassifier(names, probe.hmm) if len(names) > 1 else None
    labels = np.array([recording.label for part in parts for recording in part])
    if len(np.unique(labels[known := labels != UNLABELLED])) < 2:
        return None
    table = np.concatenate([features(part) if config.data.clips else mean_features(features, part) for part in parts])
    classes, linear = fit_linear(np.nan_to_num(table[known]), labels[known])
    return WholeClassifier(tuple((dataset.recording_classes or dataset.classes)[i] for i in classes), *linear)
