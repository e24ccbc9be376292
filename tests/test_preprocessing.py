import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from mocode_jax.data.holdout import choose_split
from mocode_jax.data.preprocessing.fitting import fit_preprocessing
from mocode_jax.data.preprocessing.preprocessor import Preprocessing, Preprocessor
from mocode_jax.datasets.folder import RecordingsConfig
from mocode_jax.io.table import Table

seeds = st.integers(0, 2**32 - 1)
PLAIN = Preprocessing.plain(("a", "b"), 50, (7.0, 8.0))


def fitted(*tables, **settings):
    return fit_preprocessing(tables, RecordingsConfig(**settings))


def walker(axes=3, rows=200):
    """Five points that are tall along y, sway, and turn as they go."""
    rng, time = np.random.default_rng(0), np.arange(rows) / 50
    pose = np.array([[0, 9, 0], [2, 5, 0], [-2, 5, 0.5], [1, 0, 1], [-1, 0, -1]]) + 0.2 * np.sin(
        5 * time[:, None, None] + rng.normal(size=(5, 3))
    )
    turn = Rotation.from_rotvec(np.outer(time, [0, 1, 0])).as_matrix()
    points = pose @ turn + np.outer(time, [1, 0, 2])[:, None]
    return points if axes == 3 else points[..., ::2]


def points_table(points, **facts):
    return Table("t", points.reshape(len(points), -1), axes=points.shape[-1], rate=50, **facts)


@given(seeds)
def test_frames_do_not_depend_on_how_rows_are_cut_and_never_on_later_rows(seed):
    rng = np.random.default_rng(seed)
    points = walker()
    settings = fitted(points_table(points))
    points[rng.random(points.shape[:2]) < 0.2], points[60:90] = np.nan, np.nan
    steps = rng.choice([0, 0.003, 0.02, 0.05, 0.4, 9], 200, p=[0.1, 0.3, 0.4, 0.16, 0.02, 0.02])
    rows, times = points.reshape(200, -1), steps.cumsum()
    whole, preprocessor, cuts = (
        Preprocessor(settings).push(rows, times),
        Preprocessor(settings),
        np.unique(rng.integers(1, 200, 60)),
    )
    pieces = [preprocessor.push(*piece) for piece in zip(np.split(rows, cuts), np.split(times, cuts), strict=True)]
    made = np.cumsum([len(piece.valid) for piece in pieces])
    assert [piece.of_row[-1] + 1 for piece in pieces] == made.tolist()
    for joined, expected in zip(map(np.concatenate, zip(*pieces, strict=True)), whole, strict=True):
        np.testing.assert_allclose(joined, expected, atol=1e-4)
    assert np.isfinite(whole.values).all()


def test_rows_at_the_models_rate_pass_unchanged_even_with_a_rounded_clock():
    values, settings = (
        np.random.default_rng(0).normal(size=(300, 2)).astype("f"),
        msgspec.structs.replace(PLAIN, rate=60),
    )
    recording = settings(Table("t", values, times=(1000 + np.arange(300) / 60).round(3)))
    np.testing.assert_array_equal(recording.values, values)


