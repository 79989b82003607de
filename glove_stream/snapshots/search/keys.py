"""The hashes by which a segment finds terms, ids and tags. Published files depend on them."""

import unicodedata
import zlib
from collections.abc import Sequence

import numpy as np
from xxhash import xxh3_64_intdigest

from glove_stream.machine.arrays import Ids, is_first
from glove_stream.snapshots.encoding.subwords import buckets_of
from glove_stream.text.values import as_key

_TERM_BITS = 31


def terms_of(words: Sequence[str]) -> tuple[Ids, Ids]:
    """The distinct terms of each word, in rising order, each with the index of its word.

    A word's terms are its subwords and, as a negative number, the word itself.
    """
    subwords, sizes = buckets_of(words, _TERM_BITS)
    terms, indexes = np.append(whole_word_terms(words), subwords), np.arange(len(words))
    pairs = np.sort(terms.astype(np.int64) << 32 | np.append(indexes, indexes.repeat(sizes)))
    pairs = pairs[is_first(pairs)]
    return (pairs >> 32).astype(np.int32), pairs.astype(np.int32)


def whole_word_terms(words: Sequence[str]) -> Ids:
    spellings = (word.encode(errors="surrogatepass") for word in words)
    return ~(np.fromiter(map(zlib.crc32, spellings), np.int64, len(words)) >> 1).astype(np.int32)


def id_key(id: str) -> int:
    """Two ids are one if they are one key of `input.unique_by`."""
    is_plain = id.isalnum() and id.isascii()
    return _hash(id if is_plain else "\t".join(map(as_key, id.split("\t"))))


def tag_key(field: str, value: str) -> int:
    return _hash(f"{unicodedata.normalize('NFC', field).casefold()}\x1f{value}")


def _hash(text: str) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogatepass"))
