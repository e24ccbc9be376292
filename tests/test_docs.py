import re
from pathlib import Path

import pytest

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


def test_the_example_config_loads(tmp_path):
    (tmp_path / "mine.toml").write_text(blocks("configuration.md", "toml")[0])
    assert load_config(tmp_path / "mine.toml").model.width == 128


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