def test_denser_rows_are_averaged_and_sparser_ones_interpolated():
    values = np.random.default_rng(0).normal(size=(41, 2))
    dense, sparse = PLAIN(Table("t", values, rate=200)), PLAIN(Table("t", values, rate=20))
    np.testing.assert_allclose(dense.values[1:], values[1:].reshape(10, 4, 2).mean(1), atol=1e-6)
    assert dense.frame_of_row.tolist() == [row // 4 for row in range(41)]
    np.testing.assert_allclose(
        sparse.values[:, 0], np.interp(np.arange(101) / 50, np.arange(41) / 20, values[:, 0]), atol=1e-6
    )


def test_short_gaps_are_bridged_long_ones_are_missing_and_a_day_costs_nothing():
    values = np.arange(200.0).reshape(100, 2)
    values[:3, 0], values[10:15], values[40:80] = np.nan, np.nan, np.nan
    recording = PLAIN(Table("t", values))
    assert recording.values[[0, 14]].tolist() == [[7, 1], [18, 19]]
    assert np.flatnonzero(~recording.valid).tolist() == list(range(52, 80))
    paused = PLAIN(Table("t", np.ones((4, 2)), times=np.array([0, 0.02, 86_400.01, 86_400.03])))
    assert len(paused) < 150
    assert paused.by_row(paused.valid).all()
    assert not paused.valid.all()


@given(seeds, st.sampled_from([2, 3]))
def test_features_ignore_where_a_body_stands_and_faces(seed, axes):
    rng, points = np.random.default_rng(seed), walker(axes)
    settings = fitted(points_table(points, keypoints=True))
    points[rng.random(points.shape[:2]) < 0.1] = np.nan
    turn = Rotation.from_rotvec([0, rng.uniform(0, 7), 0]).as_matrix()
    moved = points @ (turn if axes == 3 else turn[::2, ::2]) + rng.normal(0, 100, axes)
    np.testing.assert_allclose(settings(points_table(moved)).values, settings(points_table(points)).values, atol=1e-4)


def test_a_body_keeps_its_shape_and_its_pace():
    points = walker()
    settings = fitted(points_table(points))
    recording = settings(points_table(points))
    assert settings.parts[0].individuals[0].body.up == 1
    restored = settings.backward(recording.values).reshape(points.shape)
    sizes = np.divide(*(np.linalg.norm(x[:, 1:] - x[:, :1], axis=2) for x in (restored, points)))
    assert np.ptp(sizes, axis=1).max() < 1e-4
    assert np.abs(sizes[50:] - 1).max() < 0.01
    assert np.linalg.norm(recording.values[1:, -4:-1], axis=1).mean() == pytest.approx(5**0.5, rel=0.1)
    assert abs(recording.values[1:, -1].mean()) == pytest.approx(1, rel=0.1)
    assert msgspec.json.decode(msgspec.json.encode(settings), type=Preprocessing) == settings
    assert len(fitted(points_table(points), positions="absolute").features) == 15


def test_sensor_axes_are_not_taken_for_points():
    names = tuple(f"{sensor}_{axis}" for sensor in ("wrist", "ankle", "hip") for axis in "xyz")
    assert fitted(Table("t", np.random.default_rng(0).normal(size=(200, 9)), names, rate=50)).features == names


def test_each_kind_of_channel_is_recognised_and_told(caplog):
    time = np.arange(400)
    columns = {
        "knee": 170 * np.sin(time / 9),
        "yaw": (time * 7.3 + np.sin(time) + 180) % 360 - 180,
        "phase": (time / 5 + np.sin(time) / 9) % (2 * np.pi),
        "volts": 0 * time + 3.3,
        "dead": time * np.nan,
        "state": time // 100,
    }
    table = Table("t", np.column_stack(list(columns.values())), tuple(columns), rate=50)
    settings = fitted(table)
    assert settings.features == ("knee", "state", "yaw_cos", "yaw_sin", "phase_cos", "phase_sin")
    np.testing.assert_allclose(settings.backward(settings(table).values)[:, :5], table.values[:, :5], atol=1e-3)
    for words in ("left out: dead", "left out: volts", "data.channels: state", "cosine and sine: yaw, phase"):
        assert words in caplog.text
    assert fitted(table, channels="KNEE, st*").features == ("knee", "state")


def test_the_rate_is_the_usual_one_or_a_whole_fraction_of_it():
    noise = np.random.default_rng(0).normal(size=(90, 1))
    assert fitted(*(Table("t", noise, rate=rate) for rate in (25, 30, 100))).rate == 30
    assert fitted(Table("t", noise, times=np.delete(np.arange(100) / 120, range(40, 50)))).rate == 60


def test_splits_hold_out_subjects_else_recordings_of_every_kind_else_ends():
    def tables(*facts):
        return [Table(f"r{i}", np.ones((8, 1)), attributes=dict(fact)) for i, fact in enumerate(facts)]

    people = tables(*({"subject": subject, "label": "a"} for subject in ("s10", "s2", "s2", "s3")))
    assert choose_split(people, 0.25, divisible=True).names == ("r1", "r2")
    assert choose_split(tables(*({"label": label} for label in "aaaabbbb"), {}), 0.25, divisible=True).names == (
        "r2",
        "r6",
    )
    few = tables(*({"label": label} for label in "abcd"))
    train, held_out = choose_split(few, 0.25, divisible=True)(few)
    assert [(t.name, len(t)) for t in (train[0], held_out[0])] == [("r0", 6), ("r0_end", 2)]
