"""Kernels that pack, search and merge sorted cells. `docs/formats.md` gives the byte layout."""

import numpy as np

from glove_stream.machine.arrays import Bytes, Ids, Longs
from glove_stream.machine.jit import helper, int64, kernel
from glove_stream.storage.sparse.cells import BLOCK_CELLS

MISSING = -1


@helper
def _put_number(data: Bytes, position: int, number: int) -> int:
    """Write a variable-length number. It may overwrite one byte past the number's end."""
    while number >= 1 << 14:
        data[np.uint64(position)] = number & 127 | 128
        number >>= 7
        position += 1
    longer = int64(number >= 128)
    data[np.uint64(position)] = number & 127 | longer << 7
    data[np.uint64(position + 1)] = number >> 7
    return position + 1 + longer


@helper
def _get_number(data: Bytes, position: int) -> tuple[int, int]:
    # Numbers of one and two bytes are equally common, so those are told apart without a branch.
    first, second = int64(data[np.uint64(position)]), int64(data[np.uint64(position + 1)])
    longer = first >> 7
    number = first & 127 | ((second & 127) << 7) * longer
    position += 1 + longer
    more, shift = first & second, 14
    while more >= 128:
        more = int64(data[np.uint64(position)])
        number |= (more & 127) << shift
        shift += 7
        position += 1
    return number, position


@helper
def _value_of(code: int, singles: Longs) -> int:
    last = len(singles) - 1
    return singles[np.uint64(min(code, last))] if code <= last else code - last


@helper
def _block_of(first_keys: Longs, key: int, block: int) -> int:
    """The last block from `block` on that starts at or before `key`, found by galloping."""
    step = 1
    while block + step < len(first_keys) and first_keys[block + step] <= key:
        block += step
        step *= 2
    while step > 1:
        step //= 2
        if block + step < len(first_keys) and first_keys[block + step] <= key:
            block += step
    return block


@kernel
def pack(
    keys: Longs, values: Longs, singles: Longs, first_keys: Longs, offsets: Ids, data: Bytes
) -> int:
    """Fill the three output arrays and return how much of `data` is used."""
    last = len(singles) - 1
    position = 0
    previous = 0
    for index in range(len(keys)):
        if index % BLOCK_CELLS == 0:
            previous = keys[index]
            first_keys[index // BLOCK_CELLS] = previous
            offsets[index // BLOCK_CELLS] = position
        value = values[index]
        distance = min(int(singles[1] / value + 0.5), last) if value else 0
        position = _put_number(data, position, keys[index] - previous)
        position = _put_number(
            data, position, distance if singles[distance] == value else value + last
        )
        previous = keys[index]
    data[position] = 0  # _get_number reads one byte ahead
    return position + 1


@kernel
def unpack_ranges(
    size: int,
    first_keys: Longs,
    offsets: Ids,
    data: Bytes,
    singles: Longs,
    lows: Longs,
    highs: Longs,
    keys: Longs,
    values: Longs,
) -> int:
    """Write the cells with low <= key < high, for rising ranges, and return their number."""
    found = 0
    span = 0
    block = 0
    while span < len(lows) and block < len(first_keys):
        block = _block_of(first_keys, lows[span], block)
        key, position = first_keys[block], int64(offsets[block])
        for _ in range(min(BLOCK_CELLS, size - block * BLOCK_CELLS)):
            gap, position = _get_number(data, position)
            code, position = _get_number(data, position)
            key += gap
            while key >= highs[span]:
                span += 1
                if span == len(lows):
                    return found
            if key >= lows[span]:
                keys[found] = key
                values[found] = _value_of(code, singles)
                found += 1
        block += 1
    return found


@kernel
def look_up(
    size: int,
    first_keys: Longs,
    offsets: Ids,
    data: Bytes,
    singles: Longs,
    keys: Longs,
    values: Longs,
) -> None:
    """For rising `keys`, fill in each value that is still MISSING and that this run holds."""
    block, left, key, code, position = 0, 0, -1, 0, 0
    next_block_key = first_keys[0]
    for index in range(len(keys)):
        wanted = keys[index]
        if values[index] != MISSING:
            continue
        if wanted >= next_block_key:
            block = _block_of(first_keys, wanted, block)
            next_block_key = first_keys[block + 1] if block + 1 < len(first_keys) else 2**63 - 1
            left = min(BLOCK_CELLS, size - block * BLOCK_CELLS) - 1
            key = first_keys[block]
            code, position = _get_number(data, offsets[block] + 1)
        while key < wanted and left:
            gap, position = _get_number(data, position)
            code, position = _get_number(data, position)
            key += gap
            left -= 1
        if key == wanted:
            values[index] = _value_of(code, singles)


@kernel
def add(
    first_keys: Longs,
    first_values: Longs,
    second_keys: Longs,
    second_values: Longs,
    keys: Longs,
    values: Longs,
) -> int:
    """Merge two sorted sets of cells, adding where both have a key, and return the merged size."""
    first, second, size = 0, 0, 0
    while first < len(first_keys) and second < len(second_keys):
        # Which side comes next is a coin toss, so sign bits decide it, not a branch.
        one, other = first_keys[np.uint64(first)], second_keys[np.uint64(second)]
        takes_first, takes_second = (one - other - 1) >> 63 & 1, (other - one - 1) >> 63 & 1
        keys[np.uint64(size)] = other + ((one - other) & -takes_first)
        values[np.uint64(size)] = (first_values[np.uint64(first)] & -takes_first) + (
            second_values[np.uint64(second)] & -takes_second
        )
        first, second, size = first + takes_first, second + takes_second, size + 1
    for rest in range(first, len(first_keys)):
        keys[np.uint64(size)], values[np.uint64(size)] = first_keys[rest], first_values[rest]
        size += 1
    for rest in range(second, len(second_keys)):
        keys[np.uint64(size)], values[np.uint64(size)] = second_keys[rest], second_values[rest]
        size += 1
    return size


@kernel
def overlay(
    old_keys: Longs,
    old_values: Longs,
    new_keys: Longs,
    new_values: Longs,
    keys: Longs,
    values: Longs,
) -> int:
    """Merge two sorted sets of cells, the new value winning, and return the merged size."""
    old, size = 0, 0
    for new in range(len(new_keys)):
        key = new_keys[new]
        while old < len(old_keys) and old_keys[old] <= key:
            keys[size] = old_keys[old]
            values[size] = old_values[old]
            size += old_keys[old] != key
            old += 1
        keys[size] = key
        values[size] = new_values[new]
        size += 1
    for rest in range(old, len(old_keys)):
        keys[size] = old_keys[rest]
        values[size] = old_values[rest]
        size += 1
    return size
