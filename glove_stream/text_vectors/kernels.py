"""Weighted sums of rows over spans, and the AdaGrad step back. A negative row adds nothing."""

import math

import numpy as np

from glove_stream.machine.arrays import Floats, Ids, Longs
from glove_stream.machine.intrinsics import LANES, load, multiply_add, prefetch, spread, store
from glove_stream.machine.jit import float32, helper, int64, kernel

_AHEAD = 8
_LINE_FLOATS = 16


@helper
def _add(into: Floats, at: int, source: Floats, row: int, factor: float) -> None:
    """Add a multiple of a row of one table to a row of another."""
    dim, factors = source.shape[1], spread(factor)
    whole = dim & -LANES
    for k in range(0, whole, LANES):
        added = multiply_add(load(source, row * dim + k), factors, load(into, at * dim + k))
        store(into, at * dim + k, added)
    for k in range(dim & LANES - 1):
        last = np.uint64(whole + k)
        into[np.uint64(at), last] += factor * source[np.uint64(row), last]


@helper
def _fetch(table: Floats, row: int) -> None:
    for k in range(0, table.shape[1] + _LINE_FLOATS - 1, _LINE_FLOATS):
        prefetch(table, row * table.shape[1] + k)


@helper
def _sum_span(
    into: Floats, at: int, table: Floats, rows: Ids, start: int, stop: int, weights: Floats
) -> None:
    for k in range(table.shape[1]):
        into[np.uint64(at), k] = 0
    for place in range(start, stop):
        _fetch(table, int64(rows[np.uint64(min(place + _AHEAD, len(rows) - 1))]))
        row = int64(rows[np.uint64(place)])
        if row >= 0:
            _add(into, at, table, row, weights[np.uint64(place)])


@kernel
def sum_spans(
    table: Floats, rows: Ids, starts: Longs, stops: Longs, weights: Floats, sums: Floats
) -> None:
    for span in range(len(starts)):
        _sum_span(sums, span, table, rows, starts[span], stops[span], weights)


@kernel
def add_by_row(
    by_span: Floats, rows: Ids, starts: Longs, stops: Longs, weights: Floats, sums: Floats
) -> None:
    """The transpose of `sum_spans`: add to each row of `sums` its uses' weighted `by_span`."""
    for span in range(len(starts)):
        for place in range(starts[span], stops[span]):
            _fetch(sums, int64(rows[np.uint64(min(place + _AHEAD, len(rows) - 1))]))
            row = int64(rows[np.uint64(place)])
            if row >= 0:
                _add(sums, row, by_span, span, weights[np.uint64(place)])


@kernel
def descend(
    table: Floats,
    squares: Floats,
    moved: Longs,
    terms: Floats,
    rows: Ids,
    starts: Longs,
    stops: Longs,
    weights: Floats,
    rate: float,
    least_square: float,
    gradient: Floats,
) -> None:
    """Take one AdaGrad step on the rows `moved`, whose gradients are `sum_spans` of `terms`.

    `squares` has each row's sum of squared gradients. `gradient` is room for one row.
    """
    for span in range(len(moved)):
        _fetch(table, moved[min(span + _AHEAD, len(moved) - 1)])
        _sum_span(gradient, int64(0), terms, rows, starts[span], stops[span], weights)
        row, square = moved[span], float32(0)
        for k in range(table.shape[1]):
            square += gradient[0, k] * gradient[0, k]
        squares[row] += square
        _add(
            table, row, gradient, int64(0), float32(-rate / math.sqrt(squares[row] + least_square))
        )
