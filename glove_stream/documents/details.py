"""The text, id, tags and shown fields of each document that counts, and a journal of changes."""

import json
from collections.abc import Iterable, Iterator
from itertools import takewhile

import msgspec
import numpy as np

from glove_stream.documents.spans import Spans, to_ids
from glove_stream.machine.arrays import Longs
from glove_stream.machine.compression import compress, decompress
from glove_stream.storage.header import DetailsState
from glove_stream.storage.transaction import Transaction, key_number, number_key
from glove_stream.text.formats.reader import Details

_TABLE = "details"
_PAGE, _CHANGE = b"p", b"j"
_PAGE_DOCUMENTS = 64
_PAGES_KEPT = 64

_decode_page = msgspec.msgpack.Decoder(dict[int, Details]).decode


class DetailsTable:
    """By a document's id in the store, in compressed pages. Call `finish` after changes."""

    def __init__(self, txn: Transaction) -> None:
        self._txn = txn
        self._pages: dict[int, dict[int, Details]] = {}
        self._changed: set[int] = set()

    def get(self, document: int) -> Details | None:
        return self._page(document // _PAGE_DOCUMENTS).get(document)

    def put(self, document: int, details: Details | None) -> None:
        page = self._page(number := document // _PAGE_DOCUMENTS)
        if details:
            page[document] = details
        else:
            page.pop(document, None)
        self._changed.add(number)

    def items(self) -> Iterator[tuple[int, Details]]:
        self.finish()
        for number in list(map(key_number, self._txn.keys(_TABLE, _PAGE))):
            yield from sorted(self._page(number).items())

    def finish(self) -> None:
        for number in sorted(self._changed):
            if page := self._pages[number]:
                self._txn.put(_TABLE, _PAGE + number_key(number), compress(_encoded(page)))
            else:
                self._txn.delete(_TABLE, _PAGE + number_key(number))
        self._pages, self._changed = {}, set()

    def _page(self, number: int) -> dict[int, Details]:
        if number not in self._pages:
            if len(self._pages) >= _PAGES_KEPT:
                self.finish()
            packed = self._txn.get(_TABLE, _PAGE + number_key(number))
            self._pages[number] = _decode_page(decompress(packed)) if packed else {}
        return self._pages[number]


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
    ids = np.sort(to_ids([span for spans in lists for span in spans]))
    return ids[np.diff(ids, prepend=-1) != 0]


def _encoded(page: dict[int, Details]) -> bytes:
    try:
        return msgspec.msgpack.encode(page)
    except UnicodeEncodeError:  # JSON can spell half of a surrogate pair, which UTF-8 cannot
        text = json.dumps(msgspec.to_builtins(page), ensure_ascii=False).encode(errors="replace")
        return msgspec.msgpack.encode(msgspec.json.decode(text, type=dict[int, Details]))
