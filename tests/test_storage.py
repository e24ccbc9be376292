"""Our own files in a bucket, against a file system in memory. Orbax's part is not exercised."""

import os
import subprocess
import sys

import fsspec
import pytest
from etils.epath import backend
from fsspec.implementations.memory import MemoryFileSystem
from tiny import GAIT

from mocode_jax import MocodeError
from mocode_jax.configs.loading import load_config
from mocode_jax.data.catalog import load_dataset
from mocode_jax.data.summary import summarize
from mocode_jax.training import storage
from mocode_jax.training.logs import logged_lines, open_logs
from mocode_jax.training.workdir import Workdir


class Bucket(MemoryFileSystem):
    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(os.fspath(path).removeprefix("gs://"))

    def _open(self, path, mode="rb", **options):
        assert "a" not in mode
        return super()._open(path, mode, **options)

    def info(self, path, **options):
        return {"mtime": 0, **super().info(path, **options)}


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setenv("EPATH_USE_TF", "false")
    monkeypatch.setattr(fsspec, "filesystem", None)  # no real client can be made
    monkeypatch.setattr(type(backend.fsspec_backend), "_get_filesystem", lambda self, name: Bucket())
    monkeypatch.setattr(storage, "BEAT_SECONDS", 0.1)
    yield Workdir("gs://bucket/run")
    Bucket.store.clear()


def test_a_run_keeps_its_settings_and_logs_in_a_bucket(bucket):
    config = load_config("demo", GAIT)
    summary = summarize(load_dataset(config))
    for start, steps in ((0, (1, 2, 3)), (2, (3, 4))):
        with bucket.claim(config, summary), open_logs(bucket, config.train, start) as logs:
            for step in steps:
                logs.record(step, {"loss": 1.0})
            logs.flush()
    assert (bucket.config(), bucket.summary()) == (config, summary)
    assert [step for step, _ in logged_lines(bucket)] == [1, 2, 3, 4]
    assert any("tfevents" in name for name in Bucket.store)
    with pytest.raises(MocodeError, match="different run"):
        bucket.check_config(load_config("demo", {**GAIT, "seed": 1}))


def test_a_live_lease_is_respected_and_a_dead_one_taken(bucket):
    with storage.sole_writer(bucket.path), pytest.raises(MocodeError, match="Another job"):
        storage.sole_writer(bucket.path).__enter__()
    (bucket.path / ".lease").write_text("left by a job that was killed")
    with storage.sole_writer(bucket.path):
        assert "killed" not in (bucket.path / ".lease").read_text()


def test_commands_cache_compilations_by_default(tmp_path):
    program = (
        "from mocode_jax.cli import main; main(['probe']); import jax; print(jax.config.jax_compilation_cache_dir)"
    )
    environment = {key: value for key, value in os.environ.items() if "COMPILATION" not in key} | {
        "XDG_CACHE_HOME": str(tmp_path)
    }
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert result.stdout.strip() == str(tmp_path / "mocode_jax/compiled")
