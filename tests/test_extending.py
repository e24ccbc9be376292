"""Models and datasets of a user's own, through the commands."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from own_files import gait_frame
from tiny import GAIT, MOTION_CODE, arguments, dataset_of, logged

import mocode_jax as mc
from mocode_jax.cli import main
from mocode_jax.config import load_config, resolve
from mocode_jax.datasets.gait import CHANNELS
from mocode_jax.settings import DataSize, Frames
from mocode_jax.settings.registry import DATASETS, MODELS
from mocode_jax.sweeps.plan import plan

ROOT = Path(__file__).parents[1]
SHORT = {key: value for key, value in GAIT.items() if not key.startswith("model.")}
LOADER = """
from pathlib import Path
import numpy as np
import mocode_jax as mc

Path("imported").touch()

def load(folder: Path, gain: float = 1.0, sides: tuple[str, ...] = ("left",), shape=np.sin):
    for file in sorted(folder.iterdir()):
        wave = shape(np.arange(200)[:, None] / [3, int(file.read_text())])
        yield mc.Table(file.name, gain * wave, [f"{sides[0]}_{x}" for x in "ab"], rate=20)
"""


@pytest.fixture
def new_process(monkeypatch):
    """Forgets the modules that have been named, as the next command would have."""
    monkeypatch.setattr(sys, "path", list(sys.path))

    def forget():
        for entries in (MODELS._entries, DATASETS._entries):
            for name in [name for name in entries if ":" in name]:
                del entries[name]
        sys.modules.pop("my_loader", None)
        Path("imported").unlink(missing_ok=True)

    yield forget
    forget()


@pytest.fixture
def loader(tmp_path, monkeypatch, new_process):
    monkeypatch.chdir(tmp_path)
    Path("my_loader.py").write_text(LOADER)
    Path("files").mkdir()
    for period in (5, 7):
        Path(f"files/wave{period}").write_text(str(period))
    return {"data.name": "my_loader:load", "data.folder": "files"}


@pytest.mark.parametrize("name", ["forecaster", "pendulums"])
def test_an_example_is_short(name):
    assert len((ROOT / f"examples/{name}.py").read_text().splitlines()) < 60


def test_the_example_model_trains_probes_reports_loads_and_sweeps(tmp_path, monkeypatch, new_process, capsys):
    monkeypatch.chdir(ROOT)
    settings = {**SHORT, "model.width": 8, "model.window": 4, "train.steps": 30, "train.log_every": 30}
    run, config = ["--workdir", str(tmp_path / "run")], ["--config", "examples/forecaster.toml"]
    assert main(["train", *config, *run, *arguments(settings)]) == 0
    first, last = logged(tmp_path / "run")
    assert last["error"] < 0.8 * first["error"]
    for command in ("probe", "report"):
        new_process()
        assert main([command, *run]) == 0
    assert "untrained model" in (tmp_path / "run/report.html").read_text()

    model, x = mc.load(tmp_path / "run"), np.random.default_rng(0).normal(20, 9, (2100, 6))
    batch = model.batch(x, force=True)
    assert model.config.model.horizon == 9
    whole = jax.jit(model.method.apply)(model.variables, batch.inputs, batch.valid)[0]
    np.testing.assert_allclose(model.embed(x, force=True), whole, atol=1e-4)
    assert main(["encode", *run, "--out", str(tmp_path), "tests/cases/headerless_forward_walk.csv"]) == 1
    assert "Forecaster, which has no codes" in capsys.readouterr().err

    grid = {**settings, "model.smoothness": [0, 30], "sweep.metric": "loss"}
    ranking = mc.sweep("examples/forecaster.toml", tmp_path / "sweep", grid)
    assert [entry.settings["model.smoothness"] for entry in ranking.entries] == [0, 30]
    assert str(ranking).startswith("Ranked by loss")


def test_the_example_dataset_and_a_next_token_model_on_its_codes(tmp_path, monkeypatch, new_process):
    monkeypatch.chdir(ROOT)
    model = mc.train("examples/pendulums.toml", tmp_path, {**MOTION_CODE, "data.seconds": 20})
    assert "pendulum_7, pendulum_8" in model.held_out
    assert model.config.train.weight_decay == 0.01  # from the base
    from examples import next_token

    bits, bigram, motion = next_token.main(tmp_path, steps=60)
    assert bits < 1.3 * bigram < np.log2(16)
    assert motion.shape == (500, 2)
    assert np.isfinite(motion).all()


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("data.gian=2", "unknown key data.gian with data.name=my_loader:load. Did you mean data.gain?"),
        ("data.gain=much", "data.gain=much is not possible"),
        ("data.shape=cos", "unknown key data.shape"),
        ("data.name=my_loader:laod", "defines no laod. Did you mean load?"),
        ("data.name=my_loader.py:load", "Leave out the .py"),
        ("data.name=their_loader:load", "there is no module their_loader"),
        ("model.name=my_loader:load", "is no model"),
        ("model.name=mocode_jax:CodeMethod", "must define apply, code_vectors, init, loss"),
    ],
)
def test_mistakes_in_keys_and_names_are_named(loader, word, message, capsys):
    assert main(["train", "--config", "recordings", *arguments(loader), word]) == 1
    assert message in capsys.readouterr().err


def test_a_function_gets_typed_settings_and_an_absent_one_is_named(loader):
    dataset = dataset_of(load_config("recordings", {**loader, "data.gain": "3", "data.sides": "[right,left]"}))
    assert dataset.train[0].channels == ("right_a", "right_b")
    assert dataset.train[0].values.max() == pytest.approx(3, abs=0.01)
    with pytest.raises(mc.MocodeError, match=r"data\.folder is not set"):
        load_config("recordings", {"data.name": "my_loader:load"})


def test_code_that_a_directory_names_is_imported_only_with_consent(loader, new_process, capsys):
    mc.train("recordings", "mine", {**MOTION_CODE, **loader})
    shutil.copytree("mine", "theirs")
    x = np.sin(np.arange(200)[:, None] / [3, 5])
    codes = mc.load("mine").encode(x)

    new_process()
    np.testing.assert_array_equal(mc.load("theirs").encode(x), codes)  # the model is ours, and needs no loader
    for words in (["report"], ["probe"], ["train", "--config", "demo_motion_code"]):
        assert main([*words, "--workdir", "theirs"]) == 1
        assert "mocode trust --workdir" in capsys.readouterr().err
    stored = json.loads(Path("theirs/config.json").read_text())
    Path("theirs/config.json").write_text(json.dumps(stored | {"model": {"name": "my_loader:Model"}}))
    with pytest.raises(mc.MocodeError, match=r"runs the code in .*my_loader\.py"):
        mc.load("theirs")
    assert main(["train", "--config", "demo_motion_code", "--workdir", "next", "train.init=theirs"]) == 1
    assert not Path("imported").exists()

    Path("theirs/config.json").write_text(json.dumps(stored))
    assert main(["trust", "--workdir", "theirs"]) == 0
    for run in ("theirs", "mine"):
        new_process()
        Path("files").rename(moved := f"files_of_{run}")
        assert len(mc.study(run, {"data.folder": moved}).timelines) == 2
        Path(moved).rename("files")

    Path("elsewhere").mkdir()  # another module of the same name is not the one that was trusted
    shutil.copy("my_loader.py", "elsewhere")
    command = [sys.executable, str(ROOT / "probe.py"), "--workdir", "../mine"]
    environment = {**os.environ, "JAX_PLATFORMS": "cpu"}
    result = subprocess.run(command, cwd="elsewhere", env=environment, capture_output=True, text=True)
    assert "mocode trust" in result.stderr
    assert not Path("elsewhere/imported").exists()


@mc.register_model("signs")
@dataclass(frozen=True)
class Signs(mc.CodeMethod):
    """The least that a model with codes can be."""

    def init(self, batch, key):
        return mc.Variables({"axes": jax.random.normal(key, (batch.inputs.shape[-1], 3))}, {})

    def loss(self, variables, batch, key, axis):
        return jnp.square(jnp.abs(batch.inputs @ variables.params["axes"]) - 1).mean(), ({}, None)

    def apply(self, variables, inputs, valid):
        return (inputs @ variables.params["axes"] > 0) @ jnp.array([1, 2, 4])

    def code_vectors(self, variables):
        return jnp.eye(8)

    def figures(self, variables, inputs):
        return {"my axes": Figure()}


def test_a_registered_model_with_codes_gets_groups_and_a_report_and_is_told_what_it_lacks(tmp_path):
    model = mc.train("demo_motion_code", tmp_path, {**SHORT, "model.name": "Signs"})
    x = dataset_of(model.config).held_out[0].values
    expected = (model.inputs(x) @ np.asarray(model.variables.params["axes"]) > 0) @ [1, 2, 4]
    np.testing.assert_array_equal(model.encode(x), expected)
    assert set(model.segment(x, 2)) <= {0, 1}
    page = mc.report(tmp_path, groups=2).read_text()
    assert all(f' id="{name}">' in page for name in ("model", "codes", "graph", "durations"))
    assert (tmp_path / "figures/my_axes.png").exists()
    with pytest.raises(mc.MocodeError, match="`decode`, which Signs does not define"):
        model.decode(expected)


def test_a_function_may_yield_clips_with_numbers_as_labels():
    @mc.register_dataset("strokes")
    def strokes():
        for i in range(8):
            yield mc.Table(f"s{i}", np.arange(9)[:, None] * [1, i], attributes={"label": i % 2, "subject": i // 2})

    dataset = dataset_of(load_config("clips", {"data.name": "strokes"}))
    assert dataset.classes == ("0", "1")
    assert [(clip.name, clip.label, len(clip)) for clip in dataset.held_out] == [("s0", 0, 32), ("s1", 1, 32)]


def test_settings_take_their_types_from_defaults_and_from_optional_annotations():
    @mc.register_dataset("typed")
    def typed(sizes=(1, 2), limit=None, names=["a"], span: "Frames | None" = None, x: "Unknown" = 1) -> "Unknown":  # noqa: B006
        raise NotImplementedError

    words = {"sizes": "[3,4]", "limit": "3", "names": "b,c", "span": "2s", "x": "5"}
    settings = {"data.name": "typed"} | {f"data.{key}": value for key, value in words.items()}
    data = resolve(settings, "", DataSize(10, 100, 0)).data
    assert (data.sizes, data.limit, data.names, data.span, data.x) == ((3, 4), 3, ["b", "c"], 20, 5)
    assert resolve(settings | {"data.span": "None"}, "").data.span is None


def test_a_data_frame_keeps_its_names_and_its_column_of_labels_is_no_channel(tmp_path):
    @mc.register_dataset("frames")
    def frames():
        for i in range(2):
            frame = gait_frame(i, 12).drop(columns="activity").assign(y=lambda x: x.index // 100 % 2)
            yield mc.Table(i, frame.iloc[:, :: 1 - 2 * i], attributes={"subject": pd.NA})

    settings = {**MOTION_CODE, "data.name": "frames", "data.label_column": "y", "data.force": True}
    model = mc.train("recordings", tmp_path / "run", settings)
    assert (model.channels, dataset_of(model.config).classes) == (CHANNELS, ("0", "1"))
    del DATASETS._entries["frames"]  # as in a process that has not registered it
    mc.load(tmp_path / "run").save(tmp_path / "copy")
    assert json.loads((tmp_path / "copy/config.json").read_text())["data"]["name"] == "frames"


def test_a_sweep_tells_trials_apart_when_a_default_of_ones_own_has_changed(tmp_path):
    def trial(default):
        @mc.register_dataset("changing")
        def changing(size: int = default):
            raise NotImplementedError

        return plan([{"data.name": "changing"}], "", tmp_path)[0].workdir.path

    assert trial(8) == trial(8) != trial(32)
