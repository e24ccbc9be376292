import json
import logging
import re
import shutil
import statistics

import pandas as pd
import pytest
from tiny import GAIT, arguments, assert_trees_close, contents, logged

import mocode_jax as mc
from mocode_jax.cli import main
from mocode_jax.config import resolve
from mocode_jax.sweeps.grid import expand, trial_settings
from mocode_jax.sweeps.ranking import Outcome, rank
from mocode_jax.training import devices as devices_module
from mocode_jax.training.devices import Devices
from mocode_jax.training.hparams import static_keys

GRID = ["seed=[0,1]", "train.learning_rate=[0.003,0.001,1e30]"]
CLIPS = {"model.snippet_capsules": 2, "model.segment_capsules": 5, "train.frames": 16, "data.count": 40}
CLIPS |= {"train.steps": 3, "train.batch": 4, "train.log_every": 1}


def command(workdir, *more):
    return ["sweep", "--config", "demo_motion_code", "--workdir", str(workdir), *arguments(GAIT), *GRID, *more]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    """Six trials on four devices: two groups of two devices, with three trials on each."""
    root, traced, trace = tmp_path_factory.mktemp("sweep"), [], devices_module.on_one_device
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices_module, "on_one_device", lambda *given: traced.append(given[1:4]) or trace(*given))
        assert main(command(root)) == 0
    assert traced == [(2, 2, 6)]
    return root


def test_a_trial_is_an_ordinary_run_and_agrees_with_it(swept, tmp_path):
    table = pd.read_csv(swept / "results.csv")
    trial = swept / table[table["train.learning_rate"] == 0.001]["trials"].item().split()[1]
    alone = mc.train(
        "demo_motion_code", tmp_path, {**GAIT, "seed": 1, "train.learning_rate": 0.001, "data.split": "validation"}
    )
    assert mc.load(trial).config == alone.config
    assert_trees_close(logged(trial), logged(tmp_path), 2e-4)
    assert_trees_close(mc.load(trial).variables, alone.variables, 5e-4)


def test_diverging_trials_are_marked_and_the_rest_ranked_beside_baselines(swept):
    table = pd.read_csv(swept / "results.csv")
    assert table["diverged"].tolist() == [0, 0, 2]
    assert table["accuracy"][:2].is_monotonic_decreasing
    scores = [
        json.loads((swept / name / "outcome.json").read_text())["scores"]["accuracy"]
        for name in table["trials"][0].split()
    ]
    assert table.loc[0, ["accuracy", "accuracy_deviation"]].tolist() == pytest.approx(
        [statistics.mean(scores), statistics.stdev(scores)], abs=1e-3
    )
    assert re.search(r"validation.*2 diverged.*untrained model.*raw inputs", (swept / "results.txt").read_text(), re.S)
    assert (swept / "results.png").read_bytes().startswith(b"\x89PNG")


def test_a_finished_trial_never_runs_again(swept, monkeypatch):
    before = contents(swept / "trials")
    monkeypatch.setattr("mocode_jax.training.loop.run", None)
    assert main(command(swept)) == 0
    assert contents(swept / "trials") == before


def test_other_probe_settings_score_again_and_other_data_is_refused(swept, tmp_path, capsys):
    copy = shutil.copytree(swept, tmp_path / "copy")
    before = {path: content for path, content in contents(copy).items() if "checkpoints" in path.parts}
    assert main(command(copy, "probe.context=2")) == 0
    bases = [
        {json.loads(file.read_text())["basis"] for file in root.glob("trials/*/outcome.json")} for root in (swept, copy)
    ]
    assert bases[0] < bases[1]  # the diverged trials keep theirs
    assert before.items() <= contents(copy).items()
    for file in copy.glob("trials/*/data.json"):
        file.write_text(file.read_text().replace("generated", "other"))
    assert main(command(copy)) == 1
    assert "different training recordings" in capsys.readouterr().err


