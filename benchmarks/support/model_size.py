"""The memory that a model with default settings needs, which must grow with the vocabulary."""

import numpy as np

from glove_stream.snapshots.grams import hashed_grams

FLOATS_A_ROW = 2 * 112 + 2 * 100 + 2 + 2 * 100  # parameters, means, spelling


def words_with_rows(site):
    with site.store() as (store, txn):
        return store.load_rows(txn).words


def model_mb(words):
    """With the vectors of the n-grams that words share."""
    repeats = np.unique(hashed_grams(words, range(4, 7))[1], return_counts=True)[1]
    return 4 * (len(words) * FLOATS_A_ROW + 100 * np.sum(repeats > 1)) / 2**20
