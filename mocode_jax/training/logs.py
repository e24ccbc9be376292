"""A run's figures, in `metrics.jsonl` and for TensorBoard."""

import json
import re
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from tensorboardX import SummaryWriter

from mocode_jax.configs.schema import TrainConfig
from mocode_jax.training.storage import is_remote, write_whole
from mocode_jax.training.workdir import Workdir


class Logs:
    def __init__(
        self, config: TrainConfig, start: int, file: TextIO, board: SummaryWriter, staged: tuple[Path, Workdir] | None
    ) -> None:
        self._config, self._file, self._board, self._staged = config, file, board, staged
        self._logged_step, self._logged_time = start, time.perf_counter()

    def wants(self, step: int) -> bool:
        return step % self._config.log_every == 0 or step in (1, self._config.steps)

    def record(self, step: int, metrics: Mapping[str, float]) -> None:
        now, frames = time.perf_counter(), (step - self._logged_step) * self._config.batch * self._config.frames
        metrics = {**metrics, "frames_per_second": round(frames / (now - self._logged_time), 1)}
        self._logged_step, self._logged_time = step, now
        print(json.dumps({"step": step, "loss": metrics["loss"], **metrics}), file=self._file, flush=True)
        for name, value in metrics.items():
            self._board.add_scalar(name, value, step)

    def flush(self) -> None:
        """Nothing can be appended to in a bucket, so logs for one are kept here and copied there whole."""
        if self._staged:
            self._board.flush()
            local, workdir = self._staged
            for file in filter(Path.is_file, local.rglob("*")):
                write_whole(workdir.path / file.relative_to(local), file.read_bytes())


@contextmanager
def open_logs(workdir: Workdir, config: TrainConfig, start: int) -> Iterator[Logs | None]:
    """Logs that continue after step `start`. Later steps are about to be run again, so they are dropped."""
    if start == config.steps:
        yield None
        return
    with ExitStack() as stack:
        staged = (
            (Path(stack.enter_context(tempfile.TemporaryDirectory())), workdir) if is_remote(workdir.path) else None
        )
        local = Workdir(staged[0]) if staged else workdir
        if workdir.metrics.exists():
            write_whole(local.metrics, "".join(line for step, line in logged_lines(workdir) if step <= start))
        file = stack.enter_context(Path(local.metrics).open("a"))
        board = stack.enter_context(SummaryWriter(str(local.tensorboard), purge_step=start + 1))
        yield Logs(config, start, file, board, staged)


def logged_lines(workdir: Workdir) -> list[tuple[int, str]]:
    """Each whole line of `metrics.jsonl` with its step. A kill may have cut one short."""
    lines = workdir.metrics.read_bytes().decode(errors="replace").splitlines(keepends=True)
    return [(int(row[1]), row[0]) for line in lines if (row := re.fullmatch(r'\{"step": (\d+), .*\}\n', line))]
