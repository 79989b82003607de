"""The one way that kernels are compiled."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from glove_stream.machine.build import package_digest

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for use in kernels. There, unlike in Python, int(x) would keep a narrow x narrow.
int64 = cast(Callable[[Any], int], np.int64)
float32 = cast(Callable[[Any], float], np.float32)

# Every fast-math flag except the two that let the compiler assume that NaN never happens.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH}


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
            return self._load_overload(signature, context)
        except Exception:  # a torn pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, data: Any) -> None:
        with suppress(Exception):
            super().save_overload(signature, data)


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache on disk if any cache folder is writable."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        dispatcher._cache = _ForgivingCache(function)
    return cast(Function, dispatcher)


def helper(function: Function) -> Function:
    """A part of a kernel, compiled into its callers."""
    return cast(Function, numba.njit(**_OPTIONS, forceinline=True, _nrt=False)(function))
