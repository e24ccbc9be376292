"""Fitting to a user's recordings, and using the model."""

import gc
import shutil

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from own_files import OWN, gait_frame, stretches, write_gait
from test_segments import means_by_loop
from tiny import arguments, contents

import mocode_jax as mc
from mocode_jax.api.fitting import _tables
from mocode_jax.cli import main
from mocode_jax.datasets.gait import CHANNELS
from mocode_jax.io.hints import Hints

NEW = gait_frame(9, 45)
X = NEW[list(CHANNELS)].to_numpy()


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("own")
    source = write_gait(home / "source", labels=False)
    assert (
        main(
            [
                "train",
                "--config",
                "recordings_motion_code",
                "--workdir",
                str(home / "run"),
                f"data.source={source}",
                *arguments(OWN),
            ]
        )
        == 0
    )
    return home


@pytest.fixture(scope="module")
def model(home):
    return mc.load(home / "run")


def run(home, command, out, *words):
    return main([command, "--workdir", str(home / "run"), "--out", str(out), *map(str, words)])


def test_channels_are_matched_by_name_in_every_form(model, tmp_path):
    expected, shuffled = model.encode(X), NEW[NEW.columns[::-1]].rename(columns=str.upper).assign(extra=0.5)
    shuffled.to_csv(tmp_path / "a.csv", sep=";", decimal=",")
    assert len(np.unique(expected)) > 10
    for codes in (
        model.encode(shuffled),
        model.encode(tmp_path / "a.csv"),
        model.encode(X[:, ::-1], channels=CHANNELS[::-1]),
    ):
        np.testing.assert_array_equal(codes, expected)
    np.testing.assert_array_equal(model.encode(X[:2]), expected[:2])
    with pytest.raises(mc.MocodeError, match="no channel left_hip"):
        model.encode(NEW.drop(columns="left_hip"))


def test_another_rate_gives_one_code_for_each_row(model):
    codes = model.encode(np.repeat(X, 3, axis=0)[2:], rate=90)
    np.testing.assert_array_equal(codes, np.repeat(model.encode(X), 3)[:-2])
    assert model.decode(codes, rate=90).shape == (len(codes), 6)


@settings(max_examples=8)
@given(st.integers(0, 2**32 - 1), st.booleans())
def test_a_stream_gives_the_offline_codes(model, seed, timed):
    rng, x = np.random.default_rng(seed), X.copy()
    x[rng.random(x.shape) < 0.05], x[300:340] = np.nan, np.nan
    times = rng.choice([0, 0.02, 0.04, 5], len(x), p=[0.05, 0.5, 0.445, 0.005]).cumsum() if timed else None
    stream, cuts = model.stream(), np.sort(np.r_[rng.integers(len(x) - 400, size=25), 0:9, 5])
    pieces = [
        stream.push(x[a:b], times[a:b] if timed else None) for a, b in zip([0, *cuts], [*cuts, len(x)], strict=True)
    ]
    offline = model.encode(x, times=times)
    assert np.mean(np.concatenate(pieces) == offline) > 0.997
    assert offline[339] == -1


def test_a_refused_push_changes_nothing(model):
    stream = model.stream(channels=CHANNELS[::-1])
    first = stream.push(X[0, ::-1])
    for rows, times in ((X[1:3, :5], None), (X[1:3], [0.1]), (X[1], [-9])):
        with pytest.raises(mc.MocodeError, match="Expected"):
            stream.push(rows, times)
    named = [stream.push(rows) for rows in (NEW[1:5], NEW.iloc[5], NEW.iloc[6].to_dict(), X[7:9, ::-1])]
    np.testing.assert_array_equal(np.concatenate([first, *named]), model.encode(X[:9]))


