"""The AdaGrad kernel, and the running mean of what it learns.

A parameter row is a vector padded with zeros to `width` floats, then the four numbers below.
The rows of one group (row mod groups) lie together, so that a tile's rows share the cache.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from glove_stream.machine.arrays import Array, Floats, Longs
from glove_stream.machine.intrinsics import (
    LANES,
    lane_sum,
    load,
    multiply,
    multiply_add,
    prefetch,
    scramble,
    set_bits,
    spread,
    store,
)
from glove_stream.machine.jit import float32, helper, int64, kernel
from glove_stream.training.tile_kernels import log_count_of

BIAS, VECTOR_SUM, BIAS_SUM, BLENDED_SUM = range(4)
SCALARS = 4
SANE_MAGNITUDE = 1e4
LINE_FLOATS = 16
CHUNK = 512
SEEN_SIDE = 32
SEEN_REGIONS = SEEN_SIDE * (SEEN_SIDE + 1) // 2

UNSEEN_MARGIN = float32(2)
"""A pair that never met is pushed until its fitted log count is this far below zero."""
BIAS_RATE = float32(0.5)

BATCH = 8
"""Visits whose errors are worked out together, so that the CPU need not wait for each."""

_ONE = float32(1)
_ZERO = float32(0)

_VISIT = np.dtype(
    [
        *((name, np.int64) for name in ("seen_word", "seen_bits")),
        *((name, np.uint32) for name in ("cell", "w", "c", "u")),
        *((name, np.float32) for name in ("weight", "log_count")),
    ],
    align=True,
)
"""A word `w`, a context `c` that it has met, and one `u` that it has not, or else `c` again."""
_PRODUCTS = "miss", "ww", "cc", "uu"
_FACTORS = "w_keep", "w_pull", "w_repel", "c_keep", "c_pull", "u_repel"
_STEP = np.dtype([(name, np.float32) for name in _PRODUCTS + _FACTORS], align=True)


class Layout(NamedTuple):
    dim: int
    width: int
    stride: int
    groups: int
    group_rows: int


class Hyperparameters(NamedTuple):
    learning_rate: float
    sum_gain: float
    """What a vector's AdaGrad sum gains for each unit of squared gradient."""
    l2: float
    unseen_weight: float
    sample_floor: float
    word_gate: float = _ONE
    context_gate: float = _ONE
    """0 leaves that side as it is."""


@cache  # numba remembers every dtype object that it meets
def row_type(width: int, stride: int) -> np.dtype[np.void]:
    """A row as a record. The compiler then knows its width, and unrolls the loops over it."""
    scalars = "bias", "vector_sum", "bias_sum"
    return np.dtype(
        {
            "names": ["vector", *scalars],
            "formats": [(np.float32, (width,)), *[np.float32] * len(scalars)],
            "itemsize": 4 * stride,
        }
    )


def scratch() -> tuple[Array, Array, Floats]:
    """The last arguments of `train_tiles`. Each thread needs its own."""
    return np.zeros(CHUNK + BATCH, _VISIT), np.zeros(BATCH, _STEP), np.zeros(BATCH, np.float32)


@helper
def _seen_place(first: int, second: int, region_words: int) -> tuple[int, int]:
    """A pair's word and two bits in the seen table. One tile's pairs share a small region."""
    low = min(first & SEEN_SIDE - 1, second & SEEN_SIDE - 1)
    high = max(first & SEEN_SIDE - 1, second & SEEN_SIDE - 1)
    mixed = scramble(max(first, second) << 32 | min(first, second))
    mixed = scramble(mixed ^ mixed >> 29)
    word = (mixed >> 32 & 0xFFFFFFFF) * region_words >> 32
    bits = 1 << (mixed >> 26 & 63) | 1 << (mixed >> 20 & 63)
    return ((high * (high + 1) >> 1) + low) * region_words + word, bits


@kernel
def mark_seen(seen: Longs, pairs: Array) -> int:
    """Mark pairs as seen, safely across threads. Returns how many more bits are set."""
    region_words, added = len(seen) // SEEN_REGIONS, 0
    for index in range(len(pairs)):
        ahead = pairs[min(index + 24, len(pairs) - 1)]
        prefetch(seen, _seen_place(int64(ahead.first), int64(ahead.second), region_words)[0])
        word, bits = _seen_place(
            int64(pairs[index].first), int64(pairs[index].second), region_words
        )
        added += set_bits(seen, word, bits)
    return added


