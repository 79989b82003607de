"""Kernels that turn token ids into sorted cells, one word at a time, and that tally cells."""

import numpy as np

from glove_stream.machine.arrays import Array, Bools, Ids, Longs
from glove_stream.machine.intrinsics import lowest_bit, prefetch
from glove_stream.machine.jit import helper, int64, kernel
from glove_stream.text.tokens.numbered import BREAK, HOLE


@kernel
def tally_words(tokens: Ids, occurrences: Ids, found: Ids, size: int) -> tuple[int, int]:
    """Add to `occurrences`, and list each word that had none in `found`, from place `size` on.

    Returns the new size of that list, and how many tokens are not BREAK.
    """
    count = 0
    for word in tokens:
        count += word != BREAK
        if word >= 0:
            found[np.uint64(size)] = word
            size += occurrences[np.uint64(word)] == 0
            occurrences[np.uint64(word)] += 1
    return size, count


@kernel
def renumber(tokens: Ids, numbers: Ids) -> None:
    """Renumber tokens in place. BREAK and HOLE stay as they are."""
    for position in range(len(tokens)):
        if tokens[position] >= 0:
            tokens[position] = numbers[np.uint64(tokens[position])]


@kernel
def blank_repeats(tokens: Ids, last_document: Ids, occurrences: Longs) -> None:
    """Leave only the first of each word in a document. `last_document` comes filled with -1."""
    document = 0
    for position in range(len(tokens)):
        word = tokens[position]
        document += word == BREAK
        if word >= 0:
            if last_document[word] == document:
                tokens[position] = HOLE
                occurrences[word] -= 1
            last_document[word] = document


@kernel
def group_positions(tokens: Ids, carried: Bools, cursors: Longs, positions: Ids) -> None:
    """List each word's positions from its cursor on. A carried token's position is negated."""
    for position in range(len(tokens)):
        word = tokens[position]
        if word >= 0:
            positions[cursors[word]] = -position if carried[position] else position
            cursors[word] += 1


@helper
def _tally(neighbour: int, major: int, weight: int, sums: Longs, touched: Ids, found: int) -> int:
    # Holes and higher ids land in the spare slot major + 1: a branch here would be a coin toss.
    minor = np.uint64(min(neighbour & 0xFFFFFFFF, major + 1))
    touched[np.uint64(found)] = minor
    found += sums[minor] == 0
    sums[minor] += weight
    return found


@kernel
def count_pairs(
    tokens: Ids,
    carried: Bools,
    positions: Ids,
    starts: Longs,
    sizes: Array,
    ids: Ids,
    first: int,
    stop: int,
    weights: Longs,
    sums: Longs,
    touched: Ids,
    bitmap: Longs,
    bit_groups: Longs,
    keys: Longs,
    values: Longs,
) -> int:
    """Write the cells of some majors in order, keyed by `ids`, and return how many there are.

    `tokens` starts and ends with a BREAK. A major takes `sizes[major]` tokens, and its positions
    are those of the last. `sums` and both bitmaps come and go zeroed.
    """
    size = 0
    for major in range(first, stop):
        found, behind = 0, int64(sizes[major]) - 1
        sums[major + 1] = 1
        for index in range(starts[major], starts[major + 1]):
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
                    found = _tally(neighbour, major, weights[distance], sums, touched, found)
            for distance in range(1, 0 if is_carried else len(weights)):
                neighbour = tokens[np.uint64(centre - behind - distance)]
                if neighbour == BREAK:
                    break
                found = _tally(neighbour, major, weights[distance], sums, touched, found)
        sums[major + 1] = 0

        # Walking a two-level bitmap yields the touched minors in order with no sort.
        for index in range(found):
            minor = touched[index]
            bitmap[minor >> 6] |= 1 << (minor & 63)
            bit_groups[minor >> 12] |= 1 << (minor >> 6 & 63)
        for group in range((major >> 12) + 1):
            while bit_groups[group]:
                slot = group << 6 | lowest_bit(bit_groups[group])
                bit_groups[group] &= bit_groups[group] - 1
                bits = bitmap[slot]
                bitmap[slot] = 0
                while bits:
                    minor = slot << 6 | lowest_bit(bits)
                    bits &= bits - 1
                    keys[size] = int64(ids[major]) << 32 | ids[np.uint64(minor)]
                    values[size] = sums[minor]
                    sums[minor] = 0
                    size += 1
    return size


@kernel
def tally_changes(
    keys: Longs, change: Longs, totals: Longs, row_of: Ids, partners: Longs, mirror_keys: Longs
) -> tuple[int, int, int]:
    """Note the cells that a change brought into being or to zero.

    `partners` counts, by row, the cells that a word shares with words that have rows.
    Returns the gain in cells, the gain in such cells, and how much of `mirror_keys` is used.
    """
    nonzeros, trainable, mirrored = 0, 0, 0
    for index in range(len(keys)):
        step = int64(totals[index] == change[index]) - int64(totals[index] == 0)
        major, minor = keys[index] >> 32, keys[index] & 0xFFFFFFFF
        major_row, minor_row = row_of[np.uint64(major)], row_of[np.uint64(minor)]
        nonzeros += step
        if minor_row < 0:
            mirror_keys[mirrored] = minor << 32 | major
            mirrored += step != 0
        elif major_row >= 0:
            partners[np.uint64(major_row)] += step
            partners[np.uint64(minor_row)] += step
            trainable += step
    return nonzeros, trainable, mirrored