def test_details_agree_with_the_codes(model):
    encoding = model.encode(X, details=True)
    nearest = np.linalg.norm(encoding.latents[:, None] - model.codebook, axis=2).argmin(1)
    assert np.mean(nearest == encoding.codes) > 0.998
    expected = means_by_loop(encoding.latents[None], encoding.codes[None], encoding.codes[None] >= 0)[0]
    np.testing.assert_allclose(encoding.segment_means, expected, atol=1e-5)
    assert encoding.keyframes.shape == (len(X),)


def test_decoding_explains_most_of_a_new_recording_in_its_units(model):
    decoded = model.decode(model.encode(X))
    assert 1 - np.square(decoded - X).mean(0).sum() / X.var(0).sum() > 0.7
    np.testing.assert_allclose(model.preprocessed(X), X, atol=1e-4)
    assert np.isnan(model.decode([3, -1, 3])).any(1).tolist() == [False, True, False]
    with pytest.raises(mc.MocodeError, match="from 0 to 31"):
        model.decode([32])


def test_encode_writes_a_file_each_whatever_else_is_given(home, model, tmp_path):
    NEW.assign(time=NEW["time"] + 100).to_csv(tmp_path / "new.csv", index=False)
    assert run(home, "encode", tmp_path / "one", tmp_path / "new.csv") == 0
    assert (
        run(
            home,
            "encode",
            tmp_path / "all",
            home / "source",
            tmp_path / "new.csv",
            "--keyframes",
            "--latents",
            "--means",
        )
        == 0
    )
    one, among = (pd.read_csv(tmp_path / folder / "new.csv") for folder in ("one", "all"))
    assert list(one) == ["frame", "time", "code"]
    assert one.equals(among.drop(columns="keyframe"))
    np.testing.assert_allclose(one["time"], NEW["time"] + 100)
    np.testing.assert_array_equal(one["code"], model.encode(X))
    assert np.load(tmp_path / "all/new.means.npy").shape == (len(X), 16)
    assert len(list((tmp_path / "all").iterdir())) == 15


def test_encode_never_overwrites_a_recording(home, tmp_path, capsys):
    a, b = write_gait(tmp_path / "a", [1]), write_gait(tmp_path / "b", [1])
    before = contents(tmp_path)
    for out, files, message in (
        (a, [a], "would overwrite an input"),
        (b, [a], "is not a file of codes"),
        (tmp_path / "c", [a, b], "would both be written"),
    ):
        assert run(home, "encode", out, *files) == 1
        assert message in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_bad_file_is_named_and_the_rest_are_encoded(home, tmp_path, capsys):
    source = write_gait(tmp_path / "in", [1])
    (source / "empty.csv").touch()
    NEW.assign(left_knee=np.nan).to_csv(source / "lost.csv", index=False)
    assert run(home, "encode", tmp_path / "out", source) == 1
    errors = capsys.readouterr().err
    assert "empty.csv is empty" in errors
    assert "lost.csv: left_knee is stuck or missing" in errors
    assert sorted(file.name for file in (tmp_path / "out").iterdir()) == ["walk1.csv"]


def test_segment_needs_neither_the_data_nor_retraining(home, tmp_path):
    moved = shutil.copytree(home / "run", tmp_path / "run")
    (moved / "config.json").write_text((moved / "config.json").read_text().replace('source",', 'gone",', 1))
    NEW.to_csv(tmp_path / "new.csv", index=False)
    for groups in (3, 6):
        assert run(tmp_path, "segment", tmp_path / "out", "--groups", groups, tmp_path / "new.csv") == 0
    table = pd.read_csv(tmp_path / "out/new.csv")
    assert list(table) == ["frame", "time", "code", "group"]
    with pytest.raises(mc.MocodeError, match="would lose its column group"):
        mc.encode(moved, tmp_path / "new.csv", tmp_path / "out")
    assert pd.crosstab(table["group"], NEW["activity"]).max(axis=1).sum() > 0.6 * len(X)
    assert np.count_nonzero(np.diff(table["group"])) < 15
    np.testing.assert_array_equal(mc.load(home / "run").segment(X, 6), table["group"])


