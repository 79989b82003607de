"""A word's key, by which the store knows it, and a quick numbering of words by their keys."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from glove_stream.counts import word_kernels
from glove_stream.machine.arrays import Array, Ids, Longs
from glove_stream.text.piece import WordList

STAND_IN = "\0"
"""Starts the spelling of a word of which a restore could recover only the key."""


def hash_texts(texts: list[str]) -> Longs:
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return _hash(_codes("".join(texts)), np.cumsum(lengths) - lengths, lengths)


def _codes(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def _hash(codes: Array, starts: Longs, lengths: Longs) -> Longs:
    keys = np.empty(len(starts), np.int64)
    word_kernels.hash_words(codes, starts, lengths, keys)
    return keys


class Spelled(NamedTuple):
    """Distinct words by their keys, and a call that spells those at some places."""

    keys: Longs
    spell: Callable[[Array], list[str]]

    @classmethod
    def of(cls, words: list[str]) -> "Spelled":
        return cls(word_keys(words), lambda places: [words[n] for n in places.tolist()])


def word_keys(words: list[str]) -> Longs:
    keys = hash_texts(words)
    for place, word in enumerate(words):
        if word[:1] == STAND_IN:
            keys[place] = int(word[1:])
    return keys


def stand_in(key: int) -> str:
    """A spelling that no token can have, with the given key."""
    return f"{STAND_IN}{key}"


class KeyedWords(WordList):
    """With their keys, which any thread or host can work out."""

    def __init__(self, words: WordList) -> None:
        super().__init__(words.lines)
        codes = _codes(words.lines)
        starts = np.append(0, np.flatnonzero(codes == ord("\n")) + 1)
        self.keys, self.starts = _hash(codes, starts[:-1], np.diff(starts) - 1), starts.astype("i4")


class Numbering:
    """Words numbered as they first come. Few of them ever have to be spelled out."""

    def __init__(self) -> None:
        self.size = 0
        self._lines: list[str] = []
        self._keys = [np.empty(0, np.int64)]
        self._spans = [np.empty((3, 0), np.int32)]
        """Where each word is spelled: in which of the lines, from where, and to where."""
        self._slots = np.zeros(0, np.int64)

    @property
    def keys(self) -> Longs:
        return np.concatenate(self._keys)

    def numbers_of(self, words: WordList) -> Ids:
        words = words if isinstance(words, KeyedWords) else KeyedWords(words)
        if len(self._slots) < (room := 4 * (self.size + len(words.keys)) + 1):
            self._slots = np.zeros(2 << room.bit_length(), np.int64)
            self._number(self.keys, 0)
        numbers = self._number(words.keys, self.size)
        # New numbers rise by one, so a new word is first seen where the greatest so far grows.
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(np.append(self.size - 1, numbers))))
        if len(firsts):
            line = np.full(len(firsts), len(self._lines), np.int32)
            self._spans.append(np.array([line, words.starts[firsts], words.starts[firsts + 1] - 1]))
            self._keys.append(words.keys[firsts])
            self._lines.append(words.lines)
            self.size += len(firsts)
        return numbers

    def spell(self, numbers: Array) -> list[str]:
        if len(self._spans) > 1:
            self._spans = [np.hstack(self._spans)]
        spans = zip(*self._spans[0][:, numbers].tolist(), strict=True)
        return [self._lines[line][start:stop] for line, start, stop in spans]

    def _number(self, keys: Longs, known: int) -> Ids:
        numbers = np.empty(len(keys), np.int32)
        word_kernels.number_keys(keys, self._slots, known, numbers)
        return numbers
