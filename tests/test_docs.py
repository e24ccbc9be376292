import re
from pathlib import Path

import pytest
from tiny import RESIDUAL, arguments

from mocode_jax.cli import main
from mocode_jax.config import load_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


@pytest.mark.parametrize(
    ("page", "last_name"),
    [("python.md", "model"), ("modules.md", "update"), ("recordings.md", "live"), ("report.md", "timeline")],
)
def test_the_python_examples_run(page, last_name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(blocks(page, "python")), names)
    assert last_name in names


def test_the_tutorial_runs_from_files_to_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, block in re.findall(r"```(python|sh)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S):
        if language == "python":
            exec(block, names)
        for words in map(str.split, block.splitlines() if language == "sh" else ()):
            assert main(words[1:] + arguments(RESIDUAL) * (words[1] == "train")) == 0
    assert "person3" in (tmp_path / "runs/walks/report.html").read_text()


def test_the_example_config_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(blocks("configuration.md", "toml")[0])
    assert load_config(tmp_path / "mine.toml").model.width == 128


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
