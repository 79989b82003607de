"""Kernels that turn stored cells into shuffled tiles."""

import math

import numpy as np

from glove_stream.machine.arrays import Array, Bools, Floats, Ids, Longs
from glove_stream.machine.intrinsics import scramble
from glove_stream.machine.jit import float32, helper, int64, kernel

PAIR = np.dtype([("first", np.int32), ("second", np.int32), ("count", np.float32)])
CELL = np.dtype([("row", np.uint16), ("column", np.uint16), ("level", np.uint16)])
_LEVELS_PER_LOG = float32(1024)
_LEVEL_OF_ONE = float32(8192)
LOG_COUNTS = (np.arange(1 << 16) - _LEVEL_OF_ONE) / _LEVELS_PER_LOG
"""The log count of each level. A cell stores its count as a level, which is right to 0.05%."""


@helper
def log_count_of(level: int) -> float:
    return (float32(level) - _LEVEL_OF_ONE) / _LEVELS_PER_LOG


@kernel
def to_pairs(
    keys: Longs, values: Longs, row_of: Ids, unit: int, seed: int, thresholds: Longs, pairs: Array
) -> int:
    """Keep the cells between words that have rows, each in a random orientation.

    A cell must also reach one of the `thresholds`, which its key picks. Their number is a power of
    two.
    """
    size, share = 0, float32(1 / unit)
    for index in range(len(keys)):
        mixed = scramble(keys[index] ^ seed)
        mixed = scramble(mixed ^ mixed >> 29)
        high = row_of[np.uint64(keys[index] >> 32)]
        low = row_of[np.uint64(keys[index] & 0xFFFFFFFF)]
        swap = (high ^ low) & mixed >> 63
        pair = pairs[np.uint64(size)]
        pair.first, pair.second = high ^ swap, low ^ swap
        pair["count"] = float32(values[index]) * share
        size += (high | low >= 0) & (
            values[index] >= thresholds[np.uint64(mixed >> 40 & len(thresholds) - 1)]
        )
    return size


@helper
def _place(pair: Array, is_phrase: Bools, group_bits: int) -> tuple[int, int, int]:
    """A pair's tile and rows. Pairs with a phrase have their own tiles, with the phrase first."""
    first, second, mask = int64(pair["first"]), int64(pair["second"]), (1 << group_bits) - 1
    if is_phrase[np.uint64(second)]:
        first, second = second, first
    layer = int64(is_phrase[np.uint64(first)])
    return (layer << group_bits | first & mask) << group_bits | second & mask, first, second


@kernel
def count_by_tile(pairs: Array, is_phrase: Bools, group_bits: int, sizes: Longs) -> None:
    for index in range(len(pairs)):
        sizes[np.uint64(_place(pairs[index], is_phrase, group_bits)[0])] += 1


@kernel
def scatter(
    pairs: Array, is_phrase: Bools, group_bits: int, weights: Floats, cursors: Longs, cells: Array
) -> float:
    """Move pairs to their tiles. Return the loss that a model of all zeros has on them."""
    blank_loss = 0.0
    for index in range(len(pairs)):
        tile, first, second = _place(pairs[index], is_phrase, group_bits)
        cell = cells[np.uint64(cursors[np.uint64(tile)])]
        cursors[np.uint64(tile)] += 1
        log_count = math.log(pairs[index]["count"])
        level = int64(log_count * _LEVELS_PER_LOG + _LEVEL_OF_ONE + float32(0.5))
        cell.row, cell.column, cell.level = first >> group_bits, second >> group_bits, level
        blank_loss += weights[np.uint64(level)] * log_count * log_count
    return blank_loss / 2


@kernel
def shuffle_tiles(cell_fields: Array, tile_starts: Longs, seed: int) -> None:
    """Fisher-Yates within each tile. `cell_fields` views each cell as three integers."""
    random = seed
    for tile in range(len(tile_starts) - 1):
        start = tile_starts[tile]
        for last in range(1, tile_starts[tile + 1] - start):
            random = scramble(random)
            a = np.uint64(3 * (start + last))
            b = np.uint64(3 * (start + ((random >> 33 & 0x7FFFFFFF) * (last + 1) >> 31)))
            for _ in range(3):
                cell_fields[a], cell_fields[b] = cell_fields[b], cell_fields[a]
                a += np.uint64(1)
                b += np.uint64(1)
