"""Tokenized text, in a form that means the same on any thread or host."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from glove_stream.machine.arrays import Array, Ids

BREAK = -1
"""Among tokens, the end of a document. No window crosses it."""

HOLE = -2
"""A token that keeps its place in the text but forms no pairs."""

MAX_FLAT_TOKENS = 2000
"""The most tokens in a document under flat weighting. Its pairs grow with the square of this."""

_NOT_WORDS = np.array([HOLE, BREAK], np.int32)


class Origin(msgspec.Struct, frozen=True, gc=False):
    source: int = 0
    day: int = 0
    """As `date.toordinal` counts."""
    is_dated: bool = False
    """Whether the day is the text's own, and not that of its arrival."""


class WordList(Sequence[str]):
    """Words kept as one string, which is far cheaper to make, hold and send than many are."""

    def __init__(self, lines: str) -> None:
        self._lines = lines

    @property
    def lines(self) -> str:
        """Each word, and a line break after it."""
        return self._lines

    @classmethod
    def of(cls, words: Iterable[str]) -> Self:
        return cls("\n".join([*words, ""]))

    def __len__(self) -> int:
        return len(self._words)

    def __getitem__(self, place: Any) -> Any:
        return self._words[place]

    def __iter__(self) -> Iterator[str]:
        return iter(self._words)

    @cached_property
    def _words(self) -> list[str]:
        return self.lines.split("\n")[:-1]


class Tokenized(NamedTuple):
    words: WordList
    tokens: Array
    """Indexes into `words`, or HOLE, with one BREAK after each document."""
    sizes: Ids
    """The number of tokens in each document."""
    overlong: list[int]
    """For each token that is past the limit, the index of its document."""
    ready_share: float
    """About what share of the tokens came in lists."""


class DocumentTokens(NamedTuple):
    """Unlike `Tokenized`, it has nothing but words."""

    words: list[str]
    tokens: Array
    """Indexes into `words`, one document after another."""
    sizes: Array

    @classmethod
    def of(cls, documents: Sequence[Sequence[str]]) -> "DocumentTokens":
        numbers = dict[str, int]()
        tokens = [numbers.setdefault(word, len(numbers)) for each in documents for word in each]
        return cls([*numbers], np.array(tokens, np.int32), np.array([*map(len, documents)], int))


def renumbering(numbers: Ids) -> Ids:
    """Indexed by tokens, it gives numbers[n] for word n, and leaves BREAK and HOLE as they are."""
    return np.concatenate((numbers, _NOT_WORDS), dtype=np.int32)


def count_tokens(tokens: Ids) -> int:
    return int(np.count_nonzero(tokens != BREAK))
