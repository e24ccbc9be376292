import re
from pathlib import Path

import pytest

from mocode_jax import MocodeError
from mocode_jax.config import load_config, resolve
from mocode_jax.settings.fields import flatten
from mocode_jax.settings.files import PRESETS, parse_overrides, presets
from mocode_jax.sweeps.grid import trial_settings


@pytest.mark.parametrize("name", presets())
def test_a_preset_says_what_it_is_for_round_trips_and_is_documented(name):
    assert (PRESETS / f"{name}.toml").read_text().startswith("# ")
    config = resolve(trial_settings(name, None)[0][0], name)
    assert resolve(flatten(config), "stored") == config
    manual = (Path(__file__).parents[1] / "docs" / "configuration.md").read_text()
    assert [word for word in (name, *flatten(config)) if f"`{word}`" not in manual] == []


def test_overrides_take_their_type_from_the_schema(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = "train.steps=1e3 train.learning_rate=1e-4 model.restriction.enabled=False data.source=2024 data.version=1"
    config = load_config("hugadb_small", parse_overrides([*words.split(), "train.dtype=BFloat16", "seed=1_0"]))
    assert (config.train.steps, config.train.learning_rate, config.train.dtype) == (1000, 1e-4, "bfloat16")
    assert (config.model.restriction.enabled, config.data.version) == (False, "1")
    assert config.seed == 10
    assert config.data.source == str(tmp_path / "2024")


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("train.stpes=3", "unknown key train.stpes. Did you mean train.steps?"),
        ("train.lr=1", "Did you mean train.learning_rate?"),
        ("steps=3", "Did you mean train.steps?"),
        ("model.learning_rate=3", "Did you mean train.learning_rate?"),
        ("train.steps=0", "train.steps=0 is not possible. Expected int >= 1"),
        ("train.steps=2.5", "train.steps=2.5 is not possible"),
        ("train.learning_rate=nan", "train.learning_rate=nan is not possible"),
        ("train.learning_rate=inf", "train.learning_rate=inf is not possible"),
        ("train.dtype=float16", "Choose from bfloat16, float32"),
        ("train.frames=1000000000", "must be at most 16,777,216"),
        ("model.heads=5", "model.width=32 must be a multiple of model.heads=5"),
        ("data.name=hugabd", "data.name=hugabd is not possible. Choose from clips, gait, hugadb"),
        ("model.kernel=3", "unknown key model.kernel with model.name=motion_code"),
        ("train.steps", "Write key=value"),
    ],
)
def test_mistakes_are_named(word, message):
    with pytest.raises(MocodeError, match=re.escape(message)):
        load_config("demo_motion_code", parse_overrides([word]))


@pytest.mark.parametrize(
    ("preset", "word", "message"),
    [
        ("t20_paper", "model.snippet_length=5", "train.frames=32 must be a multiple of model.snippet_length=5"),
        ("t20_paper", "data.name=gait", "model.name=mcae does not learn from long recordings"),
        ("t20_lstm", "train.batch=1", "at least 2"),
        ("ntu60_paper", "data.protocol=setup", "must be subject or view"),
    ],
)
def test_settings_that_do_not_go_together_are_named(preset, word, message):
    with pytest.raises(MocodeError, match=message):
        load_config(preset, parse_overrides([word]))


def test_files_are_read_and_their_mistakes_named(tmp_path):
    file = tmp_path / "mine.toml"
    file.write_bytes(b'\xef\xbb\xbf[data]\r\nname = "gait"\r\n[model]\r\nwidth = 16\r\n')
    assert load_config(file).model.width == 16
    for text, message in [("[data", "not TOML"), ("", "data.name is not set"), ('data.name="gait"\nsede=1', "seed")]:
        file.write_text(text)
        with pytest.raises(MocodeError, match=rf"mine\.toml.*{message}"):
            load_config(file)
    with pytest.raises(MocodeError, match="Did you mean hugadb_small"):
        load_config("hugadb_smal")


def test_another_model_drops_the_keys_that_a_preset_sets_for_the_model_of_its_base():
    assert load_config("demo", {"model.name": "motion_code"}).model.width == load_config("demo").model.width == 32
