"""The settings that commands give their process."""

import ctypes
import os
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import jax
import pytest

from mocode_jax import process

COMPILE = """
import sys
from mocode_jax.cli import main
main(["probe"])
import jax
print(jax.config.jax_compilation_cache_dir, [jax.jit(lambda x: x + i)(1).item() for i in range(3)])
"""


def compile_with(cache_home, before=""):
    environment = {key: value for key, value in os.environ.items() if "COMPILATION" not in key}
    environment |= {"XDG_CACHE_HOME": str(cache_home), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    command = [sys.executable, "-BP", "-c", before + COMPILE]  # a limit on file size would cut bytecode short
    return subprocess.run(command, cwd=cache_home, env=environment, capture_output=True, text=True, check=True)


def test_commands_cache_compilations_and_a_cache_that_cannot_grow_is_named_once_and_recovers(tmp_path):
    cache = tmp_path / "mocode_jax/compiled"
    full = compile_with(tmp_path, "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))")
    assert full.stdout == f"{cache} [1, 2, 3]\n"
    (message,) = full.stderr.splitlines()[1:]
    assert str(cache) in message
    assert compile_with(tmp_path).stderr.splitlines()[1:] == []
    assert [file.stat().st_size > 100 for file in cache.glob("*-cache")] == [True] * 3


def test_several_processes_keep_a_cache_that_the_user_has_named():
    process.drop_default_cache()
    assert jax.config.jax_compilation_cache_dir == os.environ["JAX_COMPILATION_CACHE_DIR"]


@pytest.mark.parametrize(
    ("platforms", "installed", "switch", "tuned"),
    [
        (None, None, "", True),
        (None, None, "0", False),
        ("cuda,cpu", None, "", False),
        (None, "libtpu", "", False),
        (None, "jax_plugins", "", False),
        ("cpu", "jax_plugins", "", True),
    ],
)
def test_only_a_run_on_a_cpu_is_tuned_and_one_switch_stops_that(monkeypatch, platforms, installed, switch, tuned):
    config, libc = MagicMock(jax_platforms=platforms, values={"jax_num_cpu_devices": -1}), MagicMock()
    libc.valloc.return_value = 0
    monkeypatch.setitem(sys.modules, "jax", SimpleNamespace(config=config))
    monkeypatch.setattr(process, "find_spec", lambda name: name == installed, raising=False)
    monkeypatch.setattr("importlib.metadata.entry_points", lambda group: [])
    monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", ""))
    monkeypatch.setattr(ctypes, "CDLL", lambda name: libc)
    monkeypatch.setenv("MOCODE_CPU_TUNING", switch)
    monkeypatch.setenv("XLA_FLAGS", "")
    process.keep_freed_memory()
    process.compile_small_loops()
    process.split_cores(2)
    assert [libc.mallopt.called, bool(os.environ["XLA_FLAGS"]), config.update.called] == [tuned] * 3


def test_a_mistyped_setting_does_not_wait_for_the_trainer():
    program = (
        "import sys; from mocode_jax.cli import main; main(['train', '--config', 'demo', 'x=1']); print(*sys.modules)"
    )
    assert "orbax" not in subprocess.check_output([sys.executable, "-c", program], text=True).split()
