"""A snapshot's words, found through mapped files with nothing loaded up front."""

from collections.abc import Iterable, Iterator, Sequence
from typing import overload

import numpy as np

from glove_stream.errors import SnapshotError
from glove_stream.machine.arrays import Array, Bytes, Longs
from glove_stream.snapshots.layout import index_keys

_ROW_MASK = 0xFFFFFFFF
_ROWS_AT_ONCE = 65536


class Words(Sequence[str]):
    """Item n names row n. An absent or purged word is the empty string."""

    def __init__(self, text: Bytes, offsets: Longs, index: Array) -> None:
        self._text = text.data
        self._offsets = offsets
        self._index = index

    def __len__(self) -> int:
        return len(self._offsets) - 1

    @overload
    def __getitem__(self, row: int) -> str: ...
    @overload
    def __getitem__(self, row: slice) -> list[str]: ...
    def __getitem__(self, row: int | slice) -> str | list[str]:
        rows = range(len(self))[row]
        if isinstance(rows, int):
            return _decoded(self._spelling(rows))
        if rows.step != 1 or not rows:
            return [self[each] for each in rows]
        lines = self._text[self._offsets[rows.start] : self._offsets[rows.stop] - 1]
        return _decoded(lines).split("\n")

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _ROWS_AT_ONCE):
            yield from self[start : start + _ROWS_AT_ONCE]

    def __contains__(self, word: object) -> bool:
        return isinstance(word, str) and bool(find_rows(self, [word])[0] >= 0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Words | list) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self)} words: {self[:5]} ...>"

    def _spelling(self, row: int) -> memoryview:
        return self._text[self._offsets[row] : self._offsets[row + 1] - 1]


def find_rows(known: Words, words: Iterable[str]) -> Longs:
    """The row of each word, or -1."""
    spellings = [word.encode(errors="surrogatepass") for word in words]
    keys, index = index_keys(spellings), known._index
    firsts, stops = (
        index.searchsorted(keys),
        index.searchsorted(keys | np.uint64(_ROW_MASK), "right"),
    )
    rows, places = np.full(len(spellings), -1, np.int64), np.flatnonzero(firsts < stops)
    while len(places):  # more than once only where words share a key
        found, text = (index[firsts[places]] & np.uint64(_ROW_MASK)).astype(np.int64), known._text
        lines = zip(
            known._offsets[found].tolist(), (known._offsets[found + 1] - 1).tolist(), strict=True
        )
        is_same = [
            text[a:b] == spellings[n] for n, (a, b) in zip(places.tolist(), lines, strict=True)
        ]
        rows[places[is_same]] = found[is_same]
        firsts[places] += 1
        places = places[firsts[places] < stops[places]]
    return rows


def join_phrases(known: Words, tokens: list[str]) -> list[str]:
    """From the left, the longest known phrase at each place becomes one token."""
    sizes = np.ones(len(tokens), np.int64)
    for size in (2, 3):
        runs = (" ".join(tokens[start : start + size]) for start in range(len(tokens) - size + 1))
        sizes[np.flatnonzero(find_rows(known, runs) >= 0)] = size
    joined, start = [], 0
    while start < len(tokens):
        joined.append(" ".join(tokens[start : start + sizes[start]]))
        start += sizes[start]
    return joined


def named_rows(known: Words) -> Array:
    """True for each row that has a word in this snapshot."""
    return np.diff(known._offsets) > 1


def _decoded(text: memoryview) -> str:
    try:
        return str(text, "utf-8")
    except UnicodeDecodeError as error:
        raise SnapshotError(f"the snapshot's words.txt is damaged: {error}") from error
