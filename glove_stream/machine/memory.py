"""When freed memory goes back to the system."""

import ctypes

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def share_one_heap() -> None:
    """Call it before threads start. `release_freed_memory` cannot shorten a thread's own heap."""
    _tune(_M_ARENA_MAX, 1)


def keep_freed_memory() -> None:
    """Have glibc reuse what any thread frees, since fresh pages cost more than filling them does.

    Call it before threads start.
    """
    share_one_heap()
    _tune(_M_TRIM_THRESHOLD, 1 << 30)
    _tune(_M_MMAP_THRESHOLD, 1 << 28)


def release_freed_memory() -> None:
    """glibc keeps what a cycle's arrays took, and ever more as they grow. musl has no need."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def _tune(option: int, value: int) -> None:
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(option, value)
