"""Dividing recordings by subject. Nothing here reads a label."""

from collections.abc import Collection, Sequence

import numpy as np
from jaxtyping import Int

from mocode_jax.data.recording import Recording
from mocode_jax.errors import MocodeError

MAX_SETS_WITHOUT_SUBJECTS = 8


def split_subjects(
    recordings: Sequence[Recording], split: str, test: Collection[int], validation: Collection[int]
) -> tuple[list[Recording], list[Recording]]:
    """Training and held-out recordings. The validation split leaves the test subjects out of both."""
    held = test if split == "test" else validation
    train = [r for r in recordings if r.attributes["subject"] not in {*test, *held}]
    if not train:
        raise MocodeError(
            f"With data.split={split}, subjects {', '.join(map(str, sorted({*test, *held})))} are held out, "
            "and the source has no others to train on. Point data.source at the whole dataset."
        )
    return train, [r for r in recordings if r.attributes["subject"] in held]


def subject_indices(recordings: Sequence[Recording]) -> Int[np.ndarray, " recordings"]:
    """Subjects numbered from 0 in sorted order. Where they are unknown, each recording is its own."""
    if not _know_subjects(recordings):
        return np.arange(len(recordings))
    return np.unique([r.attributes["subject"] for r in recordings], return_inverse=True)[1]


def form_sets(recordings: Sequence[Recording], subjects_per_set: int, seed: int) -> Int[np.ndarray, " recordings"]:
    """Each recording's set in §3.3.3: a few whole subjects, or a random share of the recordings."""
    subjects = subject_indices(recordings)
    count = subjects.max() + 1
    sets = max(1, count // subjects_per_set)
    if not _know_subjects(recordings):
        sets = min(sets, MAX_SETS_WITHOUT_SUBJECTS)
    return (np.random.default_rng(seed).permutation(count) % sets)[subjects]


def _know_subjects(recordings: Sequence[Recording]) -> bool:
    return all("subject" in recording.attributes for recording in recordings)
