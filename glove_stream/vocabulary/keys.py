"""A word's key, by which the store knows it, and a quick numbering of words by their keys."""

import numpy as np

from glove_stream.machine.arrays import Array, Bytes, Ids, Longs
from glove_stream.text.tokens.numbered import WordList
from glove_stream.vocabulary import key_kernels

STAND_IN = "\0"
"""Starts the spelling of a word of which a restore could recover only the key."""


def hash_texts(texts: list[str]) -> Longs:
    lengths = np.fromiter(map(len, texts), np.int64, len(texts))
    return _hash(_codes("".join(texts)), np.cumsum(lengths) - lengths, lengths)


def _codes(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32)


def _hash(codes: Array, starts: Longs, lengths: Longs) -> Longs:
    keys = np.empty(len(starts), np.int64)
    key_kernels.hash_words(codes, starts, lengths, keys)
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


class _Spellings:
    """Words in UTF-8, each with a line break after it."""

    def __init__(self, text: Bytes) -> None:
        self.text, self._starts = text, _line_starts(text).astype(np.min_scalar_type(len(text)))

    def at(self, places: Array) -> Bytes:
        starts, stops = (self._starts[n].astype(np.int64) for n in (places, places + 1))
        chosen = np.empty(np.sum(stops - starts), np.uint8)
        key_kernels.gather(self.text, starts, stops, chosen)
        return chosen


def _line_starts(text: Array) -> Longs:
    return np.append(0, np.flatnonzero(text == ord("\n")) + 1)


def _encoded(text: str) -> Bytes:
    return np.frombuffer(bytearray(text, "utf-8", "surrogatepass"), np.uint8)


def _decoded(text: Bytes) -> str:
    return str(text.data, "utf-8", "surrogatepass")


class Spelled:
    """Distinct words, identified by their keys. Few of them ever have to be decoded."""

    def __init__(self, keys: Longs, text: Bytes) -> None:
        """`text` is their UTF-8, with a line break after each."""
        self.keys, self._spellings = keys, _Spellings(text)
        self.order = np.argsort(keys).astype(np.int32)
        """The words' places, sorted by key."""

    @classmethod
    def of(cls, words: list[str]) -> "Spelled":
        return cls(word_keys(words), _encoded(WordList.of(words).lines))

    def spell(self, places: Array) -> list[str]:
        return _decoded(self._spellings.at(places)).split("\n")[:-1]


class KeyedWords(WordList):
    """Words with their keys, which any thread or host can compute. They are pickled as arrays."""

    def __init__(self, words: WordList) -> None:
        starts = _line_starts(codes := _codes(words.lines))
        self.keys = _hash(codes, starts[:-1], np.diff(starts) - 1)
        self.spellings = _Spellings(_encoded(words.lines))

    @property
    def lines(self) -> str:
        return _decoded(self.spellings.text)


class Numbering:
    """Words numbered as they first come."""

    def __init__(self) -> None:
        self.size = 0
        self._keys = [np.empty(0, np.int64)]
        self._texts = [np.empty(0, np.uint8)]
        self._slots = np.zeros(0, np.int64)
        self._last: tuple[WordList, Ids] | None = None

    @property
    def keys(self) -> Longs:
        return np.concatenate(self._keys)

    def numbers_of(self, words: WordList) -> Ids:
        if self._last is None or self._last[0] is not words:
            self._last = words, self._add(words)
        return self._last[1]

    def spell(self, numbers: Array) -> list[str]:
        return self.spelled(numbers).spell(np.arange(len(numbers)))

    def _add(self, words: WordList) -> Ids:
        words = words if isinstance(words, KeyedWords) else KeyedWords(words)
        if len(self._slots) < (room := 4 * (self.size + len(words.keys)) + 1):
            self._slots = np.zeros(2 << room.bit_length(), np.int64)
            self._number(self.keys, 0)
        numbers = self._number(words.keys, self.size)
        # New numbers rise by one, so a new word is first seen where the greatest so far grows.
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(np.append(self.size - 1, numbers))))
        if len(firsts):
            self._keys.append(words.keys[firsts])
            self._texts.append(words.spellings.at(firsts))
            self.size += len(firsts)
        return numbers

    def spelled(self, numbers: Array) -> Spelled:
        return Spelled(self.keys[numbers], _Spellings(np.concatenate(self._texts)).at(numbers))

    def _number(self, keys: Longs, known: int) -> Ids:
        numbers = np.empty(len(keys), np.int32)
        key_kernels.number_keys(keys, self._slots, known, numbers)
        return numbers
