"""A word's subwords, hashed into buckets. Published text vectors depend on every step of this.

They are its runs of four characters, with a mark at each end: `<ice` and `ice>`. In Han, kana and
Hangul, where one character says far more, they are the single characters and the pairs.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Array, Floats, Ids, Longs
from glove_stream.snapshots.grams import code_points

BUCKET_BITS = 16
BUCKETS = 1 << BUCKET_BITS
WITHOUT_ROW = 2**0.5
"""How much more the subwords weigh in a word that has no row of its own."""
_EDGE = ord("\n")
_DENSE_RANGES = np.array(
    [0x3040, 0x3100, 0x3400, 0xA000, 0xAC00, 0xD7B0, 0xF900, 0xFB00, 0x20000, 0x40000], np.uint32
)
"""The first code and the one after the last, of each range of Han, kana or Hangul."""
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class SubwordTable(NamedTuple):
    vectors: Floats
    buckets: Ids
    """The bucket of each row, or -1 for a row that is no longer in use."""


class WordBuckets(NamedTuple):
    buckets: Ids
    """Those of all the words, one word after another."""
    sizes: Longs
    """How many each word has."""


def rows_by_bucket(buckets: Ids) -> Ids:
    """The row of each bucket, or -1."""
    rows = np.full(BUCKETS + 1, -1, np.int32)
    rows[buckets] = np.arange(len(buckets))
    return rows[:-1]


def weights_of(sizes: Longs, has_row: Array | bool) -> Floats:
    """The weight of each word's subwords, by their number."""
    return (np.where(has_row, 1, WITHOUT_ROW) / np.sqrt(np.maximum(1, sizes))).astype(np.float32)


def buckets_of(words: Sequence[str], bits: int = BUCKET_BITS) -> WordBuckets:
    """No word may hold a line break. An empty word has no subwords."""
    codes = code_points("\n".join(["", *words, "", "", ""]))
    is_dense = codes >= _DENSE_RANGES[0]
    is_dense[is_dense] = _DENSE_RANGES.searchsorted(codes[is_dense], "right") % 2
    others = np.where(is_dense, np.uint32(_EDGE), codes)
    # Each subword is listed at one of its characters: a run of four at its second.
    before, own, after, last = (others[n : len(others) - 3 + n] for n in range(4))
    is_last, is_single = after == _EDGE, is_dense[1:-2]
    is_first_kind = (own != _EDGE) & (~is_last | (before == _EDGE)) | is_single
    hashed = partial(_hashed, bits)
    hashes = hashed(before, own, after, np.where(is_last, after, last))
    singles = np.flatnonzero(is_single)
    hashes[singles] = hashed(codes[singles + 1])
    pairs = singles[is_dense[singles + 2]]
    places = np.flatnonzero(is_first_kind)
    buckets = np.insert(
        hashes[places], places.searchsorted(pairs), hashed(codes[pairs + 1], codes[pairs + 2])
    )
    edges = np.flatnonzero(codes == _EDGE)[: len(words) + 1]
    return WordBuckets(buckets, np.diff(places.searchsorted(edges) + pairs.searchsorted(edges)))


def _hashed(bits: int, *columns: Array) -> Ids:
    state = np.zeros(len(columns[0]), np.uint64)
    for codes in (*columns, np.zeros(1, np.uint64)):
        state ^= state >> np.uint64(29)
        state ^= codes
        state *= _MULTIPLIER
    return (state >> np.uint64(64 - bits)).astype(np.int32)