@helper
def _sigmoid(x: float) -> float:
    """Right to 1e-5, with exp(-x) as (exp(-x/16))^16. A library call would spill every register."""
    y = min(max(x, float32(-16)), float32(16)) * float32(-1 / 16)
    square = y * y
    tail = float32(1 / 2) + y * float32(1 / 6) + square * (float32(1 / 24) + y * float32(1 / 120))
    power = _ONE + y + square * tail
    for _ in range(4):
        power *= power
    return _ONE / (_ONE + power)


@helper
def _row_step(row: Any, error: float, push: float, rate: float, gate: float) -> float:
    """Update a row's bias and sums; return its vector's rate. `push` is its mean squared step."""
    error *= gate
    row.bias -= BIAS_RATE * error / math.sqrt(row.bias_sum)
    row.bias_sum += error * error
    row.vector_sum += gate * push
    return gate * rate / math.sqrt(row.vector_sum)


@helper
def _fetch(row: Any) -> None:
    for line in range(0, len(row.vector) + SCALARS, LINE_FLOATS):
        prefetch(row.vector, line)


@helper
def _measure(w: Any, c: Any, u: Any, visit: Any, step: Any) -> float:
    """Note a visit's products in `step`. Returns the score of its unseen pair."""
    wc = wu = ww = cc = uu = spread(_ZERO)
    for k in range(0, len(w.vector), LANES):
        word, context, unseen = load(w.vector, k), load(c.vector, k), load(u.vector, k)
        wc = multiply_add(word, context, wc)
        wu = multiply_add(word, unseen, wu)
        ww = multiply_add(word, word, ww)
        cc = multiply_add(context, context, cc)
        uu = multiply_add(unseen, unseen, uu)
    step.miss = lane_sum(wc) + w.bias + c.bias - visit.log_count
    step.ww, step.cc, step.uu = lane_sum(ww), lane_sum(cc), lane_sum(uu)
    return lane_sum(wu) + w.bias + u.bias


@helper
def _size_steps(
    w: Any, c: Any, u: Any, hyper: Hyperparameters, weight: float, excess: float, step: Any
) -> float:
    """Update a visit's biases and sums, and work out its vectors' steps. Returns twice its loss."""
    error, decay = weight * step.miss, hyper.l2 * weight
    push, u_push = hyper.sum_gain * error * error, hyper.sum_gain * excess * excess
    w_push, rate = push * step.cc + u_push * step.uu, hyper.learning_rate
    w_rate = _row_step(w, error + excess, w_push, rate, hyper.word_gate)
    c_rate = _row_step(c, error, push * step.ww, rate, hyper.context_gate)
    u_rate = _row_step(u, excess, u_push * step.ww, rate, hyper.context_gate)
    step.w_keep, step.w_pull = _ONE - decay * w_rate, -w_rate * error
    step.c_keep, step.c_pull = _ONE - decay * c_rate, -c_rate * error
    step.w_repel, step.u_repel = -w_rate * excess, -u_rate * excess
    return error * step.miss


@helper
def _move_vectors(w: Any, c: Any, u: Any, step: Any) -> None:
    w_keep, w_pull, w_repel = spread(step.w_keep), spread(step.w_pull), spread(step.w_repel)
    c_keep, c_pull, u_repel = spread(step.c_keep), spread(step.c_pull), spread(step.u_repel)
    for k in range(0, len(w.vector), LANES):
        word, context, unseen = load(w.vector, k), load(c.vector, k), load(u.vector, k)
        moved = multiply_add(w_pull, context, multiply(w_keep, word))
        store(w.vector, k, multiply_add(w_repel, unseen, moved))
        store(u.vector, k, multiply_add(u_repel, word, unseen))  # first, since `u` may be `c`
        store(c.vector, k, multiply_add(c_pull, word, multiply(c_keep, context)))


