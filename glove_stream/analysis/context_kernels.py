"""The kernel that sums the vectors around each use of a word."""

import numpy as np

from glove_stream.machine.arrays import Array, Floats, Ids, Longs
from glove_stream.machine.intrinsics import LANES, load, multiply_add, prefetch, spread, store
from glove_stream.machine.jit import float32, int64, kernel
from glove_stream.text.piece import BREAK


@kernel
def add_contexts(
    rows: Ids,
    halves: Array,
    half: int,
    vectors: Floats,
    weights: Floats,
    slot_of: Ids,
    sums: Array,
    uses: Longs,
) -> None:
    """For the tokens of one half, add the weighted vectors of their neighbours to their slots.

    `rows` starts and ends with a BREAK, and `weights` goes by distance. A row whose slot is -1
    is only counted in `uses`. The width of `vectors` is a multiple of LANES.
    """
    width, flat = vectors.shape[1], vectors.ravel()
    context = np.empty(width, np.float32)
    starts = np.empty(2 * len(weights), np.int64)
    shares = np.empty(2 * len(weights), np.float32)
    for centre in range(len(rows)):
        if halves[centre] != half or rows[centre] < 0:
            continue
        uses[rows[centre]] += 1
        for k in range(0, width, 2 * LANES):
            prefetch(flat, int64(rows[min(centre + len(weights) + 2, len(rows) - 1)]) * width + k)
        slot = slot_of[rows[centre]]
        if slot < 0:
            continue
        found = 0
        for side in (-1, 1):
            for distance in range(1, len(weights)):
                row = rows[centre + side * distance]
                if row == BREAK:
                    break
                starts[found], shares[found] = int64(row) * width, weights[distance]
                found += int64(row >= 0)
        for k in range(0, width, LANES):
            total = spread(float32(0))
            for near in range(found):
                total = multiply_add(spread(shares[near]), load(flat, starts[near] + k), total)
            store(context, k, total)
        for column in range(width):
            sums[slot, column] += context[column]
