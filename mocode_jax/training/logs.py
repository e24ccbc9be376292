"""Reporting progress: the bar, `metrics.jsonl` and TensorBoard."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from tensorboardX import SummaryWriter
from tqdm import tqdm

from mocode_jax.configs.schema import TrainConfig
from mocode_jax.models.method import Metrics
from mocode_jax.training.workdir import Workdir, write_whole


class Logs:
    def __init__(self, config: TrainConfig, start: int, file: TextIO, board: SummaryWriter, bar: tqdm) -> None:
        self._config, self._file, self._board, self._bar = config, file, board, bar
        self._logged_step, self._logged_time = start, time.perf_counter()

    def record(self, step: int, on_device: Metrics) -> None:
        """Call once a step. The first, the last and every `log_every`-th are written."""
        self._bar.update()
        if step % self._config.log_every and step not in (1, self._config.steps):
            return
        now, frames = (time.perf_counter(), (step - self._logged_step) * self._config.batch * self._config.frames)
        metrics = {name: value.item() for name, value in on_device.items()}
        metrics["frames_per_second"] = round(frames / (now - self._logged_time), 1)
        self._logged_step, self._logged_time = step, now
        print(json.dumps({"step": step, "loss": metrics["loss"], **metrics}), file=self._file, flush=True)
        for name, value in metrics.items():
            self._board.add_scalar(name, value, step)
        self._bar.set_postfix_str(f"loss {metrics['loss']:.3f}, {metrics['frames_per_second']:,.0f} frames/s", False)


@contextmanager
def open_logs(workdir: Workdir, config: TrainConfig, start: int) -> Iterator[Logs]:
    """Logs that continue after step `start`. Later steps are about to be run again, so they are dropped."""
    if workdir.metrics.exists():
        lines = workdir.metrics.read_text(errors="replace").splitlines(keepends=True)
        rows = (re.fullmatch(r'\{"step": (\d+), .*\}\n', line) for line in lines)  # a kill may have cut one short
        write_whole(workdir.metrics, "".join(row[0] for row in rows if row and int(row[1]) <= start))
    with (
        workdir.metrics.open("a") as file,
        SummaryWriter(str(workdir.tensorboard), purge_step=start + 1) as board,
        tqdm(desc="Training", initial=start, total=config.steps, unit="step", mininterval=1) as bar,
    ):
        yield Logs(config, start, file, board, bar)
