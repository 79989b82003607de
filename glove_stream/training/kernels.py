"""The AdaGrad kernel, and the running mean of what it learns.

A parameter row is a vector padded with zeros to `width` floats, then the four numbers below.
The rows of one group (row mod groups) lie together, so that a tile's rows share the cache.
"""

import math
from typing import NamedTuple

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

_AHEAD = 3
_ONE = float32(1)
_ZERO = float32(0)

Cell = tuple[float, float]
"""A log count, and the weight of a visit to it."""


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
def _row_step(rows: Floats, at: int, error: float, push: float, rate: float, gate: float) -> float:
    """Update a row's bias and sums; return its vector's rate. `push` is its mean squared step."""
    scalars, error = np.uint64(at), gate * error
    vector_sum = rows[scalars + np.uint64(VECTOR_SUM)] + gate * push
    bias_sum = rows[scalars + np.uint64(BIAS_SUM)]
    rows[scalars] -= BIAS_RATE * error / math.sqrt(bias_sum)
    rows[scalars + np.uint64(VECTOR_SUM)] = vector_sum
    rows[scalars + np.uint64(BIAS_SUM)] = bias_sum + error * error
    return gate * rate / math.sqrt(vector_sum)


@helper
def _visit(
    words: Floats,
    contexts: Floats,
    w: int,
    c: int,
    cell: Cell,
    layout: Layout,
    hyper: Hyperparameters,
) -> float:
    """One step on a stored cell. Returns twice its loss."""
    width = layout.width
    wc = ww = cc = spread(_ZERO)
    for k in range(0, width, LANES):
        word, context = load(words, w + k), load(contexts, c + k)
        wc = multiply_add(word, context, wc)
        ww = multiply_add(word, word, ww)
        cc = multiply_add(context, context, cc)
    log_count, weight = cell
    biases = words[np.uint64(w + width)] + contexts[np.uint64(c + width)]
    miss = lane_sum(wc) + (biases - log_count)
    error = weight * miss
    rate = hyper.learning_rate
    push = error * error * hyper.sum_gain
    w_rate = _row_step(words, w + width, error, push * lane_sum(cc), rate, hyper.word_gate)
    c_rate = _row_step(contexts, c + width, error, push * lane_sum(ww), rate, hyper.context_gate)

    w_keep, w_pull = spread(_ONE - hyper.l2 * weight * w_rate), spread(-w_rate * error)
    c_keep, c_pull = spread(_ONE - hyper.l2 * weight * c_rate), spread(-c_rate * error)
    for k in range(0, width, LANES):
        word, context = load(words, w + k), load(contexts, c + k)
        store(words, w + k, multiply_add(w_pull, context, multiply(w_keep, word)))
        store(contexts, c + k, multiply_add(c_pull, word, multiply(c_keep, context)))
    return error * miss


@helper
def _visit_with_unseen(
    words: Floats,
    contexts: Floats,
    w: int,
    c: int,
    u: int,
    cell: Cell,
    layout: Layout,
    hyper: Hyperparameters,
) -> float:
    """The same step, joined with one on a context `u` that the word has never met."""
    width = layout.width
    wc = wu = ww = cc = uu = spread(_ZERO)
    for k in range(0, width, LANES):
        word, context, unseen = load(words, w + k), load(contexts, c + k), load(contexts, u + k)
        wc = multiply_add(word, context, wc)
        wu = multiply_add(word, unseen, wu)
        ww = multiply_add(word, word, ww)
        cc = multiply_add(context, context, cc)
        uu = multiply_add(unseen, unseen, uu)
    log_count, weight = cell
    bias = words[np.uint64(w + width)]
    miss = lane_sum(wc) + (bias + contexts[np.uint64(c + width)] - log_count)
    error = weight * miss
    score = lane_sum(wu) + (bias + contexts[np.uint64(u + width)] + UNSEEN_MARGIN)
    excess = hyper.unseen_weight * _sigmoid(score)

    rate = hyper.learning_rate
    scale = hyper.sum_gain
    push, u_push, w_norm = scale * error * error, scale * excess * excess, lane_sum(ww)
    w_push = push * lane_sum(cc) + u_push * lane_sum(uu)
    w_rate = _row_step(words, w + width, error + excess, w_push, rate, hyper.word_gate)
    c_rate = _row_step(contexts, c + width, error, push * w_norm, rate, hyper.context_gate)
    u_rate = _row_step(contexts, u + width, excess, u_push * w_norm, rate, hyper.context_gate)

    w_keep, w_pull = spread(_ONE - hyper.l2 * weight * w_rate), spread(-w_rate * error)
    c_keep, c_pull = spread(_ONE - hyper.l2 * weight * c_rate), spread(-c_rate * error)
    w_repel, u_repel = spread(-w_rate * excess), spread(-u_rate * excess)
    for k in range(0, width, LANES):
        word, context, unseen = load(words, w + k), load(contexts, c + k), load(contexts, u + k)
        moved = multiply_add(w_pull, context, multiply(w_keep, word))
        store(words, w + k, multiply_add(w_repel, unseen, moved))
        store(contexts, c + k, multiply_add(c_pull, word, multiply(c_keep, context)))
        store(contexts, u + k, multiply_add(u_repel, word, unseen))
    return error * miss


