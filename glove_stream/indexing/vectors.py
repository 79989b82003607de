"""The text vectors of a segment's excerpts. They are what `encode` gives, but come from kernels."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from glove_stream.machine.arrays import Floats, Longs
from glove_stream.snapshots.encoding.subwords import buckets_of, rows_by_bucket
from glove_stream.snapshots.files import TextVectors
from glove_stream.snapshots.search.bundle import Bundle
from glove_stream.snapshots.search.segment import words_in
from glove_stream.snapshots.similarity import unit_rows
from glove_stream.text_vectors.composition import WeightedSums, compose


def vectors_of(
    content: Bundle, text: TextVectors | None, find_rows: Callable[[list[str]], Longs]
) -> Bundle:
    """`find_rows` gives -1 for a word that has no row. With no table, the vectors are empty."""
    offsets = content["token_offsets"].copy()  # a kernel would be compiled again for a mapped array
    if text is None:
        return Bundle.of({"vectors": np.empty((len(offsets) - 1, 0), np.float32)})
    tokens = content["tokens"].astype(np.int32)
    excerpts = WeightedSums(tokens, offsets[:-1], offsets[1:], np.ones(len(tokens), np.float32))
    sums = excerpts.of(_word_vectors(words_in(content), text, find_rows))
    return Bundle.of({"vectors": unit_rows(sums)})


def _word_vectors(
    words: list[str], text: TextVectors, find_rows: Callable[[list[str]], Longs]
) -> Floats:
    is_unknown = (rows := find_rows(words)) < 0
    vectors = np.empty((len(words), text.words.shape[1]), np.float32)
    vectors[~is_unknown] = text.words[rows[~is_unknown]]
    unknown, subword_rows = list(compress(words, is_unknown)), rows_by_bucket(text.subwords.buckets)
    composed = compose(buckets_of(unknown), np.full(len(unknown), -1, np.int32), subword_rows)
    vectors[is_unknown] = composed.of(text.subwords.vectors)
    return vectors
