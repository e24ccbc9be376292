import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mocode_jax.configs.schema import GaitConfig
from mocode_jax.data.crops import Crops
from mocode_jax.data.gait import load_gait
from mocode_jax.data.recording import Recording
from mocode_jax.data.splits import form_sets
from mocode_jax.data.summary import summarize


def ramp(number, frames, **attributes):
    """Channels: the recording's number, the frame's number, and a constant."""
    values = np.column_stack([np.full(frames, number), np.arange(frames), np.full(frames, 0.1)]).astype(np.float32)
    return Recording(str(number), values, np.ones(frames, bool), ("a", "b", "c"), 30, -values, None, attributes)


@given(st.lists(st.integers(1, 40), min_size=1, max_size=5), st.integers(2, 30), st.integers(0, 1000))
def test_crops_are_stretches_of_one_recording_padded_to_one_shape(lengths, frames, step):
    recordings = [ramp(number, length) for number, length in enumerate(lengths)]
    summary = summarize(recordings)
    batch = Crops(recordings, summary, np.arange(len(lengths)), frames, seed=0).batch(step, 6)
    assert batch.inputs.shape == (6, frames, 3)
    np.testing.assert_allclose(batch.targets, -batch.inputs, atol=1e-6)
    for inputs, valid, group in zip(batch.inputs, batch.valid, batch.group, strict=True):
        number, frame, _ = np.round(inputs[valid] * summary.inputs.scale + summary.inputs.mean).T
        assert valid.tolist() == [i < lengths[group] for i in range(frames)]
        assert (number == group).all()
        assert (np.diff(frame) == 1).all()


def test_batches_follow_seed_and_step_and_favour_long_recordings():
    recordings = [ramp(0, 100), ramp(1, 300)]
    one, same, other = (Crops(recordings, summarize(recordings), np.arange(2), 8, seed) for seed in (0, 0, 1))
    np.testing.assert_array_equal(one.batch(3, 9).inputs, same.batch(3, 9).inputs)
    assert not np.array_equal(one.batch(3, 9).inputs, one.batch(4, 9).inputs)
    assert not np.array_equal(one.batch(3, 9).inputs, other.batch(3, 9).inputs)
    assert one.batch(1, 2000).group.mean() == pytest.approx(0.75, abs=0.03)


def test_normalisation_skips_invalid_frames_and_survives_a_constant_channel():
    recording = ramp(0, 5)
    recording.values[4], recording.valid[4] = np.nan, False
    summary = summarize([recording, ramp(2, 4)])
    assert summary.frames == 8
    assert summary.inputs.mean == pytest.approx((1, 1.5, 0.1))
    assert summary.inputs.scale == pytest.approx((1, np.std([0, 1, 2, 3]), 1))


def test_the_digest_follows_values_but_not_labels_or_names():
    recording = ramp(0, 5)
    digest = summarize([recording]).digest
    assert summarize([dataclasses.replace(recording, name="x", labels=np.arange(5))]).digest == digest
    assert summarize([dataclasses.replace(recording, values=recording.values + 1)]).digest != digest


def test_sets_hold_whole_subjects_or_random_recordings():
    sets = form_sets([ramp(i, 2, subject=i // 3) for i in range(21)], subjects_per_set=2, seed=0).reshape(7, 3)
    assert (sets == sets[:, :1]).all()
    assert sorted(np.bincount(sets[:, 0])) == [2, 2, 3]
    assert np.bincount(form_sets([ramp(i, 2) for i in range(40)], 2, seed=0)).tolist() == [5] * 8


def test_gait_has_every_activity_and_separate_subjects():
    test, validation = load_gait(GaitConfig()), load_gait(GaitConfig(split="validation"))
    parts = (test.held_out, validation.held_out, validation.train, test.train)
    subjects = [{recording.attributes["subject"] for recording in part} for part in parts]
    assert subjects == [{1, 2, 3}, {4, 5, 6}, set(range(7, 13)), set(range(4, 13))]
    assert all(len(np.unique(np.concatenate([r.labels for r in part]))) == len(test.classes) for part in parts)


def test_a_recording_refuses_mismatched_lengths():
    with pytest.raises(ValueError, match="labels has 3 frames and values has 5"):
        dataclasses.replace(ramp(0, 5), labels=np.arange(3))
