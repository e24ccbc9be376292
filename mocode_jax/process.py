"""Settings that change the whole process, so only commands apply them.

Call them before JAX first computes anything.
"""

import ctypes
import os
import platform
import resource
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Tell glibc to reuse freed memory.

    XLA frees its scratch space after every step. By default glibc hands it back to the kernel, and the
    next step pays a page fault for every 4 kB.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, value in ((M_TRIM_THRESHOLD, -1), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1)):
            libc.mallopt(option, value)


def compile_small_loops() -> None:
    """Have XLA make one kernel of each loop over little data. On a CPU, every random draw is such a loop."""
    flags = os.environ.get("XLA_FLAGS", "")
    if "xla_backend_extra_options" not in flags:
        option = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000"
        os.environ["XLA_FLAGS"] = f"{flags} {option}".strip()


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