@kernel
def train_tiles(
    words: Floats,
    contexts: Floats,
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
) -> None:
    """`weights` goes by level. `sums` receives each tile's doubled loss and visits."""
    stride, groups = layout.stride, layout.groups
    region_words = len(seen) // SEEN_REGIONS
    plan = np.zeros((6, CHUNK + 8), np.int64)
    chosen, w_at, c_at, u_at = plan[0], plan[1], plan[2], plan[3]
    seen_at, seen_bits = plan[4], plan[5]
    threshold = hyper.sample_floor / float32(1 << 24)
    for tile in tiles:
        start, size = tile_starts[tile], tile_starts[tile + 1] - tile_starts[tile]
        w_group, c_group = tile // groups, tile % groups
        if flipped:
            w_group, c_group = c_group, w_group
        w_base, c_base = w_group * layout.group_rows, c_group * layout.group_rows
        random = seeds[tile]
        loss, visits = 0.0, 0
        for first in range(start, start + size, CHUNK):
            # Plan a chunk without branches, then follow the plan with its rows prefetched.
            chunk = cells[first : min(first + CHUNK, start + size)]
            count = 0
            for index in range(len(chunk)):
                random = scramble(random)
                chosen[np.uint64(count)] = index
                weight = weights[np.uint64(chunk[index].level)]
                count += float32(random >> 40 & 0xFFFFFF) * threshold <= weight
            # A tile is shuffled, so the cell at a random distance is a random cell.
            distance = seeds[tile] % len(chunk)
            for place in range(count):
                index = chosen[place]
                other = index + distance - (len(chunk) if index + distance >= len(chunk) else 0)
                cell, partner = chunk[np.uint64(index)], chunk[np.uint64(other)]
                w = int64(cell.column if flipped else cell.row)
                c = int64(cell.row if flipped else cell.column)
                u = int64(partner.row if flipped else partner.column)
                word, bits = _seen_place(w * groups + w_group, u * groups + c_group, region_words)
                prefetch(seen, word)
                seen_at[place], seen_bits[place] = word, bits * (hyper.unseen_weight > 0)
                w_at[place] = (w_base + w) * stride
                c_at[place] = (c_base + c) * stride
                u_at[place] = (c_base + u) * stride
            for place in range(count):
                is_seen = seen[np.uint64(seen_at[place])] & seen_bits[place] == seen_bits[place]
                u_at[place] += (c_at[place] - u_at[place]) * is_seen
            for place in range(count):
                prefetch(cells, first + CHUNK + 10 * min(place, CHUNK // 10))
                w, c, u = w_at[place + _AHEAD], c_at[place + _AHEAD], u_at[place + _AHEAD]
                for line in range(0, stride, LINE_FLOATS):
                    prefetch(words, w + line)
                    prefetch(contexts, c + line)
                    prefetch(contexts, u + line)
                level = np.uint64(chunk[np.uint64(chosen[place])].level)
                own = log_count_of(int64(level)), max(weights[level], hyper.sample_floor)
                w, c, u = w_at[place], c_at[place], u_at[place]
                if u == c:
                    loss += _visit(words, contexts, w, c, own, layout, hyper)
                else:
                    loss += _visit_with_unseen(words, contexts, w, c, u, own, layout, hyper)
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
