"""Weighted sums of rows over spans, and the AdaGrad step back. A negative row adds nothing."""

import numpy as np

from glove_stream.machine.arrays import Floats, Ids, Longs
from glove_stream.machine.intrinsics import LANES, load, multiply_add, prefetch, spread, store
from glove_stream.machine.jit import float32, helper, int64, kernel

_AHEAD = 6
_LINE_FLOATS = 16


@helper
def _add(into: Floats, at: int, source: Floats, start: int, dim: int, factor: float) -> None:
    whole, factors = dim - dim % LANES, spread(factor)
    for k in range(0, whole, LANES):
        store(into, at + k, multiply_add(load(source, start + k), factors, load(into, at + k)))
    for k in range(whole, dim):
        into[np.uint64(at + k)] += factor * source[np.uint64(start + k)]


@helper
def _fetch(table: Floats, row: int, dim: int) -> None:
    for k in range(0, dim, _LINE_FLOATS):
        prefetch(table, row * dim + k)


@kernel
def sum_spans(table: Floats, tokens: Ids, starts: Longs, stops: Longs, weights: Floats) -> Floats:
    dim, rows = table.shape[1], table.reshape(-1)
    sums = np.zeros(len(starts) * dim, np.float32)
    for span in range(len(starts)):
        for place in range(starts[span], stops[span]):
            _fetch(rows, int64(tokens[min(place + _AHEAD, len(tokens) - 1)]), dim)
            if tokens[place] >= 0:
                _add(sums, span * dim, rows, int64(tokens[place]) * dim, dim, weights[place])
    return sums.reshape(len(starts), dim)


@kernel
def pack_spans(tokens: Ids, starts: Longs, stops: Longs) -> Ids:
    """The spans' tokens, one span after another."""
    packed, size = np.empty((stops - starts).sum(), np.int32), 0
    for span in range(len(starts)):
        for place in range(starts[span], stops[span]):
            packed[size] = tokens[place]
            size += 1
    return packed


@kernel
def renumber(size: int, tokens: Ids) -> Longs:
    """Number the distinct tokens from 0, in place and in order. Returns what they were."""
    numbers = np.full(size, -1, np.int32)
    for token in tokens:
        if token >= 0:
            numbers[token] = 0
    distinct = np.flatnonzero(numbers == 0)
    for number in range(len(distinct)):
        numbers[distinct[number]] = number
    for place in range(len(tokens)):
        if tokens[place] >= 0:
            tokens[place] = numbers[tokens[place]]
    return distinct


@kernel
def sum_by_row(
    size: int, tokens: Ids, starts: Longs, stops: Longs, weights: Floats, by_span: Floats
) -> Floats:
    """The transpose of `sum_spans`: for each of `size` rows, its uses' weighted `by_span`."""
    dim, gradients = by_span.shape[1], by_span.reshape(-1)
    sums = np.zeros(size * dim, np.float32)
    for span in range(len(starts)):
        for place in range(starts[span], stops[span]):
            _fetch(sums, int64(tokens[min(place + _AHEAD, len(tokens) - 1)]), dim)
            if tokens[place] >= 0:
                _add(sums, int64(tokens[place]) * dim, gradients, span * dim, dim, weights[place])
    return sums.reshape(size, dim)


@kernel
def descend(
    table: Floats, squares: Floats, rows: Longs, gradients: Floats, rate: float, least_square: float
) -> None:
    """Take one AdaGrad step. `squares` has each row's sum of squared gradients."""
    dim, flat_table, flat_gradients = table.shape[1], table.reshape(-1), gradients.reshape(-1)
    for slot in range(len(rows)):
        _fetch(flat_table, rows[min(slot + _AHEAD, len(rows) - 1)], dim)
        row, square = rows[slot], float32(0)
        for k in range(dim):
            square += gradients[slot, k] ** 2
        squares[row] += square
        step = float32(-rate / np.sqrt(squares[row] + least_square))
        _add(flat_table, row * dim, flat_gradients, slot * dim, dim, step)
