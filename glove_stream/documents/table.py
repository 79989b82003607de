"""Every document that was ever read: its hash, who brought it, and where its tokens lie."""

from array import array
from collections.abc import Callable, Iterator
from enum import IntEnum
from itertools import pairwise
from typing import Any

import numpy as np

from glove_stream.machine.arrays import Array, Bools, Longs
from glove_stream.machine.compression import compress, decompress
from glove_stream.storage.header import SourceState
from glove_stream.storage.transaction import Transaction, key_number, number_key


class State(IntEnum):
    GONE = 0
    """Swept away, with its source."""
    WAITING = 1
    """It is counted when a file that holds it is read."""
    COUNTED = 2
    """Also once it has expired, so that it stays out."""
    BAD = 3
    """It was skipped. It is tried again whenever its file is parsed."""
    DUPLICATE = 4
    """Another document counts for its key."""
    SUPERSEDED = 5
    """As a cut line is by the whole one."""
    FORGOTTEN = 6
    ERASED = 7
    """Forgotten by its key or a tag, so that undoing a file does not bring it back."""


ROW = np.dtype(
    [
        ("hash", "<u8"),
        ("source", "<i8"),
        ("state", "u1"),
        ("day", "<i4"),
        ("is_dated", "?"),
        ("is_left_out", "?"),  # if BAD, by a setting or for lack of text
        ("is_rest", "?"),  # a later stretch of a long document
        # Where its tokens lie in the change log.
        ("entry", "<i8"),
        ("start", "<i4"),
        ("size", "<i4"),
        # Under `input.unique_by`; see `keys.py`.
        ("key", "<i8"),
        ("rank", "<i8"),
        ("rank_to_beat", "<i8"),
    ]
)
NO_DOCUMENT = 0
"""An id whose row is always blank."""
NOWHERE = -1
"""The entry of a document with no tokens. `unlisted.py` gives lower ones their meaning."""

_ROW_BYTES = np.dtype((np.void, ROW.itemsize))
"""Rows are copied many times faster whole than field by field."""
_PAGE_ROWS = 256
_PAGES_KEPT = 2048


def is_in(rows: Array, *states: State) -> Bools:
    return np.isin(rows["state"], states, kind="sort")


def is_due(rows: Array) -> Bools:
    """A record that counts although no path held it any more must win its key anew."""
    is_orphan = (rows["state"] == State.COUNTED) & (rows["key"] != 0) & (rows["rank"] == 0)
    return (rows["state"] == State.WAITING) | is_orphan


class Documents:
    """Rows by id, in compressed pages. Changes are kept in memory until `finish`."""

    def __init__(self, txn: Transaction, state: SourceState) -> None:
        self._txn, self._state = txn, state
        self._pages: dict[int, Array] = {}
        self._changed: set[int] = set()
        self._new_hashes = array("Q")
        self._new_sources: list[tuple[int, int]] = []

    def add(self, hashes: "array[int]", source: int) -> tuple[int, int]:
        """New documents, waiting to be counted. Returns the span of their ids."""
        self._new_hashes.extend(hashes)
        self._new_sources.append((source, len(hashes)))
        self._state.next_document += len(hashes)
        return self._state.next_document - len(hashes), self._state.next_document

    def get(self, ids: Longs) -> Array:
        rows = np.empty(len(ids), _ROW_BYTES)
        for number, places, within in self._by_page(ids):
            rows[places] = self._page(number).view(_ROW_BYTES)[within]
        return rows.view(ROW)

    def column(self, ids: Longs, name: str) -> Array:
        values = np.empty(len(ids), ROW[name])
        for number, places, within in self._by_page(ids):
            values[places] = self._page(number)[name][within]
        return values

    def set(self, ids: Longs, **columns: Any) -> None:
        """Each column gets one value for all, or an array of them."""
        for number, places, within in self._by_page(ids):
            page = self._page(number)
            for name, values in columns.items():
                page[name][within] = values[places] if isinstance(values, np.ndarray) else values
            self._changed.add(number)

    def blank(self, ids: Longs) -> None:
        self.set(ids, **dict.fromkeys(ROW.names or (), 0))

    def where(self, is_wanted: Callable[[Array], Bools]) -> Longs:
        """It reads every row."""
        found = [first + np.flatnonzero(is_wanted(rows)) for first, rows in self.pages()]
        return np.concatenate([np.empty(0, np.int64), *found])

    def pages(self) -> Iterator[tuple[int, Array]]:
        """All the rows, some at a time, after the id of the first."""
        self._take_in_new()
        for number in sorted({*map(key_number, self._txn.keys("documents")), *self._changed}):
            yield number * _PAGE_ROWS, self._page(number)

    def finish(self) -> None:
        self._take_in_new()
        self._write()

    def _by_page(self, ids: Longs) -> Iterator[tuple[int, Longs | slice, Longs | slice]]:
        """Each page's number, the places of its ids among these, and their places within it."""
        self._take_in_new()
        if len(ids) and (np.diff(ids) == 1).all():  # as a new file's are; slices are far quicker
            low, high = int(ids[0]), int(ids[-1]) + 1
            for base in range(low - low % _PAGE_ROWS, high, _PAGE_ROWS):
                start, stop = max(low, base), min(high, base + _PAGE_ROWS)
                places = slice(start - low, stop - low)
                yield base // _PAGE_ROWS, places, slice(start - base, stop - base)
            return
        order = np.argsort(ids, kind="stable")
        numbers, within = np.divmod(ids[order], _PAGE_ROWS)
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
        for first, stop in pairwise([*firsts, len(ids)]):
            yield int(numbers[first]), order[first:stop], within[first:stop]

    def _take_in_new(self) -> None:
        if self._new_sources:
            hashes, stop = np.asarray(self._new_hashes), self._state.next_document
            sources = np.repeat(*np.transpose(self._new_sources))
            self._new_hashes, self._new_sources = array("Q"), []
            ids = np.arange(stop - len(hashes), stop)
            self.set(ids, hash=hashes, source=sources, state=State.WAITING)

    def _page(self, number: int) -> Array:
        if number not in self._pages:
            if len(self._pages) >= _PAGES_KEPT:
                self._write()
            page = self._pages[number] = np.zeros(_PAGE_ROWS, ROW)
            if packed := self._txn.get("documents", number_key(number)):
                _planes(page)[:] = np.frombuffer(decompress(packed), "u1").reshape(-1, _PAGE_ROWS)
        return self._pages[number]

    def _write(self) -> None:
        for number in sorted(self._changed):
            if (page := self._pages[number])["state"].any():
                self._txn.put("documents", number_key(number), compress(_planes(page).tobytes()))
            else:
                self._txn.delete("documents", number_key(number))
        self._pages, self._changed = {}, set()


def _planes(page: Array) -> Array:
    """Like bytes side by side, most of which are the same in all rows."""
    return page.view(np.uint8).reshape(_PAGE_ROWS, -1).T
