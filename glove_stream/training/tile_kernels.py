"""Kernels that turn stored cells into shuffled tiles."""

import math

import numpy as np

from glove_stream.machine.arrays import Array, Bools, Ids, Longs
from glove_stream.machine.intrinsics import scramble
from glove_stream.machine.jit import kernel

PAIR = np.dtype([("first", np.int32), ("second", np.int32), ("count", np.float32)])
CELL = np.dtype(
    [("row", np.uint16), ("column", np.uint16), ("log_count", np.float32), ("weight", np.float32)]
)


@kernel
def to_pairs(keys: Longs, values: Longs, row_of: Ids, unit: int, seed: int, pairs: Array) -> int:
    """Keep the cells between words that have rows, each in a random orientation."""
    size = 0
    for index in range(len(keys)):
        high = row_of[np.uint64(keys[index] >> 32)]
        low = row_of[np.uint64(keys[index] & 0xFFFFFFFF)]
        mixed = scramble(keys[index] ^ seed)
        swap = (high ^ low) & scramble(mixed ^ mixed >> 29) >> 63
        pair = pairs[np.uint64(size)]
        pair.first, pair.second = high ^ swap, low ^ swap
        pair["count"] = values[index] / unit
        size += (high | low >= 0) & (values[index] > 0)
    return size


@kernel
def phrases_last(pairs: Array, is_phrase: Bools) -> int:
    """Move the pairs with a phrase to the end, with the phrase first. Return where they start."""
    size = 0
    for index in range(len(pairs)):
        pair, front = pairs[index], pairs[size]
        first, second, count = pair.first, pair.second, pair["count"]
        if is_phrase[second]:
            pair.first, pair.second = second, first
        elif not is_phrase[first]:
            pair.first, pair.second, pair["count"] = front.first, front.second, front["count"]
            front.first, front.second, front["count"] = first, second, count
            size += 1
    return size


@kernel
def count_by_tile(pairs: Array, group_bits: int, sizes: Longs) -> None:
    mask = (1 << group_bits) - 1
    for index in range(len(pairs)):
        pair = pairs[index]
        sizes[np.uint64((pair.first & mask) << group_bits | pair.second & mask)] += 1


@kernel
def scatter(
    pairs: Array, group_bits: int, x_max: float, alpha: float, cursors: Longs, cells: Array
) -> float:
    """Move pairs to their tiles. Return the loss that a model of all zeros has on them."""
    mask, blank_loss = (1 << group_bits) - 1, 0.0
    log_x_max, power = np.float32(math.log(x_max)), np.float32(alpha)
    for index in range(len(pairs)):
        pair = pairs[index]
        tile = np.uint64((pair.first & mask) << group_bits | pair.second & mask)
        cell = cells[np.uint64(cursors[tile])]
        cursors[tile] += 1
        log_count = math.log(pair["count"])
        cell.row, cell.column = pair.first >> group_bits, pair.second >> group_bits
        cell.log_count = log_count
        cell.weight = math.exp(power * min(log_count - log_x_max, np.float32(0)))
        blank_loss += cell.weight * log_count * log_count
    return blank_loss / 2


@kernel
def shuffle_tiles(cell_words: Ids, tile_starts: Longs, seed: int) -> None:
    """Fisher-Yates within each tile. `cell_words` views each cell as three integers."""
    random = seed
    for tile in range(len(tile_starts) - 1):
        start = tile_starts[tile]
        for last in range(1, tile_starts[tile + 1] - start):
            random = scramble(random)
            a = np.uint64(3 * (start + last))
            b = np.uint64(3 * (start + ((random >> 33 & 0x7FFFFFFF) * (last + 1) >> 31)))
            for _ in range(3):
                cell_words[a], cell_words[b] = cell_words[b], cell_words[a]
                a += np.uint64(1)
                b += np.uint64(1)
