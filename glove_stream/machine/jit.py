"""The one way that kernels are compiled."""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from glove_stream.machine.build import package_digest

log = logging.getLogger(__name__)

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for use in kernels. There, unlike in Python, int(x) would keep a narrow x narrow.
int64 = cast(Callable[[Any], int], np.int64)
float32 = cast(Callable[[Any], float], np.float32)

# Every fast-math flag except the two that let the compiler assume that NaN never happens.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
# A kernel allocates nothing, so it needs no counts of references, which are slow to compile.
_OPTIONS = {"error_model": "numpy", "fastmath": _FAST_MATH, "_nrt": False, "no_cfunc_wrapper": True}


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """Numba neither syncs its cache nor catches write errors; either costs us only a compile."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba watches only the kernel's own file, but compiles in what that file imports.
        self._cache_file._source_stamp = (self._cache_file._source_stamp, package_digest())

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # Numba would first import all that compiling needs, which takes half a second.
            rtsys.initialize(context)
            found = self._load_overload(signature, context)
            # Two processes that compile for different types at once may choose one file name.
            return found if found and found.signature.args == signature else None
        except Exception:  # a torn pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, data)

    @property
    def is_empty(self) -> bool:
        with suppress(Exception):
            return not self._cache_file._load_index()
        return True


class _Announcer(event.Listener):  # type: ignore[misc]
    """Says once why this run is slow."""

    has_spoken = False

    def on_start(self, started: Any) -> None:
        is_ours = started.data["dispatcher"].py_func.__module__.startswith("glove_stream.")
        if is_ours and not self.has_spoken:
            self.has_spoken = True
            # Python shows only warnings to a program that has not set up logging.
            level = logging.INFO if log.hasHandlers() else logging.WARNING
            log.log(level, "compiling glove-stream's kernels for this CPU; later runs reuse them")

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache on disk if any cache folder is writable."""
    dispatcher = numba.njit(**_OPTIONS, nogil=True)(function)
    with suppress(RuntimeError):
        dispatcher._cache = _ForgivingCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """A part of a kernel, compiled into its callers."""
    return cast(
        Function, numba.njit(**_OPTIONS, forceinline=True, no_cpython_wrapper=True)(function)
    )


def awaits_caching(function: Callable[..., Any]) -> bool:
    """Whether a kernel has yet to be compiled, and could then be loaded by any process."""
    cache = cast(Any, function)._cache
    return isinstance(cache, _ForgivingCache) and cache.is_empty
