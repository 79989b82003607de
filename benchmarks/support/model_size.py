"""The memory that a model with default settings needs, which must grow with the vocabulary."""

import numpy as np

from glove_stream.snapshots.encoding.subwords import buckets_of
from glove_stream.snapshots.grams import hashed_grams

FLOATS_A_ROW = 2 * 112 + 2 * 100 + 2 + 2 * 100 + 100  # parameters, means, spelling, text


def words_with_rows(site):
    with site.store() as (store, txn):
        return store.load_rows(txn).words


def model_mb(words):
    """With the vectors of the n-grams that words share, and of the text vectors' subwords."""
    repeats = np.unique(hashed_grams(words, range(4, 7))[1], return_counts=True)[1]
    parts = np.sum(repeats > 1) + len(np.unique(buckets_of(words).buckets))
    return 4 * (len(words) * FLOATS_A_ROW + 100 * parts) / 2**20
