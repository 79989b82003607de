"""When freed memory goes back to the system."""

import ctypes

_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Call it before threads start. `release_freed_memory` cannot shorten a thread's own heap."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)


def release_freed_memory() -> None:
    """glibc keeps what a cycle's arrays took, and ever more as they grow. musl has no need."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
