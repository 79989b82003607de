"""The arrays of a snapshot that follow from its words alone: the index and the sketches."""

import operator
from collections.abc import Sequence
from itertools import compress, count

import numpy as np

from glove_stream.machine.arrays import Array
from glove_stream.snapshots.grams import sketch
from glove_stream.snapshots.layout import index_keys


class WordHashes:
    """For a list of words that changes little from one call to the next."""

    def __init__(self, words: Sequence[str] = (), sketches: Array | None = None) -> None:
        self._words = list(words)
        self._columns = _columns(self._words, sketches)

    def arrays(self, words: list[str]) -> dict[str, Array]:
        has_only_grown = words[: len(self._words)] == self._words  # which is quick to see
        differs = () if has_only_grown else map(operator.ne, self._words, words)
        changed = list(compress(count(), differs))
        kept = self._columns[:, : len(words)]
        self._columns = np.hstack((kept, _columns(words[len(self._words) :])))
        self._columns[:, changed] = _columns([words[row] for row in changed])
        self._words, sketches, keys = words, self._columns[:-1], self._columns[-1]
        rows = np.flatnonzero(sketches.any(axis=0))  # only an empty word has no n-gram
        return {"sketches": sketches, "word_index": np.sort(keys[rows] | rows.astype(np.uint64))}


def _columns(words: list[str], sketches: Array | None = None) -> Array:
    keys = index_keys(map(str.encode, words))
    return np.vstack((sketch(words) if sketches is None else sketches, keys))
