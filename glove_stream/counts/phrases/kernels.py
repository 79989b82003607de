"""Kernels that find known phrases among token ids."""

from glove_stream.machine.arrays import Bools, Ids, Longs
from glove_stream.machine.intrinsics import scramble
from glove_stream.machine.jit import helper, int64, kernel

NO_WORD = -1
"""The first of the three words of a phrase that has only two."""


@helper
def _hash(first: int, second: int, third: int) -> int:
    mixed = scramble(int64(second) << 32 | int64(third))
    return scramble(mixed ^ mixed >> 29 ^ int64(first)) >> 24


@helper
def _find(slots: Ids, words: Ids, first: int, second: int, third: int) -> int:
    """The slot that holds a phrase's number plus 1, or the empty one where it belongs."""
    slot = _hash(first, second, third) & len(slots) - 1
    while slots[slot]:
        at = slots[slot] - 1
        if words[at, 2] == third and words[at, 1] == second and words[at, 0] == first:
            break
        slot = slot + 1 & len(slots) - 1
    return slot


@kernel
def index_phrases(words: Ids, slots: Ids) -> None:
    """Fill the hash table `slots`. It must be zeroed, roomy, and a power of two long."""
    for number in range(len(words)):
        slots[_find(slots, words, words[number, 0], words[number, 1], words[number, 2])] = (
            number + 1
        )


@kernel
def find_phrases(
    tokens: Ids, start: int, stop: int, words: Ids, slots: Ids, sizes: Bools, found: Longs
) -> int:
    """Write number << 32 | position for each phrase that ends in a range; return how many.

    `tokens` starts with a BREAK. `sizes` says whether to look for two words, and for three.
    """
    size = 0
    for position in range(max(2, start), stop):
        if tokens[position] < 0 or tokens[position - 1] < 0:
            continue
        for extra in range(2):
            first = int64(tokens[position - 2]) if extra else NO_WORD
            if sizes[extra] and (first >= 0 or not extra):
                number = slots[_find(slots, words, first, tokens[position - 1], tokens[position])]
                found[size] = int64(number - 1) << 32 | position
                size += number > 0
    return size


@kernel
def vote(numbers: Longs, beside: Ids, leaders: Ids, leads: Longs) -> None:
    """Boyer and Moore's majority vote, for each side of each phrase."""
    for use in range(len(numbers)):
        number = numbers[use]
        for side in range(2):
            if not leads[number, side]:
                leaders[number, side] = beside[use, side]
            leads[number, side] += 1 if leaders[number, side] == beside[use, side] else -1