def test_labels_can_come_after_training(home, tmp_path):
    with pytest.raises(mc.MocodeError, match="must both have labels"):
        mc.probe(home / "run")
    pd.concat([stretches(gait_frame(i)).assign(recording=f"walk{i}") for i in range(1, 5)]).to_csv(tmp_path / "l.csv")
    results = mc.probe(
        shutil.copytree(home / "run", tmp_path / "run"), {"data.labels": tmp_path / "l.csv", "probe.context": "0.5s"}
    )
    scores = {name: row.scores["label_free"]["accuracy"] for name, row in results.features.items()}
    assert scores["trained model"] > scores["one group"] + 20
    assert "has seen the scored recordings" in results.caveat


def test_fit_on_arrays_is_training_on_their_files(home, model, tmp_path):
    arrays = {f"walk{i}": gait_frame(i)[list(CHANNELS)].to_numpy() for i in range(1, 5)}
    fitted = mc.fit(arrays, rate=30, channels=CHANNELS, config="recordings_motion_code", overrides=OWN)
    np.testing.assert_array_equal(fitted.encode(NEW), model.encode(X))
    fitted.save(tmp_path / "kept")
    scratch = fitted.workdir.path
    del fitted
    gc.collect()
    assert not scratch.exists()
    assert len(mc.study(tmp_path / "kept").timelines) == 4
    with pytest.raises(mc.MocodeError, match="holds other recordings"):
        mc.fit(X, rate=30, workdir=tmp_path / "kept")


def test_clips_from_training_to_features(tmp_path):
    rng, source = np.random.default_rng(0), tmp_path / "clips"
    source.mkdir()
    for i in range(12):
        t = np.linspace(0, 3, 20 + i)
        x, y = (np.cos(t), np.sin(t)) if i % 2 else (t, 0 * t)
        pd.DataFrame({"x": 90 * x + rng.normal(0, 300), "y": 90 * y, "label": ["line", "arc"][i % 2]}).to_csv(
            source / f"c{i}.csv", index=False
        )
    sizes = {"model.snippet_capsules": 2, "model.segment_capsules": 5, "train.steps": 3, "train.frames": 16}
    model = mc.fit(source, config="clips", workdir=tmp_path / "run", overrides=sizes)
    assert model.config.train.batch == 8
    assert mc.probe(tmp_path / "run").features["raw inputs"].scores["linear"]["accuracy"] == 100
    (file,) = mc.encode(tmp_path / "run", source / "c1.csv", tmp_path / "out")
    clip = pd.read_csv(source / "c1.csv")[["x", "y"]].to_numpy()
    np.testing.assert_allclose(pd.read_csv(file).iloc[:, 1:], model.embed([clip + 1000]), atol=1e-4)
    assert 'id="model"' in mc.report(tmp_path / "run").read_text()
    assert model.predict([clip, np.c_[np.arange(30.0), np.zeros(30)] * 9]).tolist() == ["arc", "line"]
    (file,) = mc.predict(tmp_path / "run", source / "c2.csv", tmp_path / "labels")
    assert pd.read_csv(file)[["clip", "label"]].to_numpy().tolist() == [["c2", "line"]]


@pytest.mark.parametrize(
    ("shape", "channels", "count"),
    [
        ((200, 128, 3), None, None),
        ((100, 128, 3), None, None),
        ((200, 128, 3), "xyz", 200),
        ((200, 128, 6), None, 200),
        ((5, 900, 3), None, 5),
        ((900, 17, 3), None, 1),
        ((900, 2, 17, 3), None, 1),
    ],
)
def test_an_array_is_one_recording_or_several_only_where_that_is_plain(shape, channels, count):
    rng = np.random.default_rng(0)
    array = rng.normal(size=shape).cumsum(0 if count == 1 else 1)
    if count:
        assert len(_tables(array, False, channels, Hints())) == count
    else:
        with pytest.raises(mc.MocodeError, match=r"\[array\] for one, or list\(array\) for several"):
            mc.fit(array, rate=50)
