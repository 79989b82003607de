"""A word's key, by which the store knows it, and a quick numbering of words by their keys."""

import numpy as np

from glove_stream.counts import word_kernels
from glove_stream.machine.arrays import Ids, Longs

STAND_IN = "\0"
"""Starts the spelling of a word of which a restore could recover only the key."""


def hash_texts(texts: list[str]) -> Longs:
    codes = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.uint32)
    keys = np.empty(len(texts), np.int64)
    word_kernels.hash_words(codes, np.fromiter(map(len, texts), np.int64, len(texts)), keys)
    return keys


def word_keys(words: list[str]) -> Longs:
    keys = hash_texts(words)
    for place, word in enumerate(words):
        if word[:1] == STAND_IN:
            keys[place] = int(word[1:])
    return keys


def stand_in(key: int) -> str:
    """A spelling that no token can have, with the given key."""
    return f"{STAND_IN}{key}"


class Numbering:
    """Tokens numbered as they first come, several times faster than by a dict."""

    def __init__(self) -> None:
        self.words: list[str] = []
        self._keys = [np.empty(0, np.int64)]
        self._slots = np.zeros(0, np.int64)

    def numbers_of(self, words: list[str]) -> Ids:
        known, keys = len(self.words), hash_texts(words)
        if len(self._slots) < (room := 4 * (known + len(words)) + 1):
            self._slots = np.zeros(2 << room.bit_length(), np.int64)
            self._number(np.concatenate(self._keys), 0)
        numbers = self._number(keys, known)
        # New numbers rise by one, so a new word is first seen where the greatest so far grows.
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(np.append(known - 1, numbers))))
        self.words += map(words.__getitem__, firsts.tolist())
        self._keys.append(keys[firsts])
        return numbers

    def _number(self, keys: Longs, known: int) -> Ids:
        numbers = np.empty(len(keys), np.int32)
        word_kernels.number_keys(keys, self._slots, known, numbers)
        return numbers
