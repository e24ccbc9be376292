"""Our own files on a full disk, and in a bucket that is a file system in memory. Orbax never sees the bucket."""

import errno
import os
import struct
import time
from contextlib import nullcontext
from pathlib import Path

import fsspec
import pytest
from etils.epath import backend
from fsspec.implementations.memory import MemoryFileSystem
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import masked_crc32c
from tiny import GAIT, arguments, dataset_of

from mocode_jax import MocodeError
from mocode_jax.cli import main
from mocode_jax.config import load_config
from mocode_jax.data.stats import dataset_stats
from mocode_jax.io import storage
from mocode_jax.training import loop
from mocode_jax.training.checkpoints import open_checkpoints
from mocode_jax.training.devices import Devices
from mocode_jax.training.experiment import Experiment
from mocode_jax.training.logs import logged_lines, open_logs
from mocode_jax.training.workdir import Workdir


class HttpError(Exception):
    """Like that of gcsfs, it is no `OSError`."""


class Bucket(MemoryFileSystem):
    down = ()
    """Files with one of these in their names fail."""

    def _answer(self, path):
        if any(part in os.fspath(path) for part in Bucket.down):
            raise HttpError("Service Unavailable, 503")

    def exists(self, path, **options):
        self._answer(path)
        return super().exists(path, **options)

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(os.fspath(path).removeprefix("gs://"))

    def _open(self, path, mode="rb", **options):
        assert "a" not in mode
        self._answer(path)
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
    Bucket.down = ()


def events(content):
    found = []
    while content:
        (length,) = struct.unpack("<Q", content[:8])
        record, content = content[: length + 16], content[length + 16 :]
        for part in (record[:12], record[12:]):
            assert struct.unpack("<I", part[-4:]) == (masked_crc32c(part[:-4]),)
        found.append(Event.FromString(record[12:-4]))
    return found


def test_a_run_keeps_its_settings_and_logs_in_a_bucket(bucket):
    config = load_config("demo_motion_code", GAIT)
    stats = dataset_stats(dataset_of(config))
    for start, steps in ((0, (1, 2, 3)), (2, (3, 4))):
        with bucket.claim(config, stats), open_logs(bucket, config.train, start) as logs:
            for step in steps:
                logs.record(step, {"loss": 1.0})
            logs.flush()
    assert (bucket.config(), bucket.stats()) == (config, stats)
    assert [step for step, _ in logged_lines(bucket)] == [1, 2, 3, 4]
    first, second = (events(file.read_bytes()) for file in sorted(bucket.tensorboard.iterdir()))
    assert [event.step for event in first if event.summary.value] == [1, 2, 3]
    assert [event.step for event in second if event.session_log.status] == [3]
    assert (second[-1].step, second[-1].summary.value[0].tag, second[-1].summary.value[0].simple_value) == (
        4,
        "loss",
        1,
    )
    with pytest.raises(MocodeError, match="different run"):
        bucket.check_config(load_config("demo_motion_code", {**GAIT, "seed": 1}))


def test_a_live_lease_is_respected_and_a_dead_one_taken(bucket):
    with storage.sole_writer(bucket.path), pytest.raises(MocodeError, match="Another job"):
        storage.sole_writer(bucket.path).__enter__()
    (bucket.path / ".lease").write_text("left by a job that was killed")
    with storage.sole_writer(bucket.path):
        assert "killed" not in (bucket.path / ".lease").read_text()


def test_a_lease_outlasts_an_outage_with_one_warning_and_its_release_raises_nothing(bucket, caplog):
    lease = bucket.path / ".lease"
    with storage.sole_writer(bucket.path):
        Bucket.down = (".lease",)
        time.sleep(0.4)
        before, Bucket.down = Bucket.store["/bucket/run/.lease"].getvalue(), ()
        time.sleep(0.4)
        assert lease.read_bytes() != before
        assert caplog.text.count("Could not renew gs://bucket/run/.lease") == 1
        Bucket.down = (".lease",)


@pytest.mark.parametrize("recovers", [True, False])
def test_a_failed_upload_of_logs_loses_no_checkpoint(bucket, tmp_path, monkeypatch, recovers):
    config, bucket.checkpoints = load_config("demo_motion_code", GAIT), storage.location(tmp_path)
    dataset, record = dataset_of(config), loop.Progress.record

    def failing(self, *more):
        record(self, *more)
        Bucket.down = () if recovers and self.step > 4 else ("metrics.jsonl",)

    monkeypatch.setattr(loop.Progress, "record", failing)
    refused = pytest.raises(MocodeError, match=r"gs://bucket/run/metrics\.jsonl could not be written .*503")
    with nullcontext() if recovers else refused:
        loop.run(Experiment.of(config, dataset, dataset_stats(dataset)), [loop.Trial(config, bucket)], Devices(4))
    with open_checkpoints(bucket.checkpoints) as checkpoints:
        assert checkpoints.variables()[0] == 8
    if recovers:
        assert [step for step, _ in logged_lines(bucket)] == list(range(1, 9))


@pytest.mark.parametrize("name", ["config.json", ".lease"])
def test_the_error_of_a_bucket_is_one_message_that_names_the_file(bucket, capsys, name):
    Bucket.down = (name,)
    assert main(["train", "--config", "demo_motion_code", "--workdir", str(bucket.path), *arguments(GAIT)]) == 1
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith(f"error: gs://bucket/run/{name} could not be read (Service Unavailable, 503)")


def test_a_file_is_on_the_disk_before_it_takes_its_name(tmp_path, monkeypatch):
    file, synced = tmp_path / "file", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_size, file.exists())))
    storage.write_whole(file, "whole")
    assert synced == [(5, False)]


def test_a_full_disk_leaves_the_old_file_and_names_it(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    storage.write_whole(file := tmp_path / "config.json", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(MocodeError, match=r"config\.json could not be written \(No space left") as caught:
        storage.write_whole(file, "new")
    assert isinstance(caught.value, OSError)
    assert (list(tmp_path.iterdir()), file.read_text()) == ([file], "old")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs the device that is always full")
@pytest.mark.parametrize("name", ["metrics.jsonl", "tensorboard/events"])
def test_a_full_disk_under_a_log_is_one_error_that_names_it(tmp_path, name):
    def log():
        with open_logs(Workdir(tmp_path), load_config("demo_motion_code", GAIT).train, 0) as logs:
            (file,) = tmp_path.glob(f"{name}*")
            file.unlink()
            file.symlink_to("/dev/full")
            logs.record(1, {"loss": 1.0})

    with pytest.raises(MocodeError, match=rf"{name}.* could not be written \(No space left"):
        log()
