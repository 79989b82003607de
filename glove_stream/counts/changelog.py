"""The change log: every passage that was added or subtracted, in one numbered order.

An added passage stays for as long as it is counted, which makes subtracting it exact.
A subtracted one stays until a checkpoint has been trained on it.
"""

import heapq
import struct
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile

import msgspec
import numpy as np

from glove_stream.counts.passages import GAP, Passage, erased, pack, unpack
from glove_stream.machine.arrays import Array
from glove_stream.storage.answers import Answers
from glove_stream.storage.header import Totals, Window
from glove_stream.storage.indexes import BY_DAY, TOKENS
from glove_stream.storage.transaction import Transaction, key_number, number_key
from glove_stream.text.tokens.numbered import Origin, count_tokens

_ORIGIN = struct.Struct("<QI")
_DATED = 1 << 31
_TWO_NUMBERS = struct.Struct(">QQ")


class Addition(msgspec.Struct, gc=False):
    entry: int
    origin: Origin
    count: int
    """The number of tokens in its passage, without the carried context."""


class ChangeLog:
    def __init__(self, txn: Transaction, totals: Totals) -> None:
        self._txn, self._totals = txn, totals

    def reserve_entry(self) -> int:
        self._totals.next_entry += 1
        return self._totals.next_entry - 1

    def note_additions(self, additions: Sequence[Addition], packed: Iterable[bytes]) -> None:
        txn, two = self._txn, _TWO_NUMBERS.pack
        added = zip(additions, packed, strict=True)
        txn.put_many("added", ((number_key(a.entry), _packed(a.origin) + p) for a, p in added))
        by_source = ((two(a.origin.source, a.entry), TOKENS.pack(a.count)) for a in additions)
        txn.put_many("by_source", by_source)
        for is_dated, table in enumerate(BY_DAY):
            own = (each for each in additions if each.origin.is_dated == is_dated)
            txn.put_many(table, ((two(a.origin.day, a.entry), TOKENS.pack(a.count)) for a in own))

    def remove(self, entry: int) -> tuple[Origin, Passage]:
        """Move an added passage to the end of the log, as a subtracted one."""
        stored = bytes(self._txn.require("added", number_key(entry)))
        origin, passage = _unpacked(stored)
        self._delete(entry, origin)
        self._txn.put("removed", number_key(self.reserve_entry()), stored)
        return origin, passage.without_gaps()

    def erase(self, entry: int, spans: Array) -> tuple[Passage, Passage]:
        """Take tokens out of an added passage. Returns their documents, before and after."""
        origin, stored = _unpacked(self._txn.require("added", number_key(entry)))
        left, before, after = erased(stored, spans)
        Answers(self._txn).drop_within(entry, spans)
        if count := count_tokens(left.own_tokens[left.own_tokens != GAP]):
            self.note_additions([Addition(entry, origin, count)], [pack(left)])
        else:
            self._delete(entry, origin)
        for changed in (before, after):
            value = _packed(origin) + pack(changed)
            self._txn.put("removed", number_key(self.reserve_entry()), value)
        return before, after

    def drop_subtractions(self, before_entry: int) -> None:
        keys = self._txn.keys("removed")
        for key in list(takewhile(number_key(before_entry).__gt__, keys)):
            self._txn.delete("removed", key)

    def has(self, entry: int) -> bool:
        return self._txn.get("added", number_key(entry)) is not None

    def entries_of(self, source: int) -> Iterator[int]:
        return map(key_number, self._txn.keys("by_source", number_key(source)))

    def stored(self, entry: int) -> Passage:
        """An entry's passage with its gaps, so that each document is at its recorded place."""
        return _unpacked(self._txn.require("added", number_key(entry)))[1]

    def origin(self, entry: int) -> Origin:
        return _origin_of(self._txn.require("added", number_key(entry)))

    def all_added(self) -> Iterator[tuple[int, Origin, Passage]]:
        for key, stored in self._txn.items("added"):
            origin, passage = _unpacked(stored)
            yield key_number(key), origin, passage.without_gaps()

    def packed_from(self, entry: int) -> Iterator[tuple[bytes, int]]:
        """The added passages as they are stored, each with the number of its own tokens."""
        for key, stored in self._txn.items("added", number_key(entry)):
            listed = self._txn.require("by_source", number_key(_origin_of(stored).source) + key)
            yield bytes(stored[_ORIGIN.size :]), TOKENS.unpack(listed)[0]

    def passages(self) -> Iterator[Passage]:
        return (passage for _, _, passage in self.all_added())

    def between(self, first_day: int, last_day: int) -> Iterator[tuple[int, int, int]]:
        """Yield the day, entry and tokens of the passages in a range of days, in that order."""
        return heapq.merge(*(self._indexed(table, first_day, last_day) for table in BY_DAY))

    def before(self, window: Window) -> Iterator[tuple[int, int, int]]:
        for table, first_day in zip(BY_DAY, window, strict=True):
            yield from self._indexed(table, 0, first_day - 1)

    def by_source(self) -> Iterator[tuple[int, int, int]]:
        """The source, the entry and the tokens of every added passage."""
        return self._indexed("by_source", 0, sys.maxsize)

    def changed_since(self, entry: int, table: str) -> Iterator[Passage]:
        """The passages that were "added" or "removed"."""
        for _, stored in self._txn.items(table, number_key(entry)):
            yield _unpacked(stored)[1].without_gaps()

    def note_leaving(self, entry: int, spans: Array) -> None:
        """Mark some spans of a passage for erasure, or the whole passage if none are given."""
        earlier = self._txn.get("leaving", key := number_key(entry))
        if earlier is None or (len(earlier) and len(spans)):
            self._txn.put("leaving", key, bytes(earlier or b"") + spans.astype("<i4").tobytes())
        else:
            self._txn.put("leaving", key)

    def leaving(self) -> Iterator[int]:
        return map(key_number, self._txn.keys("leaving"))

    def take_leaving(self, entry: int) -> Array:
        spans = bytes(self._txn.require("leaving", number_key(entry)))
        self._txn.delete("leaving", number_key(entry))
        return np.frombuffer(spans, "<i4").reshape(-1, 2)

    def _indexed(self, table: str, first: int, last: int) -> Iterator[tuple[int, int, int]]:
        for key, value in self._txn.items(table, number_key(first)):
            number, entry = _TWO_NUMBERS.unpack(key)
            if number > last:
                return
            yield number, entry, TOKENS.unpack(value)[0]

    def _delete(self, entry: int, origin: Origin) -> None:
        Answers(self._txn).drop_within(entry)
        self._txn.delete("added", number_key(entry))
        self._txn.delete("by_source", _TWO_NUMBERS.pack(origin.source, entry))
        self._txn.delete(BY_DAY[origin.is_dated], _TWO_NUMBERS.pack(origin.day, entry))


def _packed(origin: Origin) -> bytes:
    return _ORIGIN.pack(origin.source, origin.day | _DATED if origin.is_dated else origin.day)


def _unpacked(stored: bytes | memoryview) -> tuple[Origin, Passage]:
    return _origin_of(stored), unpack(stored[_ORIGIN.size :])


def _origin_of(stored: bytes | memoryview) -> Origin:
    source, day = _ORIGIN.unpack_from(stored)
    return Origin(source, day & ~_DATED, day >= _DATED)
