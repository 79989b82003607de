"""The array types that the stages hand each other, and a few operations that numpy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[np.bool_]
Bytes = NDArray[np.uint8]
Floats = NDArray[np.float32]
Ids = NDArray[np.int32]
Longs = NDArray[np.int64]


def ranges(starts: Array, stops: Array) -> Longs:
    """The numbers from each start up to its stop, one range after another."""
    sizes = (stops - starts).astype(np.int64)
    numbers = (stops - np.cumsum(sizes)).repeat(sizes)
    numbers += np.arange(len(numbers))
    return numbers


def is_first(ordered: Array) -> Bools:
    """A mask of the first of each run of equal values."""
    return np.append(True, ordered[1:] != ordered[:-1])[: len(ordered)]


def distinct(values: Longs) -> Longs:
    """Each value once, sorted. `np.unique` would hash large arrays, which is many times slower."""
    ordered = np.sort(values)
    return ordered[is_first(ordered)]


def slices(size: int, most: int) -> list[slice]:
    return [slice(start, min(size, start + most)) for start in range(0, size, most)]
