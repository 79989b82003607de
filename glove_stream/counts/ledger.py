"""The record of what was read: texts known by content, and the paths where they were seen."""

import hashlib
import os
from collections.abc import Iterator
from itertools import islice

import msgspec

from glove_stream.counts.database import (
    Database,
    Header,
    Transaction,
    key_number,
    keys_with_prefix,
    number_key,
)
from glove_stream.text.folder import Signature

Problem = tuple[int, str]
"""A line number and what was wrong there."""

_NAMES_KEPT = 32
_PROBLEMS_KEPT = 10


class Source(msgspec.Struct, omit_defaults=True):
    """One text. Lengths and offsets count characters, after decompression and decoding."""

    id: int
    is_json: bool
    names: list[bytes] = []
    """The paths that have held it, the latest last."""
    time: float = 0.0
    length: int = 0
    digest: bytes = b""
    marks: list[bytes] = []
    """The digests of its first 256, 512, 1024, ... characters."""
    finished: bool = False
    """False while a batch has ended in the middle of it."""
    resume: int = 0
    """Where its open end starts: a word or record that more text could still change."""
    line: int = 1
    context: list[int] = []
    """The token ids within a window's reach of `resume`."""
    open_entry: int | None = None
    open_problems: list[Problem] = []
    problems: list[Problem] = []
    problem_count: int = 0
    looks_unsegmented: bool = False
    tokens: int = 0
    forgotten_length: int = 0

    @property
    def name(self) -> str:
        return os.fsdecode(self.names[-1])

    @property
    def is_forgotten(self) -> bool:
        return self.forgotten_length >= self.length

    @property
    def skipped_records(self) -> int:
        return self.problem_count + len(self.open_problems)

    def seen_at(self, name: str) -> None:
        latest = os.fsencode(name)
        others = [known for known in self.names if known != latest]
        del others[1 : 2 - _NAMES_KEPT]  # the first name is the one that people remember
        self.names = [*others, latest]

    def note_problems(self, problems: list[Problem]) -> None:
        self.problem_count += len(problems)
        self.problems = (self.problems + problems)[:_PROBLEMS_KEPT]


class Sighting(msgspec.Struct, array_like=True):
    """What a path held when it was last read. It only saves reading the file again."""

    name: bytes
    signature: Signature
    source: int | None


class Ledger:
    def __init__(self, database: Database, txn: Transaction, header: Header) -> None:
        self._tables = database.tables
        self._txn = txn
        self._header = header

    def new_source(self, is_json: bool) -> Source:
        self._header.next_source += 1
        return Source(self._header.next_source - 1, is_json)

    def source(self, source_id: int | None) -> Source | None:
        packed = self._txn.get(number_key(source_id or 0), db=self._tables["sources"])
        return None if packed is None else msgspec.msgpack.decode(packed, type=Source)

    def sources(self) -> Iterator[Source]:
        for _, packed in self._txn.cursor(self._tables["sources"]):
            yield msgspec.msgpack.decode(packed, type=Source)

    def troubled_sources(self, limit: int) -> list[Source]:
        """The latest sources with skipped records or a warning."""
        keys = islice(self._txn.cursor(self._tables["troubled"]).iterprev(values=False), limit)
        return [source for key in keys if (source := self.source(key_number(key)))]

    def put(self, source: Source) -> None:
        self.remove(source.id)
        for table, key, value in _records(source):
            self._txn.put(key, value, db=self._tables[table])
        self._tally(source, 1)

    def remove(self, source_id: int) -> None:
        if old := self.source(source_id):
            for table, key, _ in _records(old):
                self._txn.delete(key, db=self._tables[table])
            self._tally(old, -1)

    def with_digest(self, digest: bytes) -> Source | None:
        found = self._txn.get(digest, db=self._tables["digests"])
        return None if found is None else self.source(key_number(found))

    def next_length(self, mark: bytes, least: int) -> int | None:
        """The least length, from `least` up, among the sources that start as `mark` says."""
        for key in keys_with_prefix(self._txn, self._tables["prefixes"], mark, number_key(least)):
            return key_number(key[:-8])
        return None

    def longer_sources(self, mark: bytes, length: int, limit: int) -> list[Source]:
        keys = keys_with_prefix(self._txn, self._tables["prefixes"], mark, number_key(length + 1))
        return [source for key in islice(keys, limit) if (source := self.source(key_number(key)))]

    def sighting(self, name: str) -> Sighting | None:
        packed = self._txn.get(_path_key(name), db=self._tables["paths"])
        return None if packed is None else msgspec.msgpack.decode(packed, type=Sighting)

    def sightings(self) -> dict[str, Sighting]:
        packed = self._txn.cursor(self._tables["paths"]).iternext(keys=False)
        found = (msgspec.msgpack.decode(value, type=Sighting) for value in packed)
        return {os.fsdecode(sighting.name): sighting for sighting in found}

    def put_sighting(self, name: str, signature: Signature, source: int | None) -> None:
        packed = msgspec.msgpack.encode(Sighting(os.fsencode(name), signature, source))
        self._txn.put(_path_key(name), packed, db=self._tables["paths"])

    def remove_sighting(self, name: str) -> None:
        self._txn.delete(_path_key(name), db=self._tables["paths"])

    def _tally(self, source: Source, sign: int) -> None:
        self._header.files += sign * (not source.is_forgotten)
        self._header.skipped_records += sign * source.skipped_records


def _records(source: Source) -> Iterator[tuple[str, bytes, bytes]]:
    key = number_key(source.id)
    yield "sources", key, msgspec.msgpack.encode(source)
    yield "digests", source.digest, key
    for mark in source.marks:
        yield "prefixes", mark + number_key(source.length) + key, b""
    if source.skipped_records or source.looks_unsegmented:
        yield "troubled", key, b""


def _path_key(name: str) -> bytes:
    """A path may be longer than an LMDB key."""
    return hashlib.sha256(os.fsencode(name)).digest()[:16]
