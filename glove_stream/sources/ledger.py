"""The record of what was read: sources by their content, and what each path last held."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Container, Iterator
from itertools import islice

import msgspec

from glove_stream.sources.fingerprint import DIGEST_BYTES, Fingerprint
from glove_stream.sources.folder import Signature
from glove_stream.sources.source import Source
from glove_stream.storage.days import expired_tokens
from glove_stream.storage.header import Header
from glove_stream.storage.transaction import Transaction, key_number, number_key

_KEYS_TO_SEARCH = 256

_IndexEntry = tuple[str, bytes, bytes]
"""A table, a key and a value."""


class Sighting(msgspec.Struct, array_like=True, gc=False):
    """What a path held when it was last read."""

    name: bytes
    signature: Signature
    source: int | None
    length: int | None = None
    """Less than the source's, if the path held only its start."""


_encode = msgspec.msgpack.Encoder().encode
_decode_source = msgspec.msgpack.Decoder(Source).decode
_decode_sighting = msgspec.msgpack.Decoder(Sighting).decode


class Ledger:
    def __init__(self, txn: Transaction, header: Header) -> None:
        self._txn, self.header = txn, header

    def new_source(self, format: str, fingerprint: Fingerprint) -> Source:
        self.header.next_source += 1
        return Source(self.header.next_source - 1, format, fingerprint)

    def source(self, source_id: int | None) -> Source | None:
        packed = self._txn.get("sources", number_key(source_id)) if source_id else None
        return None if packed is None else _decode_source(packed)

    def sources(self) -> Iterator[Source]:
        return (_decode_source(packed) for _, packed in self._txn.items("sources"))

    def troubled_sources(self, limit: int) -> list[Source]:
        """The latest sources with skipped records or a warning."""
        keys = islice(self._txn.keys_backwards("troubled"), limit)
        return [source for key in keys if (source := self.source(key_number(key)))]

    def put(self, source: Source) -> None:
        old = self.source(source.id)
        kept = self._unindex(old, keep=set(_index_entries(source))) if old else set()
        self.put_new([source], indexed=kept)

    def put_new(self, sources: list[Source], indexed: Container[_IndexEntry] = ()) -> None:
        tables: dict[str, list[tuple[bytes, bytes]]] = defaultdict(list)
        for source in sources:
            tables["sources"].append((number_key(source.id), _encode(source)))
            for entry in _index_entries(source):
                if entry not in indexed:
                    tables[entry[0]].append(entry[1:])
            self._tally(source, 1)
        for table, items in tables.items():
            self._txn.put_many(table, items)

    def remove(self, source_id: int) -> None:
        if old := self.source(source_id):
            self._unindex(old, keep=set())
        for table in ("sources", "checks", "expired", "repeats"):
            self._txn.delete(table, number_key(source_id))

    def tokens_left(self, source: Source) -> int:
        return max(0, source.tokens - self.expired_tokens(source.id))

    def expired_tokens(self, source_id: int) -> int:
        return expired_tokens(self._txn, source_id)

    def expired_sources(self) -> list[int]:
        """Those that have lost text to the window, or never had any."""
        return list(map(key_number, self._txn.keys("expired")))

    def has_passages(self, source_id: int) -> bool:
        return any(self._txn.keys("by_source", number_key(source_id)))

    def last_to_repeat(self, source_id: int) -> int | None:
        """The latest source that skipped a record because this one holds its key."""
        found = self._txn.get("repeats", number_key(source_id))
        return None if found is None else key_number(found)

    def with_digest(self, digest: bytes) -> Source | None:
        found = self._txn.get("digests", digest)
        return None if found is None else self.source(key_number(found))

    def knows_start(self, level: bytes) -> bool:
        return any(self._txn.keys("starts", level))

    def lengths_after(self, milestone: bytes) -> Iterator[int]:
        """The distinct lengths of the sources whose last milestone this is."""
        length = 0
        while key := next(self._txn.keys("ends", milestone, number_key(length + 1)), None):
            yield (length := key_number(key[:-8]))

    def longer_sources(self, fingerprint: Fingerprint) -> Iterator[Source]:
        """Sources of which a text may be the start."""
        level = fingerprint.levels[-1]
        # Format 1 kept no milestones within a level, so there a length follows the digest.
        for prefix in (level, level[:DIGEST_BYTES] + bytes(3)):
            keys = islice(self._txn.keys("starts", prefix), _KEYS_TO_SEARCH)
            longer = [key for key in keys if key_number(key[:-8]) > fingerprint.length]
            yield from filter(None, (self.source(key_number(key)) for key in longer))

    def checks(self, source_id: int) -> bytes | None:
        """What is left of a forgotten source's words; see `likeness.py`."""
        stored = self._txn.get("checks", number_key(source_id))
        return None if stored is None else bytes(stored)

    def put_checks(self, source_id: int, checks: bytes) -> None:
        self._txn.put("checks", number_key(source_id), checks)

    def sighting(self, name: bytes) -> Sighting | None:
        packed = self._txn.get("paths", _path_key(name))
        return None if packed is None else _decode_sighting(packed)

    def sightings(self) -> dict[str, Sighting]:
        found = (_decode_sighting(packed) for _, packed in self._txn.items("paths"))
        return {os.fsdecode(sighting.name): sighting for sighting in found}

    def put_sightings(self, sightings: list[Sighting]) -> None:
        self._txn.put_many("paths", [(_path_key(each.name), _encode(each)) for each in sightings])

    def remove_sighting(self, name: bytes) -> None:
        self._txn.delete("paths", _path_key(name))

    def _unindex(self, source: Source, keep: set[_IndexEntry]) -> set[_IndexEntry]:
        """Returns the entries that were kept."""
        entries = set(_index_entries(source))
        for table, key, _ in entries - keep:
            self._txn.delete(table, key)
        self._tally(source, -1)
        return entries & keep

    def _tally(self, source: Source, sign: int) -> None:
        self.header.files += sign * (not source.is_forgotten)
        self.header.skipped_records += sign * source.skipped_records


def _index_entries(source: Source) -> Iterator[_IndexEntry]:
    key, fingerprint = number_key(source.id), source.fingerprint
    for digest in (fingerprint.digest, *source.short_digests):
        yield "digests", digest, key
    if fingerprint.levels:
        tail = number_key(fingerprint.length) + key
        yield "ends", fingerprint.last_milestone + tail, b""
        for level in fingerprint.levels:
            yield "starts", level + tail, b""
    if source.is_troubled:
        yield "troubled", key, b""


def _path_key(name: bytes) -> bytes:
    """A path may be longer than an LMDB key."""
    return hashlib.sha256(name).digest()[:16]
