"""Keypoints: which make a body, and what its features must not depend on."""

import tarfile
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pytest
from animals import PARTS, imu, keypoints, mouse, wearable
from hypothesis import given, settings
from hypothesis import strategies as st

import mocode_jax as mc
from mocode_jax.data.preprocessing.clip import fit_clips
from mocode_jax.data.preprocessing.fitting import fit_preprocessing
from mocode_jax.data.preprocessing.preprocessor import Preprocessing, Preprocessor
from mocode_jax.data.preprocessing.size import RunningMedian
from mocode_jax.data.stats import fit_normalization
from mocode_jax.datasets.folder import ClipsConfig, RecordingsConfig

CASES = Path(__file__).parent / "cases"
seeds = st.integers(0, 2**32 - 1)


def fitted(*tables, **settings):
    return fit_preprocessing(tables, RecordingsConfig(**settings))


def standardized(preprocessing, *tables):
    recordings = list(map(preprocessing, tables))
    normalize = fit_normalization([(r.values, r.valid) for r in recordings], preprocessing)
    return [normalize(r.values) for r in recordings]


def moved(points, angle, shift, zoom=1):
    return zoom * points @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]] + shift


def members(preprocessing):
    part = preprocessing.parts[-1]
    return [len(one.body.columns) // one.body.axes for one in part.individuals], part.objects


ONE = fitted(keypoints(mouse(0)), keypoints(3 * mouse(1)))
PAIR = [f"rat{i}_{part}" for i in (1, 2) for part in PARTS]
TWO = fitted(keypoints(np.hstack([mouse(0), mouse(1)]), PAIR))


@settings(max_examples=15)
@given(seeds, st.floats(-3, 3))
def test_a_soft_body_is_the_same_at_any_place_heading_and_zoom(seed, power):
    rng, points = np.random.default_rng(seed), mouse(seed, 300)
    points[rng.random(points.shape[:2]) < 0.1] = np.nan
    elsewhere = moved(points, rng.uniform(0, 7), 10**power * rng.normal(0, 100, 2), 10**power)
    np.testing.assert_allclose(ONE(keypoints(elsewhere)).values, ONE(keypoints(points)).values, atol=0.02)


def test_a_body_that_stretches_keeps_its_stretch():
    points = mouse(2)
    pose = ONE.backward(ONE(keypoints(points)).values).reshape(points.shape)
    lengths = [np.linalg.norm(x[200:, 0] - x[200:, 3], axis=1) for x in (pose, points)]
    assert np.corrcoef(lengths)[0, 1] > 0.98


def test_one_motion_filmed_at_two_resolutions_has_one_set_of_features():
    tables = [mc.read(file, rate=30)[0] for file in sorted((CASES / "two_resolutions").iterdir())]
    high, low = standardized(fitted(*tables), *tables)
    assert np.square(high - low).mean() < 0.01 * low.var()  # the files are rounded to a tenth of a pixel


@given(seeds, st.sampled_from([50, 3000, 20_000]))
def test_a_running_median_is_that_of_the_values_so_far_however_they_come(seed, count):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(count) < 0.1, np.nan, rng.normal(np.linspace(0, 1, count), 0.1))
    whole, running = RunningMedian().push(values), RunningMedian()
    pieces = np.split(values, np.unique(rng.integers(1, count, 9)))
    np.testing.assert_array_equal(np.concatenate([running.push(piece) for piece in pieces]), whole)
    assert whole[-1] == pytest.approx(np.nanmedian(values), abs=0.15)


def test_the_corners_of_an_arena_are_no_part_of_the_body():
    (table,) = mc.read(CASES / "dlc_arena_corners.csv", rate=30)
    preprocessing = fitted(table)
    assert [table.channels[i] for i in preprocessing.used[::2]] == ["nose_x", "back_x", "tail_x"]
    assert abs(np.degrees(preprocessing(table).values[:, -1].sum() / 30)) == pytest.approx(355, abs=10)


