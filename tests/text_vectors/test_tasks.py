"""The kernels and the gradients, against slow and obvious twins."""

import numpy as np
import pytest

from glove_stream.text_vectors import tasks
from glove_stream.text_vectors.composition import Gradients, SpanSums, WeightedSums
from glove_stream.text_vectors.excerpts import Excerpts


def problem(dim, spans=12):
    rng = np.random.default_rng(dim)
    starts = rng.integers(0, 50, spans)
    tokens = rng.integers(-1, 9, 60).astype(np.int32)
    table = rng.normal(size=(10, dim)).astype(np.float32)
    return table, Excerpts(tokens, starts, starts + rng.integers(3, 10, spans))


WORDS = WeightedSums(
    np.array([[n, (3 * n) % 10, -1, 9] for n in range(9)], np.int32).ravel(),
    np.arange(9) * 4,
    np.arange(9) * 4 + 2 + np.arange(9) % 3,
    np.linspace(0.2, 1, 36, dtype=np.float32),
)


def slow_word(table, word):
    places = range(WORDS.starts[word], WORDS.stops[word])
    return sum(table[WORDS.rows[n]] * WORDS.weights[n] for n in places if WORDS.rows[n] >= 0)


def slow_sums(table, spans):
    lists = (spans.tokens[start:stop] for start, stop in zip(*spans[1:], strict=True))
    return np.array([sum(slow_word(table, w) for w in words if w >= 0) for words in lists])


def units(sums):
    return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def assert_is_gradient(found, loss, table):
    table, expected = table.astype(float), np.zeros(table.shape)
    for place in np.ndindex(table.shape):
        nudge = np.zeros(table.shape)
        nudge[place] = 1e-6
        expected[place] = (loss(table + nudge) - loss(table - nudge)) / 2e-6
    rows, sums, terms = found
    np.testing.assert_allclose(sums.of(terms), expected[rows], atol=1e-4)
    assert not np.delete(expected, rows, axis=0).any()


@pytest.mark.parametrize("dim", [3, 8, 21])
def test_spans_follow_the_gradient_of_picking_their_own_excerpt(dim):
    table, spans = problem(dim)

    def loss(table):
        cut_out, before, after = np.split(slow_sums(table, spans), 3)
        logits = units(cut_out) @ units(before + after).T / 0.2
        return 0.2 * np.sum(np.log(np.exp(logits).sum(axis=1)) - np.diag(logits))

    sums = SpanSums(table, WORDS, spans)
    np.testing.assert_allclose(sums.sums, slow_sums(table, spans), atol=1e-5)
    assert_is_gradient(tasks.span_gradients(sums, 0.2), loss, table)


def test_documents_follow_the_gradient_of_their_cosines_with_the_teacher():
    table, spans = problem(11)
    targets = units(np.random.default_rng(0).normal(size=(12, 11))).astype(np.float32)
    found = tasks.target_gradients(SpanSums(table, WORDS, spans), targets)
    assert_is_gradient(
        found, lambda table: -np.sum(units(slow_sums(table, spans)) * targets), table
    )


def test_a_step_is_adagrad_with_one_sum_a_row():
    table, _ = problem(11)
    rows, gradients, squares = np.array([2, 7]), table[:2] / 3, np.arange(10, dtype=np.float32)
    expected, sums = table.copy(), squares.copy()
    sums[rows] += np.square(gradients).sum(axis=1)
    expected[rows] -= 0.3 * gradients / np.sqrt(sums[rows, None] + 0.5)
    halves = WeightedSums(
        np.int32([0, 0, 1, 1]), np.array([0, 2]), np.array([2, 4]), np.float32([0.5] * 4)
    )
    Gradients(rows, halves, gradients).descend(table, squares, 0.3, 0.5)
    np.testing.assert_allclose(table, expected, atol=1e-6)
    np.testing.assert_allclose(squares, sums, atol=1e-5)


def test_the_transpose_of_weighted_sums_is_that_of_their_matrix():
    sums = WORDS.only(np.array([4, 0, 8, 4]))
    matrix, (rows, uses) = sums.of(np.eye(10, dtype=np.float32)), sums.transposed()
    assert rows.tolist() == np.flatnonzero(matrix.any(axis=0)).tolist()
    np.testing.assert_allclose(uses.of(np.eye(4, dtype=np.float32)), matrix.T[rows])
    np.testing.assert_allclose(sums.back(10, np.eye(4, dtype=np.float32)), matrix.T)
