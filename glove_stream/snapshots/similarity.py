"""Cosines over mapped vectors, in blocks, so that no private copy of them is made."""

from collections.abc import Sequence

import numpy as np

from glove_stream.machine.arrays import Array, Floats, Longs

_SCORES_AT_ONCE = 1 << 23
_TINY = np.float32(1e-30)


def unit_rows(vectors: Array) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), _TINY)


def row_cosines(first: Array, second: Array) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", first, first) * np.einsum("ij,ij->i", second, second))
    return np.einsum("ij,ij->i", first, second) / np.maximum(lengths, _TINY)


def nearest_rows(
    vectors: Floats, norms: Floats, queries: Floats, excluded: Sequence[Longs], top: int
) -> list[list[tuple[int, float]]]:
    """For each query, the `top` rows by cosine, leaving out its excluded rows and zero rows."""
    if top < 0:
        raise ValueError("topn must not be negative")
    top = min(top, len(vectors))
    if not top:
        return [[] for _ in queries]
    scales, empty = 1 / np.maximum(norms, _TINY), np.flatnonzero(norms == 0)
    queries = unit_rows(np.asarray(queries, np.float32))
    step = max(1, _SCORES_AT_ONCE // len(vectors))
    answers = []
    for start in range(0, len(queries), step):
        block = queries[start : start + step] @ vectors.T
        for scores, left_out in zip(block, excluded[start : start + step], strict=True):
            scores *= scales
            scores[empty] = scores[left_out] = -np.inf
            best = scores.argmax(keepdims=True) if top == 1 else scores.argpartition(-top)[-top:]
            best = best[np.lexsort((best, -scores[best]))]
            answers.append([(int(row), float(scores[row])) for row in best if scores[row] > -2])
    return answers


def most_frequent(counts: Longs, usable: Array, top: int | None = None) -> Longs:
    """The usable rows, the most frequent first and ties by row."""
    rows = np.flatnonzero(usable)
    if top and top < len(rows):  # spares sorting the rest
        rows = rows[counts[rows] >= np.partition(counts[rows], -top)[-top]]
    return rows[np.argsort(-counts[rows], kind="stable")][:top]


def best_rotation(source: Array, target: Array) -> Floats:
    """The orthogonal matrix that brings the rows of `source` closest to those of `target`."""
    left, _, right = np.linalg.svd(source.astype(np.float64).T @ target.astype(np.float64))
    return (left @ right).astype(np.float32)
