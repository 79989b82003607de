"""The kernels that normalise plain characters, find tokens and number the distinct ones."""

import numpy as np

from glove_stream.machine.arrays import Array, Bytes, Ids
from glove_stream.machine.intrinsics import scramble
from glove_stream.machine.jit import helper, kernel
from glove_stream.text.tokens.numbered import BREAK, HOLE
from glove_stream.text.tokens.shapes import (
    CONNECTS,
    DIGIT,
    GOES_ON,
    JOINS_DIGITS,
    JOINS_LETTERS,
    LETTER,
    STARTS,
    TAKES_SIGN,
)

_NEWLINE, _SHARP, _PLUS = map(ord, "\n#+")


@kernel
def fold(codes: Array, folded: Ids, spans: Ids) -> int:
    """Replace each code by `folded[code]`, and list the runs of lines for which that will not do.

    Those have a code that is negative in the table, whose last entry stands for all later codes.
    Returns how many `spans` are used. If they run out, the last takes in plain lines as well.
    """
    size, line_start, signs = 0, 0, 0
    last = np.uint32(len(folded) - 1)
    for position in range(len(codes)):
        code = codes[np.uint64(position)]
        new = folded[np.uint64(min(code, last))]
        codes[np.uint64(position)] = new
        signs |= new
        if code == _NEWLINE or position == len(codes) - 1:
            if signs < 0:
                if not size or (spans[size - 1, 1] != line_start and size < len(spans)):
                    spans[size, 0] = line_start
                    size += 1
                spans[size - 1, 1] = position + 1
            line_start, signs = position + 1, 0
    return size


@helper
def _bridge(codes: Array, classes: Bytes, position: int) -> int:
    """The length of a joiner here, such as an apostrophe, if the token goes on after it."""
    kind = classes[codes[position]]
    if kind & CONNECTS:
        stop = position + 1
        while classes[codes[stop]] & CONNECTS:
            stop += 1
        return stop - position if classes[codes[stop]] & STARTS else 0
    if kind & (JOINS_LETTERS | JOINS_DIGITS):
        after = classes[codes[position + 1]]
        both = after & classes[codes[position - 1]]
        joins = (kind & JOINS_LETTERS and both & LETTER) or (kind & JOINS_DIGITS and both & DIGIT)
        return 1 if joins and after & STARTS else 0
    return 0


@helper
def _sign_length(codes: Array, position: int) -> int:
    if codes[position] == _PLUS:
        return 2 if codes[position + 1] == _PLUS else 0
    return 1 if codes[position] == _SHARP else 0


@kernel
def scan(
    codes: Array,
    classes: Bytes,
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
        ahead = classes[codes[np.uint64(position)]] & STARTS
        while ahead:
            position += ahead - 1  # a bridge is compared, but need not be hashed
            mixed = scramble(mixed ^ np.int64(codes[np.uint64(position)]))
            position += 1
            while classes[codes[np.uint64(position)]] & GOES_ON:
                mixed = scramble(mixed ^ np.int64(codes[np.uint64(position)]))
                position += 1
            ahead = _bridge(codes, classes, position)
        length = position - start
        if length == 1 and classes[codes[start]] & TAKES_SIGN:
            length += _sign_length(codes, position)  # it is then passed over as any other sign is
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
