"""The ridge regression from a word's n-grams to its direction, and its share in the vectors.

It is solved in the dual form. Each row has a `residual`. An n-gram's vector is the sum of its
words' residuals, and a row's `fit` that of its n-grams' vectors, each times the row's `share`.
A `step` is room for one vector.
"""

import math
from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Array, Floats, Ids, Longs
from glove_stream.machine.intrinsics import prefetch
from glove_stream.machine.jit import float32, helper, int64, kernel
from glove_stream.training.kernels import LINE_FLOATS

_TINY = float32(1e-30)


class Grams(NamedTuple):
    """The n-grams of row r that have vectors are `slots[starts[r] : starts[r + 1]]`."""

    starts: Longs
    slots: Ids
    shares: Floats
    """For each row, 1 / sqrt(the number of its n-grams), counting those that no other word has."""
    vectors: Floats


@helper
def _fetch(array: Floats, row: int) -> None:
    for k in range(0, array.shape[1] + LINE_FLOATS - 1, LINE_FLOATS):
        prefetch(array, int64(row) * array.shape[1] + k)


@helper
def _fetch_grams(grams: Grams, row: int) -> None:
    for slot in grams.slots[grams.starts[row] : grams.starts[row + 1]]:
        _fetch(grams.vectors, slot)


@helper
def _fit_row(grams: Grams, row: int, residual: Floats, fit: Floats) -> None:
    share, slots = grams.shares[row], grams.slots[grams.starts[row] : grams.starts[row + 1]]
    own = float32(1) - float32(len(slots)) * share * share
    for k in range(len(fit)):
        fit[k] = own * residual[k]
    for slot in slots:
        vector = grams.vectors[slot]
        for k in range(len(fit)):
            fit[k] += share * vector[k]


@helper
def _spread_row(grams: Grams, row: int, change: Floats) -> None:
    share = grams.shares[row]
    for slot in grams.slots[grams.starts[row] : grams.starts[row + 1]]:
        vector = grams.vectors[slot]
        for k in range(len(change)):
            vector[k] += share * change[k]


@helper
def _length(vector: Floats) -> float:
    total = float32(0)
    for k in range(len(vector)):
        total += vector[k] * vector[k]
    return max(math.sqrt(total), _TINY)


@helper
def _step(target: Floats, weight: float, fit: Floats, residual: Floats, step: Floats) -> None:
    """The change of its residual that makes a row's own part of the regression exact."""
    scale, damping = float32(1) / _length(target), float32(1) / (float32(1) + weight)
    for k in range(len(step)):
        step[k] = damping * (weight * (scale * target[k] - fit[k]) - residual[k])


@kernel
def restore(grams: Grams, residuals: Floats, fits: Floats) -> None:
    """Fill in the n-grams' vectors, which come as zeros, and the fits."""
    last = len(residuals) - 1
    for row in range(len(residuals)):
        _fetch_grams(grams, min(last, row + 1))
        _spread_row(grams, row, residuals[row])
    for row in range(len(residuals)):
        _fetch_grams(grams, min(last, row + 1))
        _fit_row(grams, row, residuals[row], fits[row])


@kernel
def measure_steps(
    targets: Floats, weights: Floats, residuals: Floats, fits: Floats, lengths: Floats, step: Floats
) -> None:
    for row in range(len(targets)):
        _step(targets[row], weights[row], fits[row], residuals[row], step)
        lengths[row] = _length(step)


@kernel
def refit(
    rows: Longs,
    grams: Grams,
    targets: Floats,
    weights: Floats,
    residuals: Floats,
    fits: Floats,
    step: Floats,
) -> float:
    """One pass of coordinate descent over some rows. Returns the summed lengths of its steps."""
    total = 0.0
    for place, row in enumerate(rows):
        following, later = rows[min(len(rows) - 1, place + 1)], rows[min(len(rows) - 1, place + 3)]
        prefetch(grams.slots, grams.starts[later])
        _fetch_grams(grams, following)
        for array in (targets, residuals, fits):
            _fetch(array, following)
        residual, fit = residuals[row], fits[row]
        _fit_row(grams, row, residual, fit)
        _step(targets[row], weights[row], fit, residual, step)
        _spread_row(grams, row, step)
        for k in range(len(step)):
            residual[k] += step[k]
            fit[k] += step[k]
        total += _length(step)
    return total


@kernel
def mix(vectors: Floats, residuals: Floats, pulls: Floats, shifts: Array, scales: Floats) -> None:
    """Turn each vector away from its residual by its pull, and keep its length.

    The residual is first rounded to the int8 `shifts`, so that the old vector is exactly
    scales[0] * the new one + scales[1] * shifts.
    """
    for row in range(len(vectors)):
        vector, residual, shift = vectors[row], residuals[row], shifts[row]
        length, unit = _length(vector), _length(residual) / float32(127)
        for k in range(len(vector)):
            shift[k] = np.int32(np.rint(residual[k] / unit))
        amount = pulls[row] * length * unit
        for k in range(len(vector)):
            vector[k] -= amount * float32(shift[k])
        shrinking = _length(vector) / length
        for k in range(len(vector)):
            vector[k] /= shrinking
        scales[row, 0], scales[row, 1] = shrinking, amount


@kernel
def compose(rows: Ids, parts: Ids, vectors: Floats, residuals: Floats) -> None:
    """Give phrases the residuals that lead to the direction of their words' sum. -1 is no word."""
    for index in range(len(rows)):
        vector, residual = vectors[rows[index]], residuals[rows[index]]
        for k in range(len(residual)):
            residual[k] = 0
        for part in parts[index]:
            if part >= 0:
                scale = float32(1) / _length(vectors[part])
                for k in range(len(vector)):
                    residual[k] += scale * vectors[part, k]
        own, joint = float32(1) / _length(vector), float32(1) / _length(residual)
        for k in range(len(vector)):
            residual[k] = own * vector[k] - joint * residual[k]
