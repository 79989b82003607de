"""The change log: every passage that was added or subtracted, in one numbered order.

An added passage stays for as long as it is counted, which makes subtracting it exact.
A subtracted one stays until a checkpoint has been trained on it.
"""

import struct
from collections.abc import Iterable, Iterator
from itertools import takewhile

import numpy as np

from glove_stream.counts.pairs import Passage
from glove_stream.storage.compression import compress, decompress
from glove_stream.storage.header import Header
from glove_stream.storage.transaction import Transaction, key_number, number_key
from glove_stream.text.piece import Origin

_ORIGIN = struct.Struct("<QI")


class ChangeLog:
    def __init__(self, txn: Transaction, header: Header) -> None:
        self._txn, self._header = txn, header

    def reserve_entry(self) -> int:
        self._header.next_entry += 1
        return self._header.next_entry - 1

    def note_addition(self, entry: int, origin: Origin, passage: Passage) -> None:
        key = number_key(entry)
        self._txn.put("added", key, _ORIGIN.pack(*origin) + _pack(passage))
        self._txn.put("by_source", number_key(origin.source) + key)
        self._txn.put("by_day", number_key(origin.day) + key)

    def note_subtraction(self, entry: int) -> Passage:
        """Move an added passage to the end of the log, as a subtracted one."""
        key = number_key(entry)
        stored = bytes(self._txn.require("added", key))
        source, day = _ORIGIN.unpack_from(stored)
        self._txn.delete("added", key)
        self._txn.delete("by_source", number_key(source) + key)
        self._txn.delete("by_day", number_key(day) + key)
        self._txn.put("removed", number_key(self.reserve_entry()), stored)
        return unpack(stored[_ORIGIN.size :])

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
    planes = np.frombuffer(decompress(packed), np.uint8).reshape(4, -1)
    numbers = planes.T.copy().view(np.int32).ravel()
    return Passage(numbers[1:], int(numbers[0]))


def _pack(passage: Passage) -> bytes:
    numbers = np.empty(len(passage.tokens) + 1, np.int32)
    numbers[0], numbers[1:] = passage.carried, passage.tokens
    # Like bytes side by side: the high ones are nearly all zero.
    return compress(numbers.view(np.uint8).reshape(-1, 4).T.tobytes())


def _with_origin(stored: memoryview) -> tuple[Origin, Passage]:
    return Origin(*_ORIGIN.unpack_from(stored)), unpack(stored[_ORIGIN.size :])
