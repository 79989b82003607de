"""The kernel that sums the vectors around each use of a word."""

import numpy as np

from glove_stream.machine.arrays import Array, Floats, Ids, Longs
from glove_stream.machine.intrinsics import LANES, load, multiply_add, prefetch, spread, store
from glove_stream.machine.jit import float32, helper, int64, kernel
from glove_stream.text.tokens.numbered import BREAK


@helper
def _add_four(context: Floats, flat: Floats, starts: Longs, shares: Floats, at: int) -> None:
    a, b, c, d = starts[at], starts[at + 1], starts[at + 2], starts[at + 3]
    of_a, of_b = spread(shares[at]), spread(shares[at + 1])
    of_c, of_d = spread(shares[at + 2]), spread(shares[at + 3])
    for k in range(0, len(context), LANES):
        total = multiply_add(of_a, load(flat, a + k), load(context, k))
        total = multiply_add(of_b, load(flat, b + k), total)
        total = multiply_add(of_c, load(flat, c + k), total)
        store(context, k, multiply_add(of_d, load(flat, d + k), total))


@kernel
def add_contexts(
    rows: Ids,
    halves: Array,
    half: int,
    vectors: Floats,
    weights: Floats,
    slot_of: Ids,
    enough: int,
    sums: Floats,
    uses: Longs,
) -> None:
    """For the tokens of one half, add the weighted vectors of their neighbours to their slots.

    `rows` starts and ends with a BREAK, and `weights` goes by distance. A row whose slot is -1
    is only counted in `uses`. The width of `vectors` is a multiple of LANES.
    With each `enough` uses of a word, one more is passed over between two that are added.
    """
    width, flat = vectors.shape[1], vectors.ravel()
    context = np.empty(width, np.float32)
    starts = np.empty(2 * len(weights) + 3, np.int64)
    shares = np.empty(2 * len(weights) + 3, np.float32)
    for centre in range(len(rows)):
        if halves[centre] != half or rows[centre] < 0:
            continue
        slot, used = slot_of[rows[centre]], uses[rows[centre]]
        uses[rows[centre]] += 1
        stride = 1 + used // enough
        if slot < 0 or used % stride:
            continue
        for k in range(0, width, 2 * LANES):
            prefetch(sums, int64(slot) * width + k)
        found = 0
        for side in (-1, 1):
            for distance in range(1, len(weights)):
                row = rows[centre + side * distance]
                if row == BREAK:
                    break
                starts[found], shares[found] = int64(row) * width, weights[distance]
                found += int64(row >= 0)
        for near in range(found, found + 3):
            starts[near], shares[near] = 0, 0
        for k in range(0, width, LANES):
            store(context, k, spread(float32(0)))
        for near in range(0, found, 4):  # one long chain of sums would wait on itself
            _add_four(context, flat, starts, shares, near)
        for k in range(0, width, LANES):
            at = int64(slot) * width + k
            store(sums, at, multiply_add(spread(float32(stride)), load(context, k), load(sums, at)))