def test_the_jobs_of_an_array_take_every_trial_once(tmp_path, monkeypatch):
    taken = []
    monkeypatch.setattr(
        "mocode_jax.sweeps.sweeping._run", lambda group, *_: taken.append([trial.workdir.path.name for trial in group])
    )
    for job in range(5):
        assert main(command(tmp_path, "model.width=[8,16]", "--share", f"{job}/5")) == 0
    assert len({name for group in taken for name in group}) == sum(map(len, taken)) == 12
    assert len(taken) == 6  # only one job has two shapes
    assert "2 unfinished" in (tmp_path / "results.txt").read_text()


def test_mcae_trials_in_waves_agree_with_a_run_alone(tmp_path, one_device, caplog):
    with caplog.at_level(logging.INFO, "mocode_jax"):
        ranking = mc.sweep("t20_paper", tmp_path / "all", {**CLIPS, "model.loss.sparsity": [0.0, 0.1, 5.0]}, stack=2)
    assert re.findall(r"(\d) trials on", caplog.text) == ["2", "1"]
    (trial,) = next(entry.trials for entry in ranking.entries if entry.settings == {"model.loss.sparsity": 5.0})
    mc.train("t20_paper", tmp_path / "one", {**CLIPS, "model.loss.sparsity": 5.0})
    assert_trees_close(logged(tmp_path / "all" / trial), logged(tmp_path / "one"), 1e-3)


@pytest.mark.parametrize(
    ("batch", "trials", "layout"),
    [
        (4, 1, (1, 4, 1)),
        (4, 2, (2, 2, 1)),
        (4, 8, (4, 1, 2)),
        (4, 3, (1, 4, 3)),
        (3, 1, (4, 1, 1)),
        (4, 100, (4, 1, 7)),
    ],
)
def test_devices_divide_between_trials_and_data(batch, trials, layout):
    devices = Devices(batch, trials, stack=8)
    assert (devices.submeshes, devices.size, devices.stacked) == layout


def test_a_random_search_stays_in_range_and_keeps_its_earlier_samples():
    settings = {"seed": "[0, 1]", "a": "loguniform(1e-4,1e-2)", "b": "integer(1,3)"}
    few, many = (expand({"data.name": "gait", **settings, "sweep.samples": samples}) for samples in ("3", 200))
    assert many[:6] == few
    assert {trial["b"] for trial in many} == {1, 2, 3}
    assert 1e-4 <= min(rates := [trial["a"] for trial in many]) < max(rates) <= 1e-2
    assert statistics.median(rates) == pytest.approx(1e-3, rel=0.4)


def test_the_ablation_has_the_slides_eleven_rows_in_nine_programs():
    configs = [resolve(settings, "") for settings in trial_settings("t20_ablation", None)[0]]
    assert (len(set(configs)), len({repr([c.select()[key] for key in static_keys(c)]) for c in configs})) == (33, 9)


def test_a_setting_with_a_diverged_seed_does_not_win_by_it():
    outcomes = [Outcome({"accuracy": 99}), Outcome({}, "boom"), Outcome({"accuracy": 50}), Outcome({"accuracy": 60})]
    ranking = rank({str(i): ({"seed": i % 2, "rate": i // 2}, outcome) for i, outcome in enumerate(outcomes)})
    assert (ranking.best, ranking.entries[0].mean("accuracy")) == ("2", 55)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("data.split=test", "must not see the test data"),
        ("model.heads=[2,3]", "multiple of model.heads=3"),
        ("model.codes=[8,", "lacks its closing bracket"),
        ("train.clip=uniform(0,1)", "needs both sweep.samples"),
        ("probe.context=[5,9]", "one value each"),
        (f"model.codes={list(range(2, 2000))}", "more than 10,000 trials"),
    ],
    ids=range(6),
)
def test_mistakes_are_named_before_any_trial_runs(tmp_path, capsys, word, message):
    assert main(command(tmp_path / "new", word)) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "new").exists()
