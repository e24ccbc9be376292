"""Settings that change the whole process, so only commands apply them.

Call them before JAX first computes anything.
"""

import contextlib
import ctypes
import math
import mmap
import os
import platform
import resource
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Tell glibc to reuse freed memory, and the kernel to back it with huge pages.

    XLA frees its scratch space after every step. By default glibc hands it back to the kernel, and the
    next step pays a page fault for every 4 kB.
    """
    if platform.libc_ver()[0] == "glibc":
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

    A count that the user has chosen stands. An accelerator is not affected.
    """
    import jax

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if jax.config.values["jax_num_cpu_devices"] < 0 and "device_count" not in os.environ.get("XLA_FLAGS", ""):
        with contextlib.suppress(RuntimeError):  # JAX has already started
            jax.config.update("jax_num_cpu_devices", math.gcd(cores, *batches))
        # XLA ends a process whose devices wait 40 s for each other, as they do when it is suspended.
        _add_flag("--xla_cpu_collective_call_terminate_timeout_seconds", str(10**8))


def compile_small_loops() -> None:
    """Have XLA make one kernel of each loop over little data. On a CPU, every random draw is such a loop."""
    _add_flag("--xla_backend_extra_options", "xla_cpu_small_while_loop_byte_threshold=1000000")


def allow_open_files() -> None:
    """A sweep keeps a few files open for each trial, and a pod runs hundreds at once."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def cache_compilations() -> None:
    """Keep compiled programs on disk, unless JAX's own variables say where, or not to. Call before importing JAX."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mocode_jax" / "compiled"
    if os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache)) == str(cache):
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(2**30))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")


def _add_flag(name: str, value: str) -> None:
    if name not in (flags := os.environ.get("XLA_FLAGS", "")):
        os.environ["XLA_FLAGS"] = f"{flags} {name}={value}".strip()
