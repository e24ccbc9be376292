"""Following a tutorial word for word, with less data and a smaller model."""

import contextlib
import io
import json
import re
import runpy
from pathlib import Path

from tiny import RESIDUAL, arguments

from mocode_jax.cli import main

ROOT = Path(__file__).parents[1]


def example(name):
    return runpy.run_path(str(ROOT / "examples" / name))


def follow(page, home, seconds):
    """Returns what each command printed, by its name."""
    printed = {}
    for block in re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S):
        for program, first, *words in map(str.split, block.splitlines()):
            with contextlib.chdir(home), contextlib.redirect_stdout(text := io.StringIO()):
                if program == "python":
                    example(Path(first).name)["main"](*words, seconds)
                elif program == "mocode":
                    assert main([first, *words, *arguments(RESIDUAL) * (first == "train")]) == 0
            printed[first] = text.getvalue()
    return printed


def script_data(report):
    return json.loads(re.search(r'<script type="application/json" id="data">(.*?)</script>', report.read_text())[1])
