"""Cells: pairs of word ids with a whole-number value each."""

import math
import struct
from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Array, Longs

_MAJOR_SHIFT = 32
_MINOR_MASK = (1 << _MAJOR_SHIFT) - 1
END_OF_KEYS = np.iinfo(np.int64).max
_EXACT_WINDOW = 16

# How cells are stored; `docs/formats.md` gives the whole layout.
BLOCK_CELLS = 32
RUN_HEADER = struct.Struct("<Q")  # the number of cells
RUN_NAME = struct.Struct(">IB")  # the shard's first major, the run's place in its stack
TOP_PLACE = 255


class Cells(NamedTuple):
    """A key is `major << 32 | minor`. In a pair of words, the major is the higher id."""

    keys: Longs
    values: Longs

    @property
    def size(self) -> int:
        return len(self.keys)

    @property
    def majors(self) -> Longs:
        return self.keys >> _MAJOR_SHIFT

    @property
    def minors(self) -> Longs:
        return self.keys & _MINOR_MASK

    def part(self, chosen: slice | Array) -> "Cells":
        return Cells(self.keys[chosen], self.values[chosen])


NO_CELLS = Cells(np.empty(0, np.int64), np.empty(0, np.int64))


def concatenate(parts: list[Cells]) -> Cells:
    keys, values = zip(NO_CELLS, *parts, strict=True)
    return Cells(np.concatenate(keys), np.concatenate(values))


def summed(cells: Cells) -> Cells:
    """Sum equal keys. The result is in key order."""
    if (cells.keys[1:] > cells.keys[:-1]).all():
        return cells
    keys, values = cells.part(np.argsort(cells.keys, kind="stable"))
    firsts = np.flatnonzero(np.diff(keys, prepend=-1))
    return Cells(keys[firsts], np.add.reduceat(values, firsts))


def make_keys(majors: Array | int, minors: Array | int) -> Longs:
    return np.asarray(majors, np.int64) << _MAJOR_SHIFT | np.asarray(minors, np.int64)


def pair_keys(first: Array | int, second: Array | int) -> Longs:
    return make_keys(np.maximum(first, second), np.minimum(first, second))


def distance_weights(window: int) -> Longs:
    """weights[d] is 1/d in whole units, so that sums are exact; weights[1] is the unit."""
    unit = math.lcm(*range(1, min(window, _EXACT_WINDOW) + 1))
    return np.array([0] + [round(unit / distance) for distance in range(1, window + 1)], np.int64)
