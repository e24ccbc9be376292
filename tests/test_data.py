import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mocode_jax.data.crops import Crops
from mocode_jax.data.dataset import Dataset
from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import subjects_or_stand_ins
from mocode_jax.data.stats import dataset_stats
from mocode_jax.datasets.gait import GaitConfig
from mocode_jax.datasets.loading import load_dataset


def summary_of(recordings):
    return dataset_stats(Dataset(recordings, []))


def ramp(number, frames, **attributes):
    """Channels: the recording's number, the frame's number, and a constant."""
    values = np.column_stack([np.full(frames, number), np.arange(frames), np.full(frames, 0.1)]).astype(np.float32)
    return Recording(str(number), values, np.ones(frames, bool), ("a", "b", "c"), 30, -values, None, attributes)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(2, 30), st.integers(0, 1000))
def test_crops_are_stretches_of_one_recording_padded_to_one_shape(lengths, frames, step):
    recordings = [ramp(number, length, subject=number) for number, length in enumerate(lengths)]
    stats = summary_of(recordings)
    batch = Crops(recordings, stats, frames).batch(0, step, 6)
    assert batch.inputs.shape == (6, frames, 3)
    np.testing.assert_allclose(batch.targets, -batch.inputs, atol=1e-6)
    for inputs, valid, group in zip(batch.inputs, batch.valid, batch.subject, strict=True):
        number, frame, _ = np.round(inputs[valid] * stats.inputs.scale + stats.inputs.mean).T
        assert valid.tolist() == [i < lengths[group] for i in range(frames)]
        assert (number == group).all()
        assert (np.diff(frame) == 1).all()


def test_batches_follow_seed_and_step_and_favour_long_recordings():
    recordings = [ramp(0, 100, subject=0), ramp(1, 300, subject=1)]
    one, same = (Crops(recordings, summary_of(recordings), 8) for _ in range(2))
    np.testing.assert_array_equal(one.batch(0, 3, 9).inputs, same.batch(0, 3, 9).inputs)
    assert not np.array_equal(one.batch(0, 3, 9).inputs, one.batch(0, 4, 9).inputs)
    assert not np.array_equal(one.batch(0, 3, 9).inputs, same.batch(1, 3, 9).inputs)
    assert one.batch(0, 1, 2000).subject.mean() == pytest.approx(0.75, abs=0.03)


def test_normalisation_skips_invalid_frames_and_survives_a_constant_channel():
    recording = ramp(0, 5)
    recording.values[4], recording.valid[4] = np.nan, False
    stats = summary_of([recording, ramp(2, 4)])
    assert stats.frames == 8
    assert stats.inputs.mean == pytest.approx((1, 1.5, 0.1))
    assert stats.inputs.scale == pytest.approx((1, np.std([0, 1, 2, 3]), 1))


def test_the_digest_follows_values_but_not_labels_or_names():
    recording = ramp(0, 5)
    digest = summary_of([recording]).digest
    assert summary_of([dataclasses.replace(recording, name="x", labels=np.arange(5))]).digest == digest
    assert summary_of([dataclasses.replace(recording, values=recording.values + 1)]).digest != digest


def test_groups_are_subjects_or_even_shares_of_the_recordings():
    assert subjects_or_stand_ins([ramp(0, 2, subject=subject) for subject in (10, 9, 10, 12)]).tolist() == [1, 0, 1, 2]
    assert np.bincount(subjects_or_stand_ins([ramp(i, 2) for i in range(48)])).tolist() == [3] * 16


def test_gait_has_every_activity_and_separate_subjects():
    test, validation = load_dataset(GaitConfig(), 32), load_dataset(GaitConfig(split="validation"), 32)
    parts = (test.held_out, validation.held_out, validation.train, test.train)
    subjects = [{recording.attributes["subject"] for recording in part} for part in parts]
    assert subjects == [{1, 2, 3}, {4, 5, 6}, set(range(7, 13)), set(range(4, 13))]
    assert all(len(np.unique(np.concatenate([r.labels for r in part]))) == len(test.classes) for part in parts)


def test_a_recording_refuses_mismatched_lengths():
    with pytest.raises(ValueError, match="labels has 3 frames and values has 5"):
        dataclasses.replace(ramp(0, 5), labels=np.arange(3))
