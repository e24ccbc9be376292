"""The tutorial for wearables: from a few labels to scores by subject, streams, ONNX and scikit-learn."""

import json
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import LeaveOneGroupOut, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from tiny import RESIDUAL
from tutorials import ROOT, example, follow

import mocode_jax as mc
from mocode_jax.cli import main
from mocode_jax.evaluation.stored import read_results
from mocode_jax.inference.delayed import online_classifier

SECONDS, PHONES = 50, example("make_phones.py")
NEW, DOING = PHONES["person"](8, 70)
X = NEW[PHONES["CHANNELS"]].to_numpy(np.float32)
GAPPY = np.where((np.arange(len(X)) // 51 == 20)[:, None], np.nan, X)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("wearables")
    (home / "printed").write_text(follow("tutorial-wearables.md", home, SECONDS)["probe"])
    return home


@pytest.fixture(scope="module")
def model(home):
    return mc.load(home / "runs/phones")


def streamed(model, x, pieces=1, **options):
    stream = model.stream(**options)
    return np.concatenate([*map(stream.push, np.array_split(x, pieces)), stream.flush()])


def test_two_minutes_of_labels_label_the_rest(home, model):
    labels = pd.read_csv(home / "phones_labels.csv")
    assert (labels.stop - labels.start).sum() == pytest.approx(120)
    assert (pd.read_csv(home / "labels/p3.csv").label == PHONES["person"](3, SECONDS)[1]).mean() > 0.85
    assert (model.predict(X) == DOING).mean() > 0.85
    assert "each of 8 subjects out in turn, without retraining the encoder" in (home / "printed").read_text()
    scores = read_results(model.workdir).by_subject
    assert [*scores.subjects] == [f"p{i}" for i in range(8)]
    assert sum(x["rows"] for x in scores.classes.values()) == scores.pooled["rows"] == pytest.approx(120 * 50, abs=32)
    assert scores.pooled["macro_recall"] == pytest.approx(np.mean([x["recall"] for x in scores.classes.values()]))
    assert scores.pooled["accuracy"] > 85


def test_a_subjects_own_labels_never_reach_its_classifier(home, tmp_path):
    labels, run = pd.read_csv(home / "phones_labels.csv"), shutil.copytree(home / "runs/phones", tmp_path / "run")
    labels.loc[(labels.recording == "p5") & (labels.label == "running"), "label"] = "only p5"
    labels.to_csv(tmp_path / "labels.csv", index=False)
    assert (run / "delayed/ahead5.npz").exists()  # of the earlier labels
    scores = mc.probe(run, {"data.labels": tmp_path / "labels.csv", "probe.folds": 4}).by_subject
    assert (scores.folds, len(scores.subjects), scores.classes["only p5"]["recall"]) == (4, 8, 0)
    assert "always scored as wrong: only p5" in scores.caveat
    assert online_classifier(mc.load(run), 1)[1].bias.shape == (2 * 5,)


@pytest.mark.parametrize("delay", [0, 1])
def test_a_stream_answers_each_row_within_its_delay_however_it_is_cut(model, delay):
    whole, stream, answers = (
        streamed(model, GAPPY, output="labels", delay=delay),
        model.stream(output="labels", delay=delay),
        [],
    )
    for pushed, row in enumerate(GAPPY[:1200], start=1):
        answers.extend(stream.push(row))
        assert 0 <= pushed - len(answers) <= 50 * delay
    assert answers == whole[: len(answers)].tolist()
    assert ((whole == "") == (model.encode(GAPPY) < 0)).all()
    assert (whole == "").any()
    assert (whole == DOING).mean() > 0.75


def test_with_a_long_delay_a_stream_gives_the_probabilities_of_predict(model):
    found = streamed(model, X[:450], 7, output="probabilities", delay=20)
    np.testing.assert_allclose(found, model.predict_proba(X[:450]), atol=1e-3)
    np.testing.assert_allclose(
        streamed(model, GAPPY, 9, output="latents"), model.encode(GAPPY, details=True).latents, atol=2e-3
    )
    for options, message in (
        ({"delay": 1}, "never wait"),
        ({"output": "labels", "delay": -1}, "from 0"),
        ({"output": "x"}, "Choose"),
    ):
        with pytest.raises(mc.MocodeError, match=message):
            model.stream(**options)


def test_the_exported_model_needs_only_numpy_and_onnxruntime(home, model):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/tutorial-wearables.md").read_text(), re.S)
    program = (
        f"import sys; sys.modules.update(dict.fromkeys(['jax', 'mocode_jax', 'onnx', 'scipy']))\n{code}print(*live)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", program], cwd=home, capture_output=True, text=True, check=True
    ).stdout
    expected = streamed(model, model.read(home / "phones/p0.csv")[0].values, output="labels", delay=1)
    assert (printed.splitlines()[1].split() == expected[:-50]).mean() >= 0.999


def test_an_export_takes_a_faster_rate_gaps_and_glitches(home, model, tmp_path, capsys):
    x = np.column_stack([np.interp(np.arange(0, len(X) - 1, 50 / 120), range(len(X)), own) for own in GAPPY.T]).astype(
        "f"
    )
    x[500, 0] = 1e30
    session = onnxruntime.InferenceSession(mc.export(model.workdir.path, tmp_path / "fast.onnx", rate=120))
    codes, probabilities, *_ = session.run(None, {"rows": x, "state": np.zeros(session.get_inputs()[1].shape, "f")})
    expected = streamed(model, x, output="probabilities", rate=120)
    assert np.isclose(probabilities, expected, atol=1e-3, equal_nan=True).mean() >= 0.999
    assert (codes == model.encode(x, rate=120)).mean() >= 0.999
    facts = {name: json.loads(x) for name, x in session.get_modelmeta().custom_metadata_map.items()}
    assert facts == {"channels": [*model.channels], "rate": 120, "classes": [*model.classes], "delay_rows": 0}
    (tmp_path / "theirs.onnx").write_text("someone's model")
    for words in (["theirs.onnx"], ["slow.onnx", "--rate", "20"]):
        assert (
            main(["export", "--workdir", str(model.workdir.path), "--out", str(tmp_path / words[0]), *words[1:]]) == 1
        )
    assert re.search("not one of our models.*50 Hz or faster", capsys.readouterr().err, re.S)


def test_the_estimator_works_in_a_pipeline_with_subjects_left_out():
    people = [PHONES["person"](seed, SECONDS) for seed in range(3)]
    table = pd.concat([x for x, _ in people]).reset_index()
    y = np.where(np.arange(len(table)) % 500 < 300, np.concatenate([doing for _, doing in people]), None)
    estimator = mc.MotionEstimator(recording_column="subject", overrides=RESIDUAL)
    pipeline, folds = (
        make_pipeline(FunctionTransformer(), estimator),
        [*LeaveOneGroupOut().split(table, y, table.subject)][:1],
    )
    found = cross_validate(pipeline, table, y, cv=folds, return_estimator=True, error_score="raise")
    assert found["test_score"][0] > 0.8
    fitted, turned = found["estimator"][0][-1], table.sort_values("time", kind="stable")
    assert fitted.classes_.tolist() == sorted(PHONES["ACTIVITIES"])
    assert fitted.transform(table).shape == (len(table), len(fitted.get_feature_names_out()))
    again = pickle.loads(pickle.dumps(fitted))
    np.testing.assert_array_equal(again.predict(turned), fitted.predict(table)[turned.index])
    assert clone(fitted).get_params() == estimator.get_params()
    with pytest.raises(NotFittedError):
        clone(fitted).predict(table)
