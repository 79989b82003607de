"""From texts to the chances of their labels: a linear model on hashed features and text vectors.

A text's features are the terms that search uses, and its pairs of neighbouring words. Published
classifiers depend on every step of this.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Array, Bools, Floats, Ids, Longs, is_first, ranges
from glove_stream.snapshots.search.keys import terms_of, whole_word_terms
from glove_stream.snapshots.similarity import unit_rows
from glove_stream.text.tokens.numbered import DocumentTokens

MOST_TOKENS = 512
"""Only so many at the start of a text count."""
_WORD_WEIGHT, _WORD_PAIR_WEIGHT = 0.5, 0.8
_VECTOR_LENGTH, _CONSTANT = 2.0, 0.3
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

WordVectors = Callable[[list[str]], Floats]
"""Gives what each word adds to a text's vector. With no text vectors, that has no columns."""


class TextFeatures(NamedTuple):
    features: Ids
    """Those of all the texts, one text after another. A pair of words has an odd one."""
    values: Floats
    edges: Longs
    dense: Floats
    """For each text, its vector and a constant."""


class Classifier(NamedTuple):
    names: list[str]
    features: Ids
    """In rising order."""
    weights: Floats
    """A column for each label. A row for each feature, and then those for `dense`."""

    def rows_of(self, features: Ids) -> Ids:
        """-1 for a feature that it does not know."""
        if not len(self.features):
            return np.full_like(features, -1)
        distinct, places = np.unique(features, return_inverse=True)
        rows = self.features.searchsorted(distinct) % len(self.features)
        return np.where(self.features[rows] == distinct, rows, -1).astype(np.int32)[places]

    def scores(self, texts: TextFeatures) -> tuple[Floats, Bools]:
        """Also returns whether it knows any feature of each text."""
        known = np.flatnonzero((rows := self.rows_of(texts.features)) >= 0)
        rows, values, edges = rows[known], texts.values[known], known.searchsorted(texts.edges)
        sparse = weighted_sums(self.weights, rows, values, edges)
        return sparse + texts.dense @ self.weights[len(self.features) :], np.diff(edges) > 0


def features_of(found: DocumentTokens, word_vectors: WordVectors) -> TextFeatures:
    tokens, owners = found.tokens, np.arange(len(found.sizes)).repeat(found.sizes)
    terms, words = terms_of(found.words)
    order, sizes = np.argsort(words, kind="stable"), np.bincount(words, minlength=len(found.words))
    squares = np.where(terms < 0, _WORD_WEIGHT**2, (sizes - 1.0).clip(1)[words] ** -0.5)
    stops = np.cumsum(sizes)
    uses = order[ranges((stops - sizes)[tokens], stops[tokens])]
    hashes = whole_word_terms(found.words).astype(np.uint64)[tokens] * _MULTIPLIER
    firsts = np.flatnonzero(owners[1:] == owners[:-1])
    pairs = (hashes[firsts] >> np.uint64(29) ^ hashes[firsts + 1]) * _MULTIPLIER >> np.uint64(32)
    features = np.append(terms[uses].view(np.uint32) & ~np.uint32(1), pairs | np.uint64(1))
    keys = np.append(owners.repeat(sizes[tokens]), owners[firsts]) << 32 | features.astype(np.int64)
    keys = keys[order := np.argsort(keys)]
    # Squares are added up, so that a feature's repeats count ever less.
    starts = np.flatnonzero(is_first(keys))
    squares = np.append(squares[uses], np.full(len(pairs), _WORD_PAIR_WEIGHT**2))[order]
    squares, own = np.add.reduceat(squares, starts), keys[starts] >> 32
    values = np.sqrt(squares / np.bincount(own, squares)[own]).astype(np.float32)

    ones, edges = np.ones(len(tokens), np.float32), np.append(0, np.cumsum(found.sizes))
    vectors = unit_rows(weighted_sums(word_vectors(found.words), tokens, ones, edges))
    dense = np.pad(_VECTOR_LENGTH * vectors, ((0, 0), (0, 1)), constant_values=_CONSTANT)
    return TextFeatures(
        keys[starts].astype(np.int32), values, own.searchsorted(np.arange(len(edges))), dense
    )


def no_word_vectors(words: list[str]) -> Floats:
    return np.empty((len(words), 0), np.float32)


def softmax(scores: Floats) -> Floats:
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    return chances / chances.sum(axis=1, keepdims=True)


def weighted_sums(table: Floats, rows: Array, weights: Floats, edges: Longs) -> Floats:
    sums = np.empty((len(edges) - 1, table.shape[1]), np.float32)
    for total, (start, stop) in zip(sums, pairwise(edges.tolist()), strict=True):
        np.dot(weights[start:stop], table.take(rows[start:stop], 0), out=total)
    return sums
