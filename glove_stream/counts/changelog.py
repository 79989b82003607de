"""The change log: every passage that was added or subtracted, in one numbered order.

An added passage stays for as long as it is counted, which makes subtracting it exact.
A subtracted one stays until a checkpoint has been trained on it.
"""

import struct
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile

import msgspec
import numpy as np

from glove_stream.counts.pairs import Passage
from glove_stream.storage.compression import ZSTD_MAGIC, compress, decompress
from glove_stream.storage.header import Header
from glove_stream.storage.transaction import Transaction, key_number, number_key
from glove_stream.text.piece import Origin

_ORIGIN = struct.Struct("<QI")
_TWO_NUMBERS = struct.Struct(">QQ")
_TOKENS = struct.Struct("<I")
_TOKENS_WORTH_COMPRESSING = 64


class Addition(msgspec.Struct, gc=False):
    entry: int
    origin: Origin
    count: int
    """Of its passage's own tokens."""


class ChangeLog:
    def __init__(self, txn: Transaction, header: Header) -> None:
        self._txn, self._header = txn, header

    def reserve_entry(self) -> int:
        self._header.next_entry += 1
        return self._header.next_entry - 1

    def note_additions(self, additions: list[Addition], packed: Iterable[bytes]) -> None:
        added = (
            (number_key(each.entry), _ORIGIN.pack(each.origin.source, each.origin.day) + passage)
            for each, passage in zip(additions, packed, strict=True)
        )
        by_source = ((_TWO_NUMBERS.pack(each.origin.source, each.entry), b"") for each in additions)
        by_day = (
            (_TWO_NUMBERS.pack(each.origin.day, each.entry), _TOKENS.pack(each.count))
            for each in additions
        )
        for table, items in (("added", added), ("by_source", by_source), ("by_day", by_day)):
            self._txn.put_many(table, items)

    def note_subtraction(self, entry: int) -> tuple[Origin, Passage]:
        """Move an added passage to the end of the log, as a subtracted one."""
        key = number_key(entry)
        stored = bytes(self._txn.require("added", key))
        source, day = _ORIGIN.unpack_from(stored)
        self._txn.delete("added", key)
        self._txn.delete("by_source", _TWO_NUMBERS.pack(source, entry))
        self._txn.delete("by_day", _TWO_NUMBERS.pack(day, entry))
        self._txn.put("removed", number_key(self.reserve_entry()), stored)
        return Origin(source, day), unpack(stored[_ORIGIN.size :])

    def drop_subtractions(self, before_entry: int) -> None:
        keys = self._txn.keys("removed")
        for key in list(takewhile(number_key(before_entry).__gt__, keys)):
            self._txn.delete("removed", key)

    def entries_of(self, source: int, first: int = 0) -> list[int]:
        keys = self._txn.keys("by_source", number_key(source), number_key(first))
        return list(map(key_number, keys))

    def last_of(self, source: int) -> Passage:
        key = next(self._txn.keys_backwards("by_source", number_key(source + 1)))
        return self.added(key_number(key))[1]

    def added(self, entry: int) -> tuple[Origin, Passage]:
        return _with_origin(self._txn.require("added", number_key(entry)))

    def all_added(self) -> Iterator[tuple[Origin, Passage]]:
        return (_with_origin(stored) for _, stored in self._txn.items("added"))

    def between(self, first_day: int, last_day: int) -> Iterator[tuple[int, int]]:
        """The day and the entry of the added passages of some days, in that order."""
        for key in self._txn.keys("by_day", start=number_key(first_day)):
            day, entry = _TWO_NUMBERS.unpack(key)
            if day > last_day:
                return
            yield day, entry

    def tokens_of(self, day: int, entry: int) -> int:
        return _TOKENS.unpack(self._txn.require("by_day", _TWO_NUMBERS.pack(day, entry)))[0]

    def indexed_tokens_by_day(self) -> Counter[int]:
        days: Counter[int] = Counter()
        for day, entry in self.between(0, sys.maxsize):
            days[day] += self.tokens_of(day, entry)
        return days

    def indexed_passages_by_source(self) -> Counter[int]:
        return Counter(_TWO_NUMBERS.unpack(key)[0] for key in self._txn.keys("by_source"))

    def changed_since(self, entry: int) -> Iterator[Passage]:
        for table in ("added", "removed"):
            for _, stored in self._txn.items(table, number_key(entry)):
                yield _with_origin(stored)[1]


def in_batches(passages: Iterable[Passage], tokens: int) -> Iterator[list[Passage]]:
    batch: list[Passage] = []
    size = 0
    for passage in passages:
        batch.append(passage)
        size += len(passage.tokens)
        if size >= tokens:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def unpack(packed: bytes | memoryview) -> Passage:
    if packed[: len(ZSTD_MAGIC)] == ZSTD_MAGIC:  # no count of carried tokens looks like it
        planes = np.frombuffer(decompress(packed), np.uint8).reshape(4, -1).astype(np.int32)
        numbers = planes[0] | planes[1] << 8 | planes[2] << 16 | planes[3] << 24
    else:
        numbers = np.frombuffer(bytes(packed), np.int32)
    return Passage(numbers[1:], int(numbers[0]))


def pack_some(passages: list[Passage], span: slice) -> list[bytes]:
    return list(map(pack, passages[span]))


def pack(passage: Passage) -> bytes:
    numbers = passage.carried.to_bytes(4, "little") + passage.tokens.tobytes()
    if len(passage.tokens) < _TOKENS_WORTH_COMPRESSING:
        return numbers
    # Like bytes side by side: the high ones are nearly all zero.
    return compress(np.frombuffer(numbers, np.uint8).reshape(-1, 4).T.tobytes())


def _with_origin(stored: memoryview) -> tuple[Origin, Passage]:
    return Origin(*_ORIGIN.unpack_from(stored)), unpack(stored[_ORIGIN.size :])
