"""Kernels that tally the uses of words, and sum the vectors around them."""

from glove_stream.analysis.evidence import BY_SIZE, DOCUMENTS, SQUARES, USES
from glove_stream.machine.arrays import Array, Bools, Floats, Ids, Longs
from glove_stream.machine.intrinsics import LANES, load, multiply_add, prefetch, spread, store
from glove_stream.machine.jit import float32, helper, int64, kernel
from glove_stream.text.tokens.numbered import BREAK


@helper
def _add_four(context: Floats, vectors: Floats, starts: Longs, shares: Floats, at: int) -> None:
    a, b, c, d = starts[at], starts[at + 1], starts[at + 2], starts[at + 3]
    of_a, of_b = spread(shares[at]), spread(shares[at + 1])
    of_c, of_d = spread(shares[at + 2]), spread(shares[at + 3])
    for k in range(0, len(context), LANES):
        total = multiply_add(of_a, load(vectors, a + k), load(context, k))
        total = multiply_add(of_b, load(vectors, b + k), total)
        total = multiply_add(of_c, load(vectors, c + k), total)
        store(context, k, multiply_add(of_d, load(vectors, d + k), total))


@kernel
def tally_uses(
    rows: Ids,
    documents: Longs,
    sizes: Longs,
    last_seen: Longs,
    most: int,
    tally: Array,
    is_first: Bools,
) -> None:
    """Add uses, in the text's order, to the columns of `evidence.Tally`.

    `last_seen` has each row's last document and its uses there. `is_first` is set for the first
    `most` uses of a word in a document.
    """
    for use in range(len(rows)):
        row = rows[use]
        if last_seen[row, 0] != documents[use]:
            last_seen[row, 0], last_seen[row, 1] = documents[use], 0
            tally[row, DOCUMENTS] += 1
        tally[row, USES] += 1
        tally[row, SQUARES] += 2 * last_seen[row, 1] + 1
        tally[row, BY_SIZE] += sizes[use]
        is_first[use] = last_seen[row, 1] < most
        last_seen[row, 1] += 1


@kernel
def add_contexts(
    rows: Ids,
    subjects: Ids,
    firsts: Longs,
    lasts: Longs,
    vectors: Floats,
    weights: Floats,
    slot_of: Ids,
    enough: int,
    sums: Floats,
    uses: Longs,
    context: Floats,
    starts: Longs,
    shares: Floats,
) -> None:
    """For some uses of words or phrases, add the weighted vectors around them to their slots.

    `rows` starts and ends with a BREAK, and `weights` goes by distance. A subject whose slot is -1
    is only counted in `uses`. The width of `vectors` is a multiple of LANES.
    With each `enough` uses of a word, one more is passed over between two that are added.
    The last three are room for one vector, and for the neighbours of one use and three more.
    """
    width = vectors.shape[1]
    for use in range(len(subjects)):
        slot, used = slot_of[subjects[use]], uses[subjects[use]]
        uses[subjects[use]] += 1
        stride = 1 + used // enough
        if slot < 0 or used % stride:
            continue
        for k in range(0, width, 2 * LANES):
            prefetch(sums, int64(slot) * width + k)
        found = 0
        for side, edge in ((-1, firsts[use]), (1, lasts[use])):
            for distance in range(1, len(weights)):
                row = rows[edge + side * distance]
                if row == BREAK:
                    break
                starts[found], shares[found] = int64(row) * width, weights[distance]
                found += int64(row >= 0)
        for near in range(found, found + 3):
            starts[near], shares[near] = 0, 0
        for k in range(0, width, LANES):
            store(context, k, spread(float32(0)))
        for near in range(0, found, 4):  # one long chain of sums would wait on itself
            _add_four(context, vectors, starts, shares, near)
        for k in range(0, width, LANES):
            at = int64(slot) * width + k
            store(sums, at, multiply_add(spread(float32(stride)), load(context, k), load(sums, at)))
