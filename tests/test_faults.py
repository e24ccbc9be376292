"""Glitches, and recordings with other units or faulty sensors."""

import tarfile
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from animals import IMU, imu, keypoints, mouse, wearable
from hypothesis import given, settings
from hypothesis import strategies as st

import mocode_jax as mc
from mocode_jax.data.checks.faults import check_training, fit_reference, prepare_checked
from mocode_jax.data.checks.sensors import SensorReference
from mocode_jax.data.preprocessing.fitting import fit_preprocessing
from mocode_jax.data.preprocessing.glitches import plausible_range
from mocode_jax.datasets.folder import RecordingsConfig

seeds = st.integers(0, 2**32 - 1)
ACC, GYRO = slice(3), slice(3, 6)


def checker(tables):
    preprocessing = fit_preprocessing(tables, RecordingsConfig())
    reference = fit_reference(list(map(preprocessing, tables)), preprocessing)
    reference = msgspec.json.decode(msgspec.json.encode(reference), type=SensorReference | None)
    return lambda table: prepare_checked(table, preprocessing, reference)[1]


TRAIN = [wearable(imu(seed), f"walk{seed}") for seed in range(6)]
fault_of = checker(TRAIN)


def changed(columns, change, rows=slice(None), seed=9):
    values = imu(seed)
    values[rows, columns] = change(values[rows, columns])
    return values


@given(seeds, st.sampled_from([1e3, -9999, 1e6, 1e30]), st.sampled_from([1, 3, 40]), st.booleans())
def test_glitches_lie_outside_the_range_and_leave_it_as_it_was(seed, size, count, alike):
    rng = np.random.default_rng(seed)
    values = rng.normal(1, 0.3, 3000).astype("f")
    sound, at = plausible_range(values), 2 * rng.choice(1500, count, replace=False)
    values[at] = size * (1 if alike else rng.uniform(1, 2, count))
    low, high = plausible_range(values)
    assert np.flatnonzero((values < low) | (values > high)).tolist() == sorted(at)
    assert high - low == pytest.approx(sound[1] - sound[0], rel=0.3)


