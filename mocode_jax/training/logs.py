"""A run's metrics, in `metrics.jsonl` and for TensorBoard."""

import json
import logging
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from etils import epath

from mocode_jax.io.failures import StorageError
from mocode_jax.io.storage import append, write_whole
from mocode_jax.paths import is_remote
from mocode_jax.settings.sections import TrainConfig
from mocode_jax.training.events import event_file_name, scalar_event, start_events
from mocode_jax.training.workdir import Workdir

log = logging.getLogger(__name__)


class Logs:
    """Nothing can be appended to in a bucket, so logs for one are kept in memory and uploaded whole."""

    def __init__(self, workdir: Workdir, config: TrainConfig, start: int) -> None:
        self._config, self._metrics, self._events = config, workdir.metrics, workdir.tensorboard / event_file_name()
        self._logged_step, self._logged_time = start, time.perf_counter()
        self._staged: dict[epath.Path, bytearray] = {}
        self._behind, self._failing = False, False
        earlier = (
            "".join(line for step, line in logged_lines(workdir) if step <= start) if self._metrics.exists() else ""
        )
        for file, content in ((self._metrics, earlier.encode()), (self._events, start_events(start + 1))):
            if is_remote(file):
                self._staged[file] = bytearray(content)
            else:
                write_whole(file, content)

    def wants(self, step: int) -> bool:
        return step % self._config.log_every == 0 or step in (1, self._config.steps)

    def record(self, step: int, metrics: Mapping[str, float]) -> None:
        now, frames = time.perf_counter(), (step - self._logged_step) * self._config.batch * self._config.frames
        metrics = {**metrics, "frames_per_second": round(frames / (now - self._logged_time), 1)}
        self._logged_step, self._logged_time = step, now
        line = json.dumps({"step": step, "loss": metrics["loss"], **metrics}) + "\n"
        for file, content in ((self._metrics, line.encode()), (self._events, scalar_event(step, metrics))):
            if self._staged:
                self._staged[file] += content
                self._behind = True
            else:
                append(file, content)

    def flush(self) -> None:
        """An upload that fails stops nothing, since the next one makes up for it."""
        try:
            self.upload()
        except StorageError as error:
            if not self._failing and self._logged_step < self._config.steps:
                log.warning("Could not upload the logs of %s (%s). Still trying", self._metrics.parent, error.__cause__)
            self._failing = True

    def upload(self) -> None:
        if self._behind:
            for file, content in self._staged.items():
                write_whole(file, bytes(content))
            self._behind, self._failing = False, False


@contextmanager
def open_logs(workdir: Workdir, config: TrainConfig, start: int) -> Iterator[Logs | None]:
    """Logs that continue after step `start`. Later steps are about to be run again, so they are dropped."""
    if start == config.steps:
        yield None
        return
    yield (logs := Logs(workdir, config, start))
    logs.upload()


def logged_lines(workdir: Workdir) -> list[tuple[int, str]]:
    """Each whole line of `metrics.jsonl` with its step. A kill may have cut one short."""
    lines = workdir.metrics.read_bytes().decode(errors="replace").splitlines(keepends=True)
    return [(int(row[1]), row[0]) for line in lines if (row := re.fullmatch(r'\{"step": (\d+), .*\}\n', line))]