def test_fixed_points_may_shift_between_recordings_and_a_fixed_shoulder_is_kept():
    corners = np.array([[0, 0], [400, 0], [400, 400]]) + np.random.default_rng(0).normal(0, 0.5, (900, 3, 2))
    tables = [keypoints(np.hstack([corners, mouse(i)]) + 500 * i, ("a", "b", "c", *PARTS)) for i in range(3)]
    assert members(fitted(*tables)) == ([4], ())
    swing = np.exp(1j * np.outer(np.sin(np.arange(900) / 9), [0, 2, 3])) * [0, 30, 25]
    arm = np.stack([swing.cumsum(1).real, swing.cumsum(1).imag], axis=2) + 100
    assert members(fitted(keypoints(arm, ("shoulder", "elbow", "wrist")))) == ([3], ())


def test_points_that_jump_to_zero_are_lost_and_those_that_start_there_are_not(tmp_path):
    (table,) = mc.read(CASES / "zeros_for_lost_points.csv")
    assert np.argwhere(np.isnan(table.values)).tolist() == [[row, axis] for row in range(20, 26) for axis in (0, 1)]
    np.savetxt(tmp_path / "pen.csv", np.outer(range(30), [1, 2]), delimiter=",", header="x,y", comments="")
    assert mc.read(tmp_path / "pen.csv")[0].values[0].tolist() == [0, 0]


@pytest.mark.parametrize("value", [0, -1, 1e6, -1e30])
def test_a_placeholder_or_a_glitch_in_an_array_is_a_missing_point(value):
    marked, missing = mouse(3), mouse(3)
    marked[400:403, 0], missing[400:403, 0] = value, np.nan
    expected, found = standardized(ONE, keypoints(missing), keypoints(marked))
    np.testing.assert_allclose(found, expected, atol=0.02)
    np.testing.assert_allclose(*(standardized(fitted(t), t)[0] for t in map(keypoints, (marked, missing))), atol=0.1)


def test_rows_that_are_all_glitch_are_missing_and_leave_the_vertical_alone():
    points = np.dstack([mouse(0), np.tile([4, 3, 2, 0], (900, 1))])
    points[0], points[50, :3], points[100:200], points[300] = 1e30, 1e6, -9999, points[300] + [0, 0, 1e5]
    preprocessing = fitted(keypoints(points))
    assert preprocessing.parts[0].individuals[0].body.up == 2
    assert not preprocessing(keypoints(points)).valid[120:200].any()


@pytest.mark.parametrize("style", ["{}_{}_mm", "{}.{}.pos", "{}_{}coord", "{} {} (px)", "raccoon_{}_{}", "{1}_{0}"])
@pytest.mark.parametrize("names", [PARTS, ("M1", "M2", "M3", "M4"), "AGMB", ("nose", "jaw_angle", "gravity", "tail")])
def test_keypoints_are_found_however_they_are_named(style, names):
    channels = tuple(style.format(name, axis) for name in names for axis in "xy")
    assert members(fitted(replace(keypoints(mouse(0)), channels=channels))) == ([4], ())


def test_a_corner_may_be_tracked_wrongly_and_a_head_be_held_fast():
    fixed = np.array([[0, 0], [400, 0], [400, 400]]) + np.random.default_rng(0).normal(0, 0.5, (900, 3, 2))
    points = np.hstack([fixed, mouse(0)])
    points[::16, 0] = points[::16, 3]
    assert members(fitted(keypoints(points, ("a", "b", "c", *PARTS)))) == ([4], ())
    names = ("nose", "left_eye", "spout", "paw1", "paw2", "paw3", "paw4")
    assert len(fitted(keypoints(points, names)).used) == 14


def test_a_root_at_the_origin_stays_a_point():
    points = mouse(0) - mouse(0)[:, 2:3]
    preprocessing = fitted(keypoints(points))
    assert members(preprocessing) == ([4], ())
    assert preprocessing(keypoints(points)).values[:, 4].std() > 0


@pytest.mark.parametrize(
    "names",
    [
        PAIR,
        [f"{part.title()}_{i}" for i in (1, 2) for part in PARTS],
        [f"{colour} {part}" for colour in ("black", "white") for part in PARTS],
        None,
    ],
)
def test_two_animals_in_a_row_are_two_bodies(names):
    assert members(fitted(keypoints(np.hstack([mouse(0), mouse(1)]), names))) == ([4, 4], ())