@pytest.mark.parametrize("kind", ["burst", "bursts", "ringing", "dropouts", "switch", "constant"])
def test_glitches_that_last_do_not_widen_the_range(kind):
    rng, rows = np.random.default_rng(0), np.arange(20_000)
    sound = {"switch": rows // 70 % 2 * 1.0, "constant": 0.0 * rows}.get(kind, rng.normal(1, 0.3, 20_000))
    at, glitches = {
        "burst": (rows // 200 == 7, rng.uniform(-1000, 1000, 20_000)),
        "bursts": (rows % 2000 < 30, rng.uniform(-32_768, 32_767, 20_000)),
        "ringing": (rows < 20, 1e6 * 0.5 ** np.minimum(rows, 20)),
        "dropouts": (rows % 500 < 50, -999),
    }.get(kind, (rows == 9, 65_535))
    assert plausible_range(np.where(at, glitches, sound)) == pytest.approx(plausible_range(sound), rel=0.2)


@pytest.mark.parametrize("kind", ["heavy tail", "switch", "noisy trigger", "converter", "states"])
def test_rare_values_that_are_real_lie_inside(kind):
    rng, pulse = np.random.default_rng(0), np.arange(20_000) % 5000 < 10
    values = {
        "heavy tail": rng.standard_t(4, 20_000),
        "switch": 1.0 * pulse,
        "noisy trigger": 5 * pulse + rng.normal(0, 0.01, 20_000),
        "converter": np.where(np.arange(20_000) % 50 < 15, 1023, rng.integers(0, 3, 20_000)),
        "states": np.where(pulse, 50, np.arange(20_000) // 7000),
    }[kind]
    low, high = plausible_range(values)
    assert low <= values.min()
    assert values.max() <= high


@pytest.mark.parametrize("rate", [50, 15])
def test_a_glitch_in_training_harms_only_its_own_frame(rate):
    glitched = wearable(changed(0, lambda x: 1e6, 1000, seed=0))
    found, expected = (fit_preprocessing([t], RecordingsConfig(resample=rate))(t).values for t in (glitched, TRAIN[0]))
    assert np.count_nonzero(np.abs(found - expected) > 1e-5) <= 2
    assert found[:, 0].std() == pytest.approx(expected[:, 0].std(), rel=0.01)


FAULTS = {
    "m/s²": (changed(ACC, lambda x: 9.81 * x), "acc_x, acc_y, acc_z are dead or in other units"),
    "small": (changed(ACC, lambda x: x / 9.81), "acc_x, acc_y, acc_z are dead or in other units"),
    "degrees": (
        changed(GYRO, np.degrees),
        "gyro_x, gyro_y, gyro_z are dead or in other units: about [56]. times as large",
    ),
    "radians": (
        changed(GYRO, np.radians),
        "gyro_x, gyro_y, gyro_z are dead or in other units: about [456]. times as small",
    ),
    "one axis": (changed(1, lambda x: 9.81 * x), "acc_y is dead or in other units"),
    "sensors swapped": (
        imu(9)[:, [3, 4, 5, 0, 1, 2]],
        "acc_x, acc_y, acc_z and gyro_x, gyro_y, gyro_z seem to be swapped",
    ),
    "axes swapped": (imu(9)[:, [1, 0, 2, 3, 4, 5]], "acc_x and acc_y seem to be swapped"),
    "stuck": (changed(4, lambda x: x[0]), "gyro_y is stuck"),
    "stuck later": (changed(2, lambda x: x[0], slice(1500, None)), "acc_z is stuck"),
    "zeros": (changed(GYRO, lambda x: 0), "gyro_x, gyro_y, gyro_z are stuck"),
    "empty": (changed(5, lambda x: np.nan), "gyro_z is stuck or missing"),
    "noise": (
        changed(GYRO, lambda x: np.random.default_rng(0).normal(0, 0.003, x.shape)),
        "gyro_x, gyro_y, gyro_z are dead",
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_named_with_its_channels_in_a_new_file_and_among_the_training_files(name):
    values, message = FAULTS[name]
    with pytest.raises(mc.MocodeError, match=f"^{message}"):
        raise mc.MocodeError(fault_of(wearable(values)))
    tables = [*TRAIN, wearable(values, "odd")]
    preprocessing = fit_preprocessing(tables, RecordingsConfig())
    with pytest.raises(mc.MocodeError, match=rf"^odd: {message}.*\n.*data\.force"):
        check_training(tables, list(map(preprocessing, tables)), preprocessing)


@settings(max_examples=20)
@given(seeds, st.sampled_from([1, 5, 90]), st.booleans())
def test_another_person_is_no_fault_and_nor_is_lying_still(seed, seconds, active):
    lying = np.random.default_rng(seed).normal(size=3)
    values = imu(seed, seconds, active, (1, 0, 0) if active else lying / np.linalg.norm(lying))
    assert fault_of(wearable(values)) == ""
    assert active or fault_of(wearable(np.tile(values[0], (500, 1)))) == ""


@pytest.mark.parametrize(("sound", "odd"), [(2, 1), (3, 3)])
def test_a_folder_of_two_units_is_refused_however_it_is_divided(sound, odd):
    tables = TRAIN[:sound] + [wearable(changed(GYRO, np.degrees, seed=i), f"odd{i}") for i in range(9, 9 + odd)]
    preprocessing = fit_preprocessing(tables, RecordingsConfig())
    with pytest.raises(mc.MocodeError, match=r"^odd\d+: gyro_x, gyro_y, gyro_z are dead or in other units"):
        check_training(tables, list(map(preprocessing, tables)), preprocessing)


def test_another_vertical_is_named():
    def upright(seed):
        return np.dstack([mouse(seed, 2400), np.tile([1, 4, 5, 0], (2400, 1))])

    check, points = checker([keypoints(upright(seed)) for seed in range(2)]), upright(9)
    assert check(keypoints(points)) == ""
    assert "vertical seems to be y" in check(keypoints(points[..., [0, 2, 1]]))
    assert "vertical seems to be −z" in check(keypoints(points * [1, 1, -1]))
    assert "z is the same" in check(keypoints(points * [1, 1, 0]))


def test_a_switch_that_stays_off_and_a_short_dropout_are_no_faults():
    def with_switch(values, used):
        return wearable(np.c_[values, used * (values[:, 0] > 1.1)], channels=(*IMU, "heel"))

    assert checker([with_switch(imu(seed), 1) for seed in range(6)])(with_switch(imu(9), 0)) == ""
    assert fault_of(wearable(changed(GYRO, lambda x: 0, slice(500, 600)))) == ""


def test_a_stuck_or_swapped_keypoint_is_named_and_another_zoom_is_no_fault():
    check, points = checker([keypoints(mouse(seed, softness=0.1)) for seed in range(3)]), mouse(9, 2400, softness=0.1)
    assert check(keypoints(100 * points)) == ""
    assert "as far apart as in training" in check(keypoints(points[:, [0, 3, 2, 1]]))
    points[:, 0] = points[0, 0]
    assert "nose_x is stuck" in check(keypoints(points))


def test_untouched_files_of_hugadb_pass_with_their_amplified_and_saturated_sensors(real_data, tmp_path):
    with tarfile.open(real_data("hugadb.tar.xz")) as archive:
        for member in archive:
            if member.name.endswith(tuple(f"_0{take}.txt" for take in "026")):
                (tmp_path / member.name.rpartition("/")[2]).write_bytes(archive.extractfile(member).read())
    tables = [mc.read(file)[0] for file in sorted(tmp_path.iterdir())]
    check = checker([table for table in tables if int(table.attributes["subject"]) > 5])
    assert [fault for table in tables if (fault := check(table))] == []
    foot_for_thigh = tables[0].values[:, np.r_[12:18, 6:12, :6, 18:36]]
    assert "swapped" in check(replace(tables[0], values=foot_for_thigh))
