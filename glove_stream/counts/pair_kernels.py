"""Kernels that turn token ids into sorted cells, one row of the matrix at a time."""

import numpy as np

from glove_stream.machine.arrays import Bools, Ids, Longs
from glove_stream.machine.intrinsics import lowest_bit, prefetch
from glove_stream.machine.jit import helper, kernel
from glove_stream.text.marks import BREAK


@kernel
def group_positions(tokens: Ids, carried: Bools, cursors: Longs, positions: Ids) -> None:
    """List each word's positions from its cursor on. A carried token's position is negated."""
    for position in range(len(tokens)):
        word = tokens[position]
        if word >= 0:
            positions[cursors[word]] = -position if carried[position] else position
            cursors[word] += 1


@helper
def _tally(neighbour: int, row: int, weight: int, sums: Longs, touched: Ids, found: int) -> int:
    # Holes and higher ids land in the spare slot row + 1: a branch here would be a coin toss.
    column = np.uint64(min(neighbour & 0xFFFFFFFF, row + 1))
    touched[np.uint64(found)] = column
    found += sums[column] == 0
    sums[column] += weight
    return found


@kernel
def count_rows(
    tokens: Ids,
    carried: Bools,
    starts: Longs,
    positions: Ids,
    rows: Longs,
    weights: Longs,
    sums: Longs,
    touched: Ids,
    marks: Longs,
    mark_groups: Longs,
    keys: Longs,
    values: Longs,
) -> int:
    """Write the cells of `rows` in key order and return how many there are.

    `tokens` starts and ends with a BREAK. `sums` and both bitmaps come and go zeroed.
    """
    size = 0
    for row in rows:
        found = 0
        sums[row + 1] = 1
        for index in range(starts[row], starts[row + 1]):
            ahead = abs(positions[min(index + 6, len(positions) - 1)])
            prefetch(tokens, ahead - 8)
            prefetch(tokens, ahead + 8)
            is_carried = positions[index] < 0
            centre = abs(positions[index])
            for distance in range(1, len(weights)):
                neighbour = tokens[np.uint64(centre + distance)]
                if neighbour == BREAK:
                    break
                if not (is_carried and carried[centre + distance]):
                    found = _tally(neighbour, row, weights[distance], sums, touched, found)
            for distance in range(1, 0 if is_carried else len(weights)):
                neighbour = tokens[np.uint64(centre - distance)]
                if neighbour == BREAK:
                    break
                found = _tally(neighbour, row, weights[distance], sums, touched, found)
        sums[row + 1] = 0

        # Walking a two-level bitmap yields the touched columns in order with no sort.
        for index in range(found):
            column = touched[index]
            marks[column >> 6] |= 1 << (column & 63)
            mark_groups[column >> 12] |= 1 << (column >> 6 & 63)
        for group in range((row >> 12) + 1):
            while mark_groups[group]:
                slot = group << 6 | lowest_bit(mark_groups[group])
                mark_groups[group] &= mark_groups[group] - 1
                bits = marks[slot]
                marks[slot] = 0
                while bits:
                    column = slot << 6 | lowest_bit(bits)
                    bits &= bits - 1
                    keys[size] = row << 32 | column
                    values[size] = sums[column]
                    sums[column] = 0
                    size += 1
    return size
