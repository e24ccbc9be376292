from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import recall_score

from mocode_jax.evaluation.metrics import segmentation_scores
from mocode_jax.evaluation.usage import code_usage


def labels(text):
    return [np.array([-1 if letter == "." else ord(letter) for letter in word]) for word in text.split()]


@pytest.mark.parametrize(
    ("truth", "prediction", "pooled", "expected"),
    [
        ("AAAAAABBBBBBCCCCCCCC", "AAAAAAAAAABBCCACCCCC", True, (75, 60, 75, 75, 50)),
        ("AAAABBBB", "AAAAAABB", True, (75, 100, 100, 100, 100)),
        ("AAAAB", "AAAAB", True, (100, 100, 100, 100, 100)),
        ("AAAAAAAABAAA", "AAABAAAAAAAA", True, (83.33, 100, 66.67, 66.67, 0)),
        ("AAAAAAAAAAAABBBB AABB", "AAAAAAAAAAAABBBB BACA", True, (85, 62.5, 60, 60, 60)),
        ("AAAAAAAAAAAABBBB AABB", "AAAAAAAAAAAABBBB BACA", False, (62.5, 62.5, 66.67, 66.67, 66.67)),
        ("..AAAAB. ..", "CBAAAABC AB", True, (100, 100, 100, 100, 100)),
    ],
)
def test_vectors_from_the_public_scorers(truth, prediction, pooled, expected):
    scores = segmentation_scores(labels(truth), labels(prediction), pooled=pooled)
    assert [scores[name] for name in ("accuracy", "edit", "f1@10", "f1@25", "f1@50")] == pytest.approx(
        expected, abs=0.005
    )


def f1_by_definition(truth, prediction, threshold):
    true, predicted = ([(c, set(run)) for c, run in groupby(range(len(x)), x.__getitem__)] for x in (truth, prediction))
    taken = set()
    for label, frames in predicted:
        overlaps = [(label == other) * len(frames & theirs) / len(frames | theirs) for other, theirs in true]
        if max(overlaps) >= threshold:
            taken.add(overlaps.index(max(overlaps)))
    precision, recall = len(taken) / len(predicted), len(taken) / len(true)
    return 200 * precision * recall / (precision + recall) if taken else 0


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2), st.integers(1, 5)), min_size=1, max_size=25))
def test_f1_and_recall_follow_their_definitions(pieces):
    true, predicted, lengths = np.array(pieces).T
    truth, prediction = np.repeat(true, lengths), np.repeat(predicted, lengths)
    scores = segmentation_scores([truth], [prediction])
    for k in (10, 25, 50):
        assert scores[f"f1@{k}"] == pytest.approx(f1_by_definition(truth, prediction, k / 100))
    recall = recall_score(truth, prediction, labels=np.unique(truth), average="macro")
    assert scores["macro_recall"] == pytest.approx(100 * recall)


def test_code_usage():
    usage = code_usage([np.array([5, 5, 5, 2]), np.array([2, 2])], size=8)
    assert usage == pytest.approx({"codes": 8, "codes_in_use": 2, "perplexity": 2, "run_length": 2})
