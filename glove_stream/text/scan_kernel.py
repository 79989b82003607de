"""The kernel that finds the tokens of a text and numbers the distinct ones."""

import numpy as np

from glove_stream.machine.arrays import Array, Bools, Ids
from glove_stream.machine.intrinsics import scramble
from glove_stream.machine.jit import kernel
from glove_stream.text.piece import BREAK, HOLE

_NEWLINE = 10


@kernel
def scan(
    codes: Array,
    in_token: Bools,
    max_length: int,
    slots: Ids,
    spelling_starts: Ids,
    spellings: Array,
    tokens: Ids,
) -> tuple[int, int]:
    """Return how much of `tokens` and of `spellings` is used.

    `codes` ends with a separator. `slots` is a zeroed hash table whose size is a power of two;
    if it gets half full, the result is (-1, -1).
    `spellings` receives each distinct token once, followed by a newline.
    """
    size, distinct, spelled, position = 0, 0, 0, 0
    while position < len(codes):
        start, mixed = position, 0
        while in_token[codes[np.uint64(position)]]:
            mixed = scramble(mixed ^ np.int64(codes[np.uint64(position)]))
            position += 1
        length = position - start
        if length > max_length:
            tokens[size] = HOLE
            size += 1
        elif length:
            slot = scramble(mixed ^ mixed >> 29) >> 32 & len(slots) - 1
            while slots[slot]:
                known = spelling_starts[slots[slot] - 1]
                same = 0
                while same < length and spellings[known + same] == codes[start + same]:
                    same += 1
                if same == length and spellings[known + same] == _NEWLINE:
                    break
                slot = slot + 1 & len(slots) - 1
            if not slots[slot]:
                if 2 * distinct >= len(slots):
                    return -1, -1
                spelling_starts[distinct] = spelled
                for offset in range(length):
                    spellings[spelled + offset] = codes[start + offset]
                spellings[spelled + length] = _NEWLINE
                spelled += length + 1
                distinct += 1
                slots[slot] = distinct
            tokens[size] = slots[slot] - 1
            size += 1
        if codes[position] == _NEWLINE:
            tokens[size] = BREAK
            size += 1
        position += 1
    return size, spelled
