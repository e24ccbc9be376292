"""Timing contenders in turns, so that noise falls on all alike. Each framework lives in a process of its own."""

import ctypes
import gc
import importlib
import math
import multiprocessing
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mocode_jax.process import keep_freed_memory

ROUNDS, ROUND_SECONDS, ROW_SECONDS = 7, 0.2, 8
HOPELESS = 2
"""A peer this many times slower than another is timed once."""
COLUMNS = ("Case", "Contender", "Median ms", "Ours is", "Peak MB", "First call s", "Share of matrix rate")


class Entry(NamedTuple):
    """A function in `with_jax.py` or `with_torch.py` that makes a `Job`, and its arguments."""

    framework: str
    function: str
    arguments: tuple


class Job(NamedTuple):
    call: Callable[[], Any]
    """Starts the work once."""
    results: Callable[[Any], list] = lambda _: []
    """From what `call` returned, the arrays that contenders must agree on."""
    megabytes: float | None = None
    flops: float | None = None


class Case(NamedTuple):
    name: str
    ours: Entry
    peers: dict[str, list[Entry]]
    """Of each peer's settings, the fastest counts."""
    flops: float | None = None
    dtype: str = "float32"


class Prepared(NamedTuple):
    first: float
    seconds: float
    results: list
    megabytes: float
    flops: float | None


def normal(*shapes):
    """The same inputs for every contender."""
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


# These run in the workers.
_jobs = {}


def _side(framework):
    return importlib.import_module(f"with_{framework}")


def _call(entry):
    return getattr(_side(entry.framework), entry.function)(*entry.arguments)


def _prepare(entry):
    side = _side(entry.framework)
    peak, began = side.watch_memory(), time.perf_counter()
    job = _jobs[entry] = _call(entry)
    results = job.results(side.wait(job.call()))
    first = time.perf_counter() - began
    return Prepared(first, _time(entry, 1), results, job.megabytes or peak(), job.flops)


def _time(entry, calls):
    began = time.perf_counter()
    for _ in range(calls):
        last = _jobs[entry].call()
    _side(entry.framework).wait(last)
    return (time.perf_counter() - began) / calls


def _forget():
    _jobs.clear()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # the other worker may need it


class Track(ExitStack):
    """On a CPU, both workers get our allocator setting."""

    def __init__(self):
        super().__init__()
        context = multiprocessing.get_context("spawn")
        self._workers = {
            name: self.enter_context(ProcessPoolExecutor(1, context, keep_freed_memory)) for name in ("jax", "torch")
        }
        self.accelerated, description = self._run(_call, Entry("jax", "device", ()))
        self._rate = cache(self._matrix_rate)
        print(description)

    def agree(self, name, ours, peer):
        """`peer` is given what `ours` returns first, and must arrive at what it returns second."""
        given, expected = self._run(_call, ours)
        _compare(name, self._run(_call, peer._replace(arguments=(given,))), expected, "float32")

    def table(self, cases, deadline):
        for i, case in enumerate(cases):
            if not i:
                row(*COLUMNS)
                row(*["---"] * len(COLUMNS))
            if time.monotonic() > deadline:
                row(case.name, "not run: out of time")
            else:
                self._race(case)

    def _race(self, case):
        ready = {case.ours: self._run(_prepare, case.ours)}
        for name, entry in ((name, entry) for name, entries in case.peers.items() for entry in entries):
            try:
                ready[entry] = self._run(_prepare, entry)
            except Exception as error:  # not installed, out of memory, or not for this device
                row(case.name, f"{name} failed: {error!r:.100}")
                continue
            _compare(f"{case.name}, {name}", ready[entry].results, ready[case.ours].results, case.dtype)

        times = {entry: [prepared.seconds] for entry, prepared in ready.items()}
        limit = HOPELESS * min((x.seconds for entry, x in ready.items() if entry != case.ours), default=math.inf)
        racing = [entry for entry, x in ready.items() if x.seconds < limit or entry == case.ours]
        for _ in range(np.clip(round(ROW_SECONDS / ready[case.ours].seconds), 2, ROUNDS)):
            for entry in racing:
                times[entry].append(self._run(_time, entry, math.ceil(ROUND_SECONDS / min(times[entry]))))
        medians = {entry: statistics.median(seconds) for entry, seconds in times.items()}
        for worker in self._workers.values():
            worker.submit(_forget).result()

        flops = case.flops or ready[case.ours].flops
        for name, entries in {"mocode_jax": [case.ours], **case.peers}.items():
            if entry := min((entry for entry in entries if entry in ready), key=medians.get, default=None):
                seconds, prepared = medians[entry], ready[entry]
                ratio = f"{seconds / medians[case.ours]:.2f}×" * (entry != case.ours)
                share = f"{flops / seconds / self._rate(case.dtype):.0%} of {self._rate(case.dtype) / 1e9:,.0f} GFLOP/s"
                figures = f"{1000 * seconds:,.1f}", ratio, f"{prepared.megabytes:,.0f}", f"{prepared.first:.1f}", share
                row(case.name, name, *figures)

    def _matrix_rate(self, dtype):
        size = 8192 if self.accelerated else 2048
        self._run(_prepare, entry := Entry("jax", "product", (size, dtype)))
        return 2 * size**3 / min(self._run(_time, entry, 3) for _ in range(5))

    def _run(self, function, entry, *arguments):
        return self._workers[entry.framework].submit(function, entry, *arguments).result()


def row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def _compare(name, found, expected, dtype):
    for one, other in zip(found, expected, strict=True):
        error = np.linalg.norm(one - other) / np.linalg.norm(other)
        if not error < (5e-2 if dtype == "bfloat16" else 2e-3):
            raise SystemExit(f"{name}: the contenders compute different things. They differ by {error:.1%}.")
