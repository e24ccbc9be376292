"""The tutorial for animals: from keypoints to named groups, tables, a report and a difference between cohorts."""

import json
import shutil
from itertools import groupby, pairwise
from xml.etree import ElementTree

import av
import numpy as np
import pandas as pd
import pympi
import pytest
from browser import changes, click_ethogram, opened
from tutorials import example, follow, script_data

import mocode_jax as mc
from mocode_jax.cli import main
from mocode_jax.io.names import Name, names_csv

SECONDS, HOSTILE = 30, '=<img src=x> & "it\'s", </script>'


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    home = tmp_path_factory.mktemp("animals")
    (home / "printed").write_text(follow("tutorial-animals.md", home, SECONDS)["compare"])
    return home


@pytest.fixture
def run(home, tmp_path):
    return shutil.copytree(home / "runs/mice", tmp_path / "run")


@pytest.fixture(scope="module")
def rows(home):
    """Each frame's group, beside what the mouse was made to do."""
    mouse = example("make_mice.py")["mouse"]
    tables = {f"m{i:02}": mouse(i, SECONDS, 3 if i % 2 else 0.7)[1] for i in range(20)}
    return pd.concat(
        pd.read_csv(home / f"groups/{name}.csv").assign(recording=name, doing=x) for name, x in tables.items()
    )


def test_the_groups_follow_the_behaviours_and_the_planted_difference_is_found(home, rows):
    doing = rows.groupby("group").doing.agg(lambda x: x.mode()[0])
    assert (rows.group.map(doing) == rows.doing).mean() > 0.5  # one group has 0.35; the model is hardly trained
    tests = pd.read_csv(home / "differences/comparison.csv").query("measure == 'usage'")
    assert {*tests.n_a, *tests.n_b, *tests.cohort_a, *tests.test} == {10, "mutant", "mann-whitney"}
    found = tests[tests.q <= 0.05]
    assert set(found.group[found.difference < 0].map(doing)) == {"groom"}
    assert (found.difference > 0).any()
    assert f"usage of group {found.group.iloc[0]}:" in (home / "printed").read_text()
    assert ElementTree.parse(home / "differences/usage.svg").getroot().tag.endswith("svg")


def test_the_tables_equal_counts_of_the_rows(home, rows):
    bouts, usage, transitions = (
        pd.read_csv(home / f"groups/tables/{x}.csv") for x in ("bouts", "usage", "transitions")
    )
    runs = {name: [(g, len([*x])) for g, x in groupby(own.group)] for name, own in rows.groupby("recording")}
    expected = [(name, group, length) for name, own in runs.items() for group, length in own]
    assert [*zip(bouts.recording, bouts.group, (bouts.duration * 30).round(), strict=True)] == expected
    shares = pd.crosstab(rows.recording, rows.group, normalize="index")
    np.testing.assert_allclose(usage.pivot(index="recording", columns="group", values="share"), shares, atol=1e-6)
    pairs = pd.Series([(name, a, b) for name, own in runs.items() for (a, _), (b, _) in pairwise(own)]).value_counts()
    assert transitions.set_index(["recording", "from_group", "to_group"])["count"].to_dict() == pairs.to_dict()
    animals = pd.read_csv(home / "differences/animals.csv").query("measure == 'usage'")
    np.testing.assert_allclose(animals.pivot(index="animal", columns="group", values="value"), shares, atol=1e-6)
    for table in (bouts, usage, transitions):
        assert (table.subject == table.recording).all()
        assert ((table.genotype == "mutant") == (table.recording.str[1:].astype(int) % 2)).all()


def test_boris_and_elan_get_the_bouts(home):
    bouts = pd.read_csv(home / "groups/tables/bouts.csv").query("recording == 'm03'")
    spans = [(round(1000 * x.start), round(1000 * x.stop), x.group_name) for x in bouts.itertuples()]
    elan = pympi.Eaf(str(home / "groups/elan/m03.eaf"))
    assert sorted(elan.get_annotation_data_for_tier("groups")) == spans
    project = json.loads((home / "groups/bouts.boris").read_text())
    events = (observation := project["observations"]["m03"])["events"]
    assert [
        (round(1000 * a[0]), round(1000 * b[0]), b[2]) for a, b in zip(events[::2], events[1::2], strict=True)
    ] == spans
    assert {x["code"] for x in project["behaviors_conf"].values()} >= {event[2] for event in events}
    assert observation["independent_variables"] == {"genotype": "mutant"}


