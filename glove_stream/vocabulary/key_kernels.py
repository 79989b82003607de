"""Kernels that hash words to keys, number the distinct keys, and pick out spellings."""

import numpy as np

from glove_stream.machine.arrays import Array, Bytes, Ids, Longs
from glove_stream.machine.intrinsics import prefetch, scramble
from glove_stream.machine.jit import helper, int64, kernel

KEY_MASK = (1 << 62) - 1


@helper
def _mix(state: int) -> int:
    state = scramble(state)
    return state ^ (state >> 32 & 0xFFFFFFFF)


@kernel
def hash_words(codes: Array, starts: Longs, lengths: Longs, keys: Longs) -> None:
    """Stored keys depend on every step of this."""
    for index in range(len(lengths)):
        state = _mix(lengths[index])
        for position in range(starts[index], starts[index] + lengths[index]):
            state = _mix(state ^ int64(codes[np.uint64(position)]))
        keys[index] = _mix(state) & KEY_MASK


@kernel
def number_keys(keys: Longs, slots: Longs, known: int, numbers: Ids) -> None:
    """Give each key its number, and a new key the next one after the `known`.

    `slots` is a hash table with room to spare: pairs of a key and its number plus 1, or zeros.
    """
    mask = len(slots) - 2
    for index in range(len(keys)):
        prefetch(slots, keys[min(index + 8, len(keys) - 1)] & mask)
        slot = keys[index] & mask
        while slots[slot + 1] and slots[slot] != keys[index]:
            slot = slot + 2 & mask
        if not slots[slot + 1]:
            known += 1
            slots[slot], slots[slot + 1] = keys[index], known
        numbers[index] = slots[slot + 1] - 1


@kernel
def gather(text: Bytes, starts: Longs, stops: Longs, chosen: Bytes) -> None:
    """Put spans of a text one after another."""
    size = 0
    for index in range(len(starts)):
        for position in range(starts[index], stops[index]):
            chosen[np.uint64(size)] = text[np.uint64(position)]
            size += 1
