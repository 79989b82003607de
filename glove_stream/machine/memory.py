"""Giving freed memory back to the system."""

import ctypes


def release_freed_memory() -> None:
    """glibc keeps what a cycle's arrays took, and ever more as they grow. musl has no need."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
