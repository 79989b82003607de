"""What is kept of each document that counts besides its tokens, and a journal of changes."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from typing import Generic, TypeVar

import msgspec
import numpy as np

from glove_stream.documents.hash_index import HashIndex
from glove_stream.documents.opaque_ids import find_opaque
from glove_stream.documents.spans import Spans, to_ids
from glove_stream.documents.table import NO_DOCUMENT, Documents
from glove_stream.machine.arrays import Longs, distinct
from glove_stream.machine.compression import compress, decompress
from glove_stream.storage.header import DetailsState
from glove_stream.storage.transaction import Transaction, key_number, number_key
from glove_stream.text.formats.reader import Details
from glove_stream.text.values import Document

_TABLE = "details"
_CHANGE = b"j"
_PAGES_KEPT = 64

Item = TypeVar("Item")


class StoredLabel(msgspec.Struct, array_like=True, gc=False):
    name: str
    change: int
    """The store's `label_changes` once it had been given."""


class QueryPair(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    query: Document
    answer_key: int
    opaque_answer: str = ""
    """The answer's id, if that may be one of our own."""


class PagedTable(Generic[Item]):
    """By a document's id in the store, in compressed pages. Call `finish` after changes."""

    def __init__(self, txn: Transaction, prefix: bytes, page_size: int, kind: type[Item]) -> None:
        self._txn, self._prefix, self._page_size = txn, prefix, page_size
        self._page_type = dict[int, kind]  # type: ignore[valid-type]
        self._pages: dict[int, dict[int, Item]] = {}
        self._changed: set[int] = set()

    def get(self, document: int) -> Item | None:
        return self._page(document // self._page_size).get(document)

    def put(self, document: int, item: Item) -> None:
        self._page(number := document // self._page_size)[document] = item
        self._changed.add(number)

    def pop(self, document: int) -> Item | None:
        if item := self._page(number := document // self._page_size).pop(document, None):
            self._changed.add(number)
        return item

    def items(self, *, latest_first: bool = False) -> Iterator[tuple[int, Item]]:
        self.finish()
        for number in sorted(
            map(key_number, self._txn.keys(_TABLE, self._prefix)), reverse=latest_first
        ):
            yield from sorted(self._page(number).items(), reverse=latest_first)

    def finish(self) -> None:
        for number in sorted(self._changed):
            key = self._prefix + number_key(number)
            if page := self._pages[number]:
                self._txn.put(_TABLE, key, compress(self._encoded(page)))
            else:
                self._txn.delete(_TABLE, key)
        self._pages, self._changed = {}, set()

    def _page(self, number: int) -> dict[int, Item]:
        if number not in self._pages:
            if len(self._pages) >= _PAGES_KEPT:
                self.finish()
            packed = self._txn.get(_TABLE, self._prefix + number_key(number))
            page = packed and msgspec.msgpack.decode(decompress(packed), type=self._page_type)
            self._pages[number] = page or {}
        return self._pages[number]

    def _encoded(self, page: dict[int, Item]) -> bytes:
        try:
            return msgspec.msgpack.encode(page)
        except UnicodeEncodeError:  # JSON can spell half of a surrogate pair, which UTF-8 cannot
            text = json.dumps(msgspec.to_builtins(page), ensure_ascii=False).encode(
                errors="replace"
            )
            return msgspec.msgpack.encode(msgspec.json.decode(text, type=self._page_type))


def details_table(txn: Transaction) -> PagedTable[Details]:
    return PagedTable(txn, b"p", 64, Details)


def labels_table(txn: Transaction) -> PagedTable[StoredLabel]:
    return PagedTable(txn, b"l", 1024, StoredLabel)


def pairs_table(txn: Transaction) -> PagedTable[QueryPair]:
    return PagedTable(txn, b"q", 256, QueryPair)


def answers_to(pairs: Sequence[QueryPair], documents: Documents, current: HashIndex) -> Longs:
    """The document that now has each answer's id, in whatever state, or NO_DOCUMENT."""
    ids = current.look_up(np.array([pair.answer_key for pair in pairs], np.int64))
    for place in np.flatnonzero(ids == NO_DOCUMENT).tolist():
        if opaque := pairs[place].opaque_answer:
            ids[place] = find_opaque(documents, opaque).sum()
    return ids


class Journal:
    """Which documents each transaction has changed, so that a publish need look at no others."""

    def __init__(self, txn: Transaction, state: DetailsState) -> None:
        self._txn, self._state = txn, state

    def note(self, changed: Spans, moved: Spans) -> None:
        """The `changed` have come, gone or got other details. The `moved` may lie elsewhere now."""
        if changed or moved:
            self._state.changes += 1
            entry = msgspec.msgpack.encode((changed, moved))
            self._txn.put(_TABLE, _CHANGE + number_key(self._state.changes), entry)

    def since(self, changes: int) -> tuple[Longs, Longs] | None:
        """The changed and the moved. None if the journal does not reach back so far."""
        numbers = range(changes + 1, self._state.changes + 1)
        packed = [self._txn.get(_TABLE, _CHANGE + number_key(number)) for number in numbers]
        if changes > self._state.changes or None in packed:
            return None
        entries = [
            msgspec.msgpack.decode(each, type=tuple[Spans, Spans]) for each in packed if each
        ]
        return _distinct(each[0] for each in entries), _distinct(each[1] for each in entries)

    def drop_up_to(self, changes: int) -> None:
        keys = self._txn.keys(_TABLE, _CHANGE)
        for key in list(takewhile(lambda key: key_number(key) <= changes, keys)):
            self._txn.delete(_TABLE, key)


def _distinct(lists: Iterable[Spans]) -> Longs:
    return distinct(to_ids([span for spans in lists for span in spans]))
