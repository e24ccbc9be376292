"""A setting of the C allocator that speeds up XLA on a CPU."""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Tell glibc to reuse freed memory. Call it before JAX starts its threads.

    XLA frees its scratch space after every step. By default glibc hands it back to the kernel, and the
    next step pays a page fault for every 4 kB. This changes the whole process, so only commands call it.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        for option, value in ((M_TRIM_THRESHOLD, -1), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1)):
            libc.mallopt(option, value)
