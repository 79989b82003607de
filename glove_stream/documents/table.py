"""The table of every document ever read: its hash, its source, and where its tokens lie."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from enum import IntEnum
from itertools import pairwise
from typing import Any, Union

import numpy as np

from glove_stream.documents.spans import NO_IDS
from glove_stream.machine.arrays import Array, Bools, Longs
from glove_stream.machine.compression import compress, decompress
from glove_stream.storage.header import SourceState
from glove_stream.storage.transaction import Transaction, key_number, number_key


class State(IntEnum):
    GONE = 0
    """Its row was cleared, with the record of its source."""
    WAITING = 1
    """It is counted when a file that holds it is read."""
    COUNTED = 2
    """An expired document keeps this state, so that it is not counted again."""
    BAD = 3
    """It was skipped or left out. It is tried again whenever its file is parsed."""
    DUPLICATE = 4
    """Another document with the same key counts in its place."""
    SUPERSEDED = 5
    """A later form counts in its place, as a whole line does for one that was cut off."""
    FORGOTTEN = 6
    ERASED = 7
    """Forgotten by its key or a tag. Undoing the `forget` of its file does not bring it back."""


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
        # Under `input.unique_by`; see `sources/identity/keys.py`.
        ("key", "<i8"),
        ("rank", "<i8"),
        ("rank_to_beat", "<i8"),
        # From store format 4 on.
        ("text_hash", "<u8"),  # of a record's text alone; 0 for plain text, or if it is not known
        ("tagged_hash", "<u8"),  # of the form of the record that gave its tags, if not `hash`
        ("is_format_3", "?"),  # its `hash` and its tags were made by the rules of that format
        ("details_generation", "<u4"),  # 0 if it has no details
        ("is_pair", "?"),  # a query with its answer, which has no tokens
    ]
)
Numbers = Union[Array, "array[int]"]
"""Of 64 bits."""
NO_DOCUMENT = 0
"""An id whose row is always blank."""
NOWHERE = -1
"""The entry of a document with no tokens. `legacy/unlisted.py` defines lower values."""

_ROW_BYTES = np.dtype((np.void, ROW.itemsize))
"""Rows are copied many times faster whole than field by field."""
PAGE_ROWS = 256
_PAGES_KEPT = 2048


def is_in(rows: Array, *states: State) -> Bools:
    return np.isin(rows["state"], states, kind="sort")


def is_due(rows: Array) -> Bools:
    """Whether it is to be counted. A keyed record that lost its rank must compete again."""
    has_lost_rank = (rows["state"] == State.COUNTED) & (rows["key"] != 0) & (rows["rank"] == 0)
    return (rows["state"] == State.WAITING) | has_lost_rank


def is_forgotten(rows: Array) -> Bools:
    return rows["state"] >= State.FORGOTTEN


def has_details(rows: Array) -> Bools:
    return (rows["details_generation"] != 0) | rows["is_pair"]


def text_hashes(rows: Array) -> Array:
    """A line of plain text is its own text."""
    return np.where(rows["text_hash"] != 0, rows["text_hash"], rows["hash"])


class Documents:
    """Rows by id, in compressed pages. Changes are kept in memory until `finish`."""

    def __init__(self, txn: Transaction, state: SourceState) -> None:
        self._txn, self._state = txn, state
        self._pages: dict[int, Array] = {}
        self._changed: set[int] = set()
        self.restated = [NO_IDS]
        """The ids of the documents with details whose state has been set."""
        self._clear_new()

    def add(self, source: int, hashes: Numbers, texts: Numbers | None = None) -> tuple[int, int]:
        """Add documents that wait to be counted, and return the span of their ids.

        `texts` are their text hashes. Rows are made later for many calls at once, which is quicker.
        """
        size = len(hashes)
        for name, values in (("hash", hashes), ("text_hash", texts)):
            self._new[name] += (
                bytes(8 * size) if values is None or not len(values) else values.tobytes()
            )
        self._new_sources.append((source, size))
        self._state.next_document += size
        return self._state.next_document - size, self._state.next_document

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
        if self._state.details.has_any and "state" in columns:
            self.restated.append(ids[has_details(self.get(ids))])
        for number, places, within in self._by_page(ids):
            page = self._page(number)
            for name, values in columns.items():
                page[name][within] = values[places] if isinstance(values, np.ndarray) else values
            self._changed.add(number)

    def update(self, ids: Longs, name: str, values: Array) -> None:
        """Like `set`, but it writes only the pages in which something changes."""
        differs = self.column(ids, name) != values
        self.set(ids[differs], **{name: values[differs]})

    def is_live(self, rows: Array) -> Bools:
        """Whether each is counted and has not expired."""
        window, days = self._state.window, rows["day"]
        first_days = np.where(rows["is_dated"], window.first_date, window.first_arrival)
        return (rows["state"] == State.COUNTED) & ((days >= first_days) | (days == 0))

    def blank(self, ids: Longs) -> None:
        self.set(ids, **dict.fromkeys(ROW.names or (), 0))

    def where(self, is_wanted: Callable[[Array], Bools]) -> Longs:
        """The ids of the rows that pass a test. It reads every row."""
        found = [first + np.flatnonzero(is_wanted(rows)) for first, rows in self.pages()]
        return np.concatenate([np.empty(0, np.int64), *found])

    def pages(self) -> Iterator[tuple[int, Array]]:
        """Yield all rows a page at a time, each page with the id of its first row."""
        self._take_in_new()
        for number in sorted({*map(key_number, self._txn.keys("documents")), *self._changed}):
            yield number * PAGE_ROWS, self._page(number)

    def finish(self) -> None:
        self._take_in_new()
        self._write()

    def _by_page(self, ids: Longs) -> Iterator[tuple[int, Longs | slice, Longs | slice]]:
        """Each page's number, the places of its ids among these, and their places within it."""
        self._take_in_new()
        if len(ids) and (np.diff(ids) == 1).all():  # as a new file's are; slices are far quicker
            low, high = int(ids[0]), int(ids[-1]) + 1
            for base in range(low - low % PAGE_ROWS, high, PAGE_ROWS):
                start, stop = max(low, base), min(high, base + PAGE_ROWS)
                places = slice(start - low, stop - low)
                yield base // PAGE_ROWS, places, slice(start - base, stop - base)
            return
        order = np.argsort(ids, kind="stable")
        numbers, within = np.divmod(ids[order], PAGE_ROWS)
        firsts = np.flatnonzero(np.diff(numbers, prepend=-1)).tolist()
        for first, stop in pairwise([*firsts, len(ids)]):
            yield int(numbers[first]), order[first:stop], within[first:stop]

    def _take_in_new(self) -> None:
        if self._new_sources:
            columns = {name: np.frombuffer(new, ROW[name]) for name, new in self._new.items()}
            sources, stop = np.repeat(*np.transpose(self._new_sources)), self._state.next_document
            self._clear_new()
            ids = np.arange(stop - len(sources), stop)
            self.set(ids, source=sources, state=State.WAITING, **columns)

    def _clear_new(self) -> None:
        self._new = defaultdict[str, bytearray](bytearray)
        self._new_sources: list[tuple[int, int]] = []

    def _page(self, number: int) -> Array:
        if number not in self._pages:
            if len(self._pages) >= _PAGES_KEPT:
                self._write()
            page = self._pages[number] = np.zeros(PAGE_ROWS, ROW)
            if packed := self._txn.get("documents", number_key(number)):
                # A page of format 3 lacks the last columns, which stay zero.
                stored = np.frombuffer(decompress(packed), "u1").reshape(-1, PAGE_ROWS)
                _planes(page)[: len(stored)] = stored
        return self._pages[number]

    def _write(self) -> None:
        for number in sorted(self._changed):
            if (page := self._pages[number])["state"].any():
                self._txn.put("documents", number_key(number), compress(_planes(page).tobytes()))
            else:
                self._txn.delete("documents", number_key(number))
        self._pages, self._changed = {}, set()


def _planes(page: Array) -> Array:
    """Transpose the rows' bytes. Most columns of bytes are constant, and compress well."""
    return page.view(np.uint8).reshape(PAGE_ROWS, -1).T