def test_numbered_limbs_are_one_body_and_a_ball_is_none_of_it():
    assert members(fitted(keypoints(mouse(0), ("leg1_knee", "leg1_foot", "leg2_knee", "leg2_foot")))) == ([4], ())
    assert members(fitted(keypoints(np.hstack([mouse(0), mouse(1)[:, :1]]), (*PARTS, "ball")))) == ([4], ("ball",))


def test_each_animal_has_its_own_frame_and_what_lies_between_them_is_kept():
    def features(first, second):
        return dict(zip(TWO.features, TWO(keypoints(np.hstack([first, second]), PAIR)).values.T, strict=True))

    first, second = mouse(4), mouse(5)
    usual, apart = features(first, second), features(first, moved(second, 1, 90))
    together = features(moved(first, 2, -50, 7), moved(second, 2, -50, 7))
    for name, values in usual.items():
        np.testing.assert_allclose(together[name], values, atol=0.02)
        assert np.allclose(apart[name], values, atol=0.02) != ("neighbour" in name)
    distance = np.linalg.norm(first.mean(1) - second.mean(1), axis=1)
    assert np.corrcoef(1 / usual["rat1_neighbour1_nearness"], distance)[0, 1] > 0.97


def test_several_animals_stream_and_are_stored():
    rows = keypoints(np.hstack([mouse(4), mouse(5)]), PAIR).values
    stored = msgspec.json.decode(msgspec.json.encode(TWO), type=Preprocessing)
    stream = Preprocessor(stored)
    pieces = [stream.push(piece).values for piece in np.split(rows, [1, 2, 3, 50, 51, 400])]
    np.testing.assert_allclose(np.concatenate(pieces), Preprocessor(TWO).push(rows).values, atol=1e-4)


@pytest.mark.parametrize("second", [(0, 1, 0), (1, 0, 0), None], ids=["turned", "alike", "gyroscope"])
def test_sensors_that_are_named_after_limbs_are_no_body(second):
    values = imu(0) if second is None else np.hstack([imu(0)[:, :3], imu(1, gravity=second)[:, :3]])
    names = tuple(f"{limb}_{axis}" for limb in ("back", "thigh") for axis in "xyz")
    assert fitted(wearable(values, channels=names)).features == names
    assert "body_turning" in fitted(wearable(values, channels=names), positions="relative").features


def test_clips_ignore_zoom_and_glitches():
    clips = [mouse(seed, 40) for seed in range(12)]
    glitched = [clip.copy() for clip in clips]
    glitched[0][20, 1] = 1e6
    sound, hardy = (fit_clips([*map(keypoints, x)], ClipsConfig(), 16) for x in (clips, glitched))
    assert hardy.scale == pytest.approx(sound.scale, rel=0.02)
    np.testing.assert_allclose(sound(keypoints(2.5 * clips[1]), 16), sound(keypoints(clips[1]), 16), atol=1e-3)
    np.testing.assert_allclose(sound(keypoints(glitched[0]), 16), sound(keypoints(clips[0]), 16), atol=0.1)


def test_a_real_mouse_is_a_body_in_any_arena(real_data, tmp_path):
    with tarfile.open(real_data("suite.tar.xz")) as archive:
        member = next(member for member in archive if member.name.endswith("m7100_young.csv"))
        (tmp_path / "mouse.csv").write_bytes(archive.extractfile(member).read())
    (table,) = mc.read(tmp_path / "mouse.csv")
    preprocessing = fitted(table)
    assert (members(preprocessing), preprocessing.parts[0].individuals[0].body.up) == (([9], ()), 2)
    turned = (table.values.reshape(len(table), 9, 3) @ [[0, 10, 0], [-10, 0, 0], [0, 0, 10]] + 70).reshape(
        len(table), -1
    )
    found, expected = standardized(preprocessing, replace(table, values=turned), table)
    np.testing.assert_allclose(found, expected, atol=0.01)
