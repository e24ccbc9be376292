import json
import shutil
from xml.etree import ElementTree

import networkx as nx
import pandas as pd
import pytest
from browser import changes, click_ethogram, opened
from own_files import OWN, gait_frame
from tutorials import script_data

import mocode_jax as mc
from mocode_jax.cli import main
from mocode_jax.io.spreadsheets import table_csv

NAME, LABEL, CHANNEL, SUBJECT = '<img src=x> & "it\'s"', "=<b>$\\walk$</b>", "<i>$hip$ & 'co'", "../<u>ö"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("report")
    (source := home / "source").mkdir()
    for i, name in enumerate([NAME, "b", "c"]):
        frame = gait_frame(i)[["time", "left_hip", "left_knee", "activity"]].rename(columns={"left_hip": CHANNEL})
        frame.loc[:99, "activity"], frame.iloc[200:260, 1:3] = LABEL, None
        frame.assign(subject=[SUBJECT, "y", "z"][i]).to_csv(source / f"{name}.csv", index=False)
    mc.fit(source, workdir=home / "run", overrides={**OWN, "train.steps": 30})
    mc.probe(home / "run")
    assert main(["report", "--workdir", str(home / "run"), "--groups", "4"]) == 0
    return home / "run"


def test_in_a_browser_every_section_shows_and_names_stay_text(run, tmp_path):
    with opened(shutil.copyfile(run / "report.html", tmp_path / "alone.html")) as page:
        sections = page.eval_on_selector_all("section", "all => all.map(section => section.id)")
        assert sections == ["groups", "ethogram", "cohorts", "transitions", "labels", "probe", "details"]
        assert changes(page, ".traces canvas")
        click_ethogram(page, 0.02, 0.1)
        assert page.inner_text("#moment").startswith(NAME)
        assert page.locator("#plot .ytick text").first.text_content() == NAME
        page.select_option("#layer", "labels")
        page.wait_for_selector("#legend >> text=walk$")
        for summary in page.locator("summary").all():
            summary.click()
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
        text = page.inner_text("body")
        expected = NAME, LABEL, CHANNEL, SUBJECT, "predicted: ", "raw inputs", "NMI", "without retraining"
        assert [words for words in expected if words not in text] == []
        assert page.locator("u, img[src=x]").count() == 0
    assert str(run.parent) not in text


def test_figures_and_graphs_are_files_too(run):
    files = {file.name for file in (run / "figures").iterdir()}
    drawn = "training confusion timeline attention durations snippets graph subject_graphs sharing"
    drawn += " ethogram usage transitions groups_and_labels"
    assert files >= {f"{name}.{ending}" for name in drawn.split() for ending in ("png", "svg")}
    assert files >= {"graph_subject_y.graphml", "graph_subject_.._u_ö.graphml"}
    assert LABEL in "".join(ElementTree.parse(run / "figures/groups_and_labels.svg").getroot().itertext())
    study, graph = mc.study(run), nx.read_graphml(run / "figures/graph.graphml", node_type=int)
    assert sum(count for _, count in graph.nodes(data="count")) == sum(t.keyframes.sum() for t in study.timelines) > 0
    assert graph.size("weight") == sum(study.graph(subject).size("weight") for subject in study.subjects)
    assert json.loads((run / "figures/statistics.json").read_text()) == study.statistics
    assert study.statistics["activity_explained"] > 3 * study.statistics["activity_explained_by_chance"]


def test_the_ribbon_of_predictions_is_the_probes(run):
    study, table = mc.study(run), pd.read_csv(run / "predictions" / f"{NAME}.csv")
    assert table["label"][0] == f"'{LABEL}"
    assert [study.classes[i] for i in study.timelines[0].predictions] == table["prediction"].str.removeprefix(
        "'"
    ).tolist()


def test_a_report_needs_no_labels_and_shows_no_stale_scores(run, tmp_path):
    copy, source = shutil.copytree(run, tmp_path / "run"), shutil.copytree(run.parent / "source", tmp_path / "source")
    for file in source.iterdir():
        pd.read_csv(file).drop(columns=["activity", "subject"]).to_csv(file, index=False)
    (copy / "probe.json").write_text((copy / "probe.json").read_text().replace('"step": 30', '"step": 20'))
    page = mc.report(copy, {"data.source": source}).read_text()
    assert "has not been scored" in page
    assert "This needs labels" in page
    assert [[*x["layers"]] for x in script_data(copy / "report.html")["recordings"]] == [["groups"]] * 3


def test_formulas_are_written_as_text():
    assert table_csv(a=["=1+1", "-1", "@x", "a,b", -2]) == "a\n'=1+1\n-1\n'@x\n\"a,b\"\n-2\n"
