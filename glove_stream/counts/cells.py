"""Cells: pairs of word ids with a whole-number value each."""

import math
from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Array, Longs

ROW_SHIFT = 32
COLUMN_MASK = (1 << ROW_SHIFT) - 1
END_OF_KEYS = np.iinfo(np.int64).max
_EXACT_WINDOW = 16


class Cells(NamedTuple):
    """A key is `row << 32 | column`; in a pair, the row is the higher word id."""

    keys: Longs
    values: Longs

    @property
    def size(self) -> int:
        return len(self.keys)

    @property
    def rows(self) -> Longs:
        return self.keys >> ROW_SHIFT

    @property
    def columns(self) -> Longs:
        return self.keys & COLUMN_MASK

    def part(self, chosen: slice | Array) -> "Cells":
        return Cells(self.keys[chosen], self.values[chosen])


NO_CELLS = Cells(np.empty(0, np.int64), np.empty(0, np.int64))


def concatenate(parts: list[Cells]) -> Cells:
    keys, values = zip(NO_CELLS, *parts, strict=True)
    return Cells(np.concatenate(keys), np.concatenate(values))


def make_keys(rows: Array | int, columns: Array | int) -> Longs:
    return np.asarray(rows, np.int64) << ROW_SHIFT | np.asarray(columns, np.int64)


def pair_keys(first: Array | int, second: Array | int) -> Longs:
    return make_keys(np.maximum(first, second), np.minimum(first, second))


def distance_weights(window: int) -> Longs:
    """weights[d] is 1/d in whole units, so that sums are exact; weights[1] is the unit."""
    unit = math.lcm(*range(1, min(window, _EXACT_WINDOW) + 1))
    return np.array([0] + [round(unit / distance) for distance in range(1, window + 1)], np.int64)
