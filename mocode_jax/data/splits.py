"""Dividing recordings by subject. Nothing here reads a label."""

from collections.abc import Collection, Sequence

import numpy as np
from jaxtyping import Int

from mocode_jax.data.recording import Recording

GROUPS_WITHOUT_SUBJECTS = 16
TUNING_SHARE = 2 / 7
"""The share of the training subjects, the first by number, that is held out for tuning."""


def split_subjects(
    recordings: Sequence[Recording], split: str, test: Collection[int], validation: Collection[int]
) -> tuple[list[Recording], list[Recording]]:
    """Training and held-out recordings. The validation split leaves the test subjects out of both."""
    held = test if split == "test" else validation
    train = [r for r in recordings if r.attributes["subject"] not in {*test, *held}]
    return train, [r for r in recordings if r.attributes["subject"] in held]


def group_indices(recordings: Sequence[Recording]) -> Int[np.ndarray, " recordings"]:
    """Each recording's subject, numbered from 0 in sorted order; or a random group if subjects are unknown."""
    if all("subject" in recording.attributes for recording in recordings):
        return np.unique([r.attributes["subject"] for r in recordings], return_inverse=True)[1]
    return np.random.default_rng(0).permutation(len(recordings)) % GROUPS_WITHOUT_SUBJECTS
