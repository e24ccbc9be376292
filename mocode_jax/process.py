"""Settings that change the whole process, so only commands apply them.

Call them before JAX first computes anything. Those for a CPU do nothing on an accelerator, or with
`MOCODE_CPU_TUNING=0`.
"""

import contextlib
import ctypes
import logging
import math
import mmap
import os
import platform
import re
import resource
import sys
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

log = logging.getLogger(__name__)

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8
CACHE_WARNING = r"Error (reading|writing) persistent compilation cache entry for '.*?': (.*)"


def keep_freed_memory() -> None:
    """Tell glibc to reuse freed memory, and the kernel to back it with huge pages.

    XLA frees its scratch space after every step. By default glibc hands it back to the kernel, and the
    next step pays a page fault for every 4 kB.
    """
    if _tuning_for_cpu() and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, value in ((M_TRIM_THRESHOLD, -1), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1)):
            libc.mallopt(option, value)
        # The advice stays with the heap after the block is freed. Nothing is touched, so it costs only addresses.
        size, libc.valloc.restype = ctypes.c_size_t(os.sysconf("SC_PHYS_PAGES") // 4 * mmap.PAGESIZE), ctypes.c_void_p
        block = ctypes.c_void_p(libc.valloc(size))
        libc.madvise(block, size, mmap.MADV_HUGEPAGE)
        libc.free(block)


def split_cores(*batches: int) -> None:
    """Make the cores devices, each with a share of a batch: that is faster than sharing out every operation.

    A count that the user has chosen stands.
    """
    if not _tuning_for_cpu():
        return
    import jax

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if jax.config.values["jax_num_cpu_devices"] < 0 and "device_count" not in os.environ.get("XLA_FLAGS", ""):
        with contextlib.suppress(RuntimeError):  # JAX has already started
            jax.config.update("jax_num_cpu_devices", math.gcd(cores, *batches))
        # XLA ends a process whose devices wait 40 s for each other, as they do when it is suspended.
        _add_flag("--xla_cpu_collective_call_terminate_timeout_seconds", str(10**8))


def compile_small_loops() -> None:
    """Have XLA make one kernel of each loop over little data. On a CPU, every random draw is such a loop."""
    if _tuning_for_cpu():
        _add_flag("--xla_backend_extra_options", "xla_cpu_small_while_loop_byte_threshold=1000000")


def allow_open_files() -> None:
    """A sweep keeps a few files open for each trial, and a pod runs hundreds at once."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def cache_compilations() -> None:
    """Keep compiled programs on disk, unless JAX's own settings say where, or not to. Its failure stops nothing."""
    import jax

    # XLA writes a GPU's autotuning results there itself, outside JAX's handling of errors.
    defaults: dict[str, Any] = {
        "jax_persistent_cache_min_compile_time_secs": 0.1,
        "jax_persistent_cache_enable_xla_caches": "none",
    }
    if jax.config.values["jax_compilation_cache_dir"] is None and not jax.distributed.is_initialized():
        defaults |= {"jax_compilation_cache_dir": str(_default_cache()), "jax_compilation_cache_max_size": 2**30}
        _remove_unfinished(_default_cache())
    for name, value in defaults.items():
        if name.upper() not in os.environ:
            jax.config.update(name, value)
    _report_cache_failure_once(jax.config.values["jax_compilation_cache_dir"])


def drop_default_cache() -> None:
    """For a job of several processes, which may cache only in a place that the user has named as shared.

    Only process 0 writes the cache. Were it alone to find a program there, the others would compile that
    and wait for its share of the autotuning.
    """
    import jax

    cache = jax.config.values["jax_compilation_cache_dir"]
    if cache == str(_default_cache()) and "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        jax.config.update("jax_compilation_cache_dir", None)


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mocode_jax" / "compiled"


def _remove_unfinished(cache: Path) -> None:
    """A full disk leaves part of an entry, without its time of use. JAX would then never write another."""
    with contextlib.suppress(OSError):
        names = {file.name for file in cache.iterdir()}
        for name in names:
            if name.endswith("-cache") and name.removesuffix("cache") + "atime" not in names:
                (cache / name).unlink()


def _report_cache_failure_once(cache: str | None) -> None:
    """JAX warns for every program, and does not say where the cache is."""
    show, reported = warnings.showwarning, False

    def show_once(message: Warning | str, *details: Any, **more: Any) -> None:
        nonlocal reported
        if not (failure := re.match(CACHE_WARNING, str(message))):
            show(message, *details, **more)
        elif not reported:
            reported = True
            log.warning("Going on without the compilation cache in %s (%s)", cache, failure[2])

    warnings.filterwarnings("always", CACHE_WARNING)
    warnings.showwarning = show_once


def _tuning_for_cpu() -> bool:
    """JAX names its platform only by starting it, and then it is too late. So go by what it is told or could load."""
    from importlib.metadata import entry_points

    if os.environ.get("MOCODE_CPU_TUNING", "").lower() in ("0", "false", "no", "off"):
        return False
    jax = sys.modules.get("jax")
    if platforms := jax.config.jax_platforms if jax else os.environ.get("JAX_PLATFORMS"):
        return platforms.split(",")[0] == "cpu"
    named = os.environ.get("TPU_LIBRARY_PATH") or os.environ.get("PJRT_NAMES_AND_LIBRARY_PATHS")
    return not (named or find_spec("libtpu") or find_spec("jax_plugins") or entry_points(group="jax_plugins"))


def _add_flag(name: str, value: str) -> None:
    if name not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{flags} {name}={value}".strip()