def test_names_typed_in_the_report_are_followed_by_every_command(home, run, rows, tmp_path):
    with opened(run / "report.html") as page:
        assert page.locator("section").first.get_attribute("id") == "groups"
        assert changes(page, "#group0 canvas")
        for group, name in enumerate([HOSTILE, "Groom", "groom "]):
            page.fill(f"#group{group} input", name)
        assert "merged with 2" in page.inner_text("#group1")
        click_ethogram(page, 0.5, 3.5 / 20)
        assert changes(page, "#skeleton")
        page.click("#forward")
        time = page.evaluate("player.time")
        assert 14.5 < time < 25
        group = rows.query("recording == 'm03'").group.iloc[int(30 * time)]
        assert page.inner_text("#moment").startswith("m03 · 0:")
        assert (
            page.evaluate("player.layers.groups.at(player.time)") == group or abs(30 * time - round(30 * time)) < 0.05
        )
        for _ in range(4):
            page.click("#closer")
        assert np.ptp(page.evaluate("plot.layout.xaxis.range")) < 0.2
        page.click("nav a[href='#cohorts']")
        page.wait_for_selector("#dots .point")
        assert page.locator("#dots .point").count() == 20 * rows.group.nunique()
        assert page.locator("#dots .xtick").first.text_content() == HOSTILE
        assert page.locator("img[src=x]").count() == 0
        with page.expect_download() as download:
            page.click("#save")
        download.value.save_as(run / "names.csv")

    (file,) = mc.segment(run, home / "mice/m03.csv", tmp_path / "out", "auto")
    table, before = pd.read_csv(file), rows.query("recording == 'm03'").group
    assert (
        table.group.tolist()
        == before.replace(2, 1).tolist()
        == mc.load(run).segment(home / "mice/m03.csv", "auto").tolist()
    )
    usage = pd.read_csv(tmp_path / "out/tables/usage.csv")
    assert usage.group_name[:3].tolist() == [f"'{HOSTILE}", "Groom", "group 3"]
    assert table.group_name.tolist() == table.group.map(usage.set_index("group").group_name).tolist()
    tests = mc.compare(run, tmp_path / "out", "Genotype", rows.group.nunique()).tests
    assert tests.group_name[:3].tolist() == [HOSTILE, "Groom", "group 3"]


def test_names_never_reach_other_groups(home, run, tmp_path, caplog):
    groups = mc.load(run).groups("auto")
    (run / "names.csv").write_text(typed := names_csv([Name(0, "rest", groups.identity)]))
    assert mc.load(run).groups(groups.count, groups.seconds).names[0] == "rest"
    (file,) = mc.segment(run, home / "mice/m00.csv", tmp_path / "out", 3)
    assert "group_name" not in pd.read_csv(file)
    assert "names.csv is not used" in caplog.text
    assert (run / "names.csv").read_text() == typed
    (run / "names.csv").write_text(f"My names\n\nGrouping;Group;Name\n{groups.identity.upper()};1;still, upright\n;;\n")
    assert mc.load(run).groups("auto").names[1] == "still, upright"
    for text, message in {
        "group,name\n0,rest": "has no grouping",
        f"group,name,grouping\n77,rest,{groups.identity}": "names group 77",
        f"group,name,grouping\n0,Group 1,{groups.identity}": "another group",
        typed + typed.replace("rest", "walk"): "a second name",
    }.items():
        (run / "names.csv").write_text(text)
        with pytest.raises(mc.MocodeError, match=message):
            mc.load(run).groups("auto")


def test_an_edited_table_is_kept_and_our_tables_are_no_recordings(home, run, tmp_path, capsys):
    (source := tmp_path / "source").mkdir()
    for name in ("m00.csv", "m01.csv"):
        shutil.copy(home / "mice" / name, source)
    (source / "facts.csv").write_text("Recording;Group;Weight\nm00.csv;=a;21,5\nm01.csv;b;23\n")
    words = ["segment", "--workdir", str(run), "--out", str(source / "out"), "--groups", "auto", str(source)]
    assert main(words) == main(words) == 0
    usage = pd.read_csv(file := source / "out/tables/usage.csv")
    assert usage.groupby("recording").recording_Group.first().tolist() == ["'=a", "b"]
    usage.assign(note="mine").to_csv(file, index=False)
    assert main(words) == 1
    assert "usage.csv was edited" in capsys.readouterr().err
    assert "note" in pd.read_csv(file)
    assert main(["compare", "--workdir", str(run), "--out", str(tmp_path), "--by", "sex"]) == 1
    assert "They have: subject, genotype" in capsys.readouterr().err


def test_a_card_plays_the_video_of_its_moment(home, run, tmp_path):
    """A frame's red tells its number. The video states another rate than the recordings were given."""
    (videos := tmp_path / "videos").mkdir()
    with av.open(videos / "m00.webm", "w") as container:
        stream = container.add_stream("libvpx", 25, width=32, height=32, bit_rate=200_000)
        for i in range(30 * SECONDS):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), [i // 4, 99, 99], np.uint8), "rgb24"))
            )
        container.mux(stream.encode())
    for i in range(1, 20):
        shutil.copy(videos / "m00.webm", videos / f"M{i:02}.webm")
    report = mc.report(run, videos=videos)
    assert str(tmp_path) not in report.read_text()
    first = script_data(report)["groups"]["examples"]["0"][0]
    with opened(report) as page:
        assert changes(page, "#group0 canvas")
        page.uncheck("#moving")
        red = page.locator("#group0 canvas").first.evaluate(
            "canvas => (painters.get(canvas)(0), canvas.getContext('2d').getImageData(20, 20, 1, 1).data[0])"
        )
        middle, length = (first["start"] + first["stop"]) / 2, min(first["stop"] - first["start"] + 0.8, 4)
        assert red == pytest.approx(30 * max(0, middle - length / 2) / 4, abs=6)
        page.locator("#group0 .examples button").first.click()
        assert changes(page, "#timeline")
        assert page.evaluate("byId('video').currentTime / player.time") == pytest.approx(30 / 25, abs=0.1)
