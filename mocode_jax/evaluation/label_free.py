"""Scoring groups that were found without labels."""

import logging
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from mocode_jax.data.dataset import Dataset
from mocode_jax.data.patches import at_token_rate
from mocode_jax.data.splits import subject_indices
from mocode_jax.errors import MocodeError
from mocode_jax.evaluation.metrics import Labels, segmentation_scores
from mocode_jax.evaluation.predictions import TRAINED
from mocode_jax.evaluation.results import Scores
from mocode_jax.inference.codes import CodeModel
from mocode_jax.inference.groups import fit_groupings, training_codes
from mocode_jax.inference.model import Features
from mocode_jax.io.table import UNLABELLED
from mocode_jax.segmentation.agreement import cluster_scores, contingency
from mocode_jax.settings.sections import MAX_GROUPS

log = logging.getLogger(__name__)


def label_free_scores(
    model: CodeModel, candidates: Mapping[str, Features], dataset: Dataset
) -> dict[str, dict[str, Scores]]:
    """The model's groups are those of `segment`, and the baselines' are fitted alike. All recordings are scored.

    The held-out ones are also scored apart, under the same pairing of groups with labels.
    """
    config, everything = model.config, [*dataset.train, *dataset.held_out]
    if not config.data.custom:  # such a run has them already, and may have trained on its held-out recordings too
        training_codes(model, dataset.train, candidates[TRAINED].represent)
    subjects = subject_indices(dataset.train)
    tokens = [at_token_rate(recording, model.method.stride) for recording in everything]
    truths = [recording.truth for recording in everything]
    groups = config.probe.groups or min(len(np.setdiff1d(np.concatenate(truths), [UNLABELLED])), MAX_GROUPS)
    reach, found = model.reach(config.probe.seconds), dict[str, Sequence[np.ndarray]]()
    for name, features in candidates.items():
        vectors = features.vectors
        series = [(features.represent(recording), own.valid) for recording, own in zip(everything, tokens, strict=True)]
        try:
            if name == TRAINED:
                grouping = model.grouping(groups)
            else:
                (grouping,) = fit_groupings(model, vectors, reach, series[: len(subjects)], subjects, [groups])
            paths = grouping(series, vectors)
            found[name] = [recording.by_row(path) for recording, path in zip(tokens, paths, strict=True)]
        except MocodeError as error:
            log.warning("No label-free score for the %s. %s", name, error)
    found["one group"] = [np.zeros(len(truth), int) for truth in truths]
    parts = {"label_free": slice(None), "label_free_held_out": slice(len(dataset.train), None)}
    matched = {name: matched_labels(truths, own) for name, own in found.items()}

    def scores(name: str, part: slice) -> Scores:
        table = contingency(np.concatenate(found[name][part]), np.concatenate(truths[part]))
        return segmentation_scores(truths[part], matched[name][part]) | cluster_scores(table)

    return {name: {output: scores(name, part) for output, part in parts.items()} for name in found}


def matched_labels(truths: Sequence[Labels], groups: Sequence[Labels]) -> list[Labels]:
    """Groups get their labels once, over all recordings.

    As in SMQ (2025), they are paired one to one. Where there are more groups than labels, that would count most of
    them as wrong, so each gets its most common label.
    """
    shared = contingency(np.concatenate(groups), np.concatenate(truths))
    labels = shared.argmax(1)
    if len(shared) <= np.count_nonzero(shared.any(0)):
        labels = linear_sum_assignment(shared, maximize=True)[1]
    return [labels[x] for x in groups]