@kernel
def train_tiles(
    words: Array,
    contexts: Array,
    layout: Layout,
    hyper: Hyperparameters,
    cells: Array,
    weights: Floats,
    tile_starts: Longs,
    flipped: bool,
    seeds: Longs,
    seen: Longs,
    sums: Array,
    tiles: Longs,
    plan: Array,
    steps: Array,
    chances: Floats,
) -> None:
    """`weights` goes by level. `sums` receives each tile's doubled loss and visits."""
    groups, region_words = layout.groups, len(seen) // SEEN_REGIONS
    threshold = hyper.sample_floor / float32(1 << 24)
    for tile in tiles:
        stop = tile_starts[tile + 1]
        w_group, c_group = tile // groups, tile % groups
        if flipped:
            w_group, c_group = c_group, w_group
        w_base, c_base = w_group * layout.group_rows, c_group * layout.group_rows
        random, loss, visits = seeds[tile], 0.0, 0
        for first in range(tile_starts[tile], stop, CHUNK):
            # Plan a chunk without branches, then follow the plan with its rows prefetched.
            size, count = min(CHUNK, stop - first), 0
            chunk = cells[first : first + size]
            for index in range(size):
                random = scramble(random)
                plan[np.uint64(count)].cell = index
                weight = weights[np.uint64(chunk[index].level)]
                count += float32(random >> 40 & 0xFFFFFF) * threshold <= weight
            # A tile is shuffled, so the cell at a random distance is a random cell.
            distance = seeds[tile] % size
            for place in range(count):
                visit = plan[place]
                other = int64(visit.cell) + distance
                cell, partner = chunk[visit.cell], chunk[np.uint64(other - size * (other >= size))]
                w = int64(cell.column if flipped else cell.row)
                c = int64(cell.row if flipped else cell.column)
                u = int64(partner.row if flipped else partner.column)
                word, bits = _seen_place(w * groups + w_group, u * groups + c_group, region_words)
                prefetch(seen, word)
                visit.seen_word, visit.seen_bits = word, bits * (hyper.unseen_weight > 0)
                visit.w, visit.c, visit.u = w_base + w, c_base + c, c_base + u
                visit.log_count = log_count_of(int64(cell.level))
                visit.weight = max(weights[np.uint64(cell.level)], hyper.sample_floor)
            for place in range(count):
                visit = plan[place]
                is_seen = seen[np.uint64(visit.seen_word)] & visit.seen_bits == visit.seen_bits
                visit.u = visit.c if is_seen else visit.u
            for start in range(0, count, BATCH):
                batch, later = plan[start : min(count, start + BATCH)], plan[start + BATCH :]
                for n in range(len(batch)):
                    prefetch(cells, first + CHUNK + 2 * (start + n))
                    _fetch(words[later[n].w])
                    _fetch(contexts[later[n].c])
                    rows = words[batch[n].w], contexts[batch[n].c], contexts[batch[n].u]
                    chances[n] = _measure(*rows, batch[n], steps[n])
                for n in range(BATCH):
                    chances[n] = _sigmoid(chances[n] + UNSEEN_MARGIN)
                for n in range(len(batch)):
                    excess = hyper.unseen_weight * chances[n] * float32(batch[n].u != batch[n].c)
                    rows = words[batch[n].w], contexts[batch[n].c], contexts[batch[n].u]
                    loss += _size_steps(*rows, hyper, batch[n].weight, excess, steps[n])
                for n in range(len(batch)):
                    _fetch(contexts[later[n].u])
                    rows = words[batch[n].w], contexts[batch[n].c], contexts[batch[n].u]
                    _move_vectors(*rows, steps[n])
            visits += count
        sums[tile, 0], sums[tile, 1] = loss, visits


@kernel
def blend(
    words: Floats,
    contexts: Floats,
    layout: Layout,
    first_row: int,
    vectors: Floats,
    context_vectors: Floats,
    biases: Floats,
    least: float,
    gain: float,
) -> bool:
    """Move running means towards the parameters, each row by the share of its training that is
    new, times `gain`, and by at least `least`. Says whether the rows that moved are still sane."""
    is_sane = True
    for index in range(len(vectors)):
        row = first_row + index
        at = (row % layout.groups * layout.group_rows + row // layout.groups) * layout.stride
        word, context = words[at : at + layout.stride], contexts[at : at + layout.stride]
        total = word[layout.width + BIAS_SUM] + context[layout.width + BIAS_SUM] - float32(2)
        fresh = total - word[layout.width + BLENDED_SUM]
        word[layout.width + BLENDED_SUM] = total
        share = float32(min(1, max(least, gain * fresh / total if total else 1)))
        if share == 0:
            continue
        vector, context_vector = vectors[index], context_vectors[index]
        biases[index, 0] += share * (word[layout.width + BIAS] - biases[index, 0])
        biases[index, 1] += share * (context[layout.width + BIAS] - biases[index, 1])
        squares = biases[index, 0] ** 2 + biases[index, 1] ** 2
        for k in range(layout.dim):
            vector[k] += share * (word[k] + context[k] - vector[k])
            context_vector[k] += share * (context[k] - context_vector[k])
            squares += vector[k] * vector[k] + context_vector[k] * context_vector[k]
        is_sane &= squares < SANE_MAGNITUDE**2  # which NaN fails
    return is_sane


@kernel
def pull(side: Floats, slots: Longs, anchors: Floats, places: Longs, shares: Floats) -> None:
    """Move word or context vectors a share of the way to half of their anchors."""
    for index in range(len(slots)):
        vector, anchor = side[slots[index]], anchors[places[index]]
        for k in range(len(anchor)):
            vector[k] += shares[index] * (float32(0.5) * anchor[k] - vector[k])
