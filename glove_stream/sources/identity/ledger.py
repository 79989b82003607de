"""The record of what was read: the sources, the paths, and the index that finds a text."""

import hashlib
import os
import struct
from collections.abc import Iterable, Iterator
from itertools import islice

import msgspec

from glove_stream.documents.spans import Spans, to_ids, to_spans
from glove_stream.sources.identity.samples import common_start
from glove_stream.sources.identity.source import Form, PathRecord, Source
from glove_stream.storage.header import SourceState
from glove_stream.storage.indexes import tokens_of_source
from glove_stream.storage.transaction import Transaction, key_number, number_key

_ID = struct.Struct("<Q")
_MOST_BYTES_A_SAMPLE = 16 * _ID.size


class DeferredWork(msgspec.Struct):
    """Decisions that depend on all paths, and so wait until every queued file has been read."""

    dropped: Spans = []
    """A path has stopped holding these documents. They go unless another path holds them."""
    changed: Spans = []
    """These have freed their keys, or wait to be counted again."""
    sources: list[int] = []
    """These may have no text left."""


_encode = msgspec.msgpack.Encoder().encode
_decode_source = msgspec.msgpack.Decoder(Source).decode
_decode_path = msgspec.msgpack.Decoder(PathRecord).decode


class Ledger:
    """Changes are kept in memory until `finish`, as one by one they cost more than a tiny file."""

    def __init__(self, txn: Transaction, state: SourceState) -> None:
        self._txn, self.state = txn, state
        self._sources: dict[int, Source] = {}
        self._tallies: dict[int, tuple[int, int]] = {}
        """The tallies of the changed sources, as they were last stored."""
        self._samples: dict[bytes, bytes] = {}
        self.has_forgotten = bool(txn.size("forgotten_at"))
        """Whether any text was ever forgotten."""
        self.changed_paths: dict[bytes, PathRecord | None] = {}
        self.moved: Spans = []
        """After `finish`: the documents that may lie elsewhere now, if details are kept."""

    def new_source(self, format: str) -> Source:
        source = Source(self.state.next_source, format)
        self.state.next_source += 1
        self._sources[source.id], self._tallies[source.id] = source, (0, 0)
        return source

    def source(self, source_id: int | None) -> Source | None:
        """Load a source. Pass it to `put` after changing it."""
        if source_id is None or source_id in self._sources:
            return self._sources.get(source_id or 0)
        packed = self._txn.get("sources", number_key(source_id))
        return None if packed is None else _decode_source(packed)

    def source_ids(self) -> list[int]:
        return sorted({*map(key_number, self._txn.keys("sources")), *self._sources})

    def sources(self) -> Iterator[Source]:
        return filter(None, map(self.source, self.source_ids()))

    def sources_with_problems(self, limit: int | None = None) -> list[Source]:
        """The latest sources with skipped records or a warning."""
        keys = islice(self._txn.keys_backwards("troubled"), limit)
        return [source for key in keys if (source := self.source(key_number(key)))]

    def put(self, source: Source) -> None:
        if source.id not in self._tallies:
            self._tallies[source.id] = _tally(self.source(source.id))
        self._sources[source.id] = source

    def remove(self, source: Source) -> None:
        self.put(source)
        self.unindex(source, source.each_sample())
        del self._sources[source.id]
        for table in ("sources", "expired", "troubled", "unlisted"):
            self._txn.delete(table, number_key(source.id))

    def tokens(self, source_id: int) -> int:
        return tokens_of_source(self._txn, source_id)

    def expired_tokens(self, source_id: int) -> int:
        return key_number(self._txn.get("expired", number_key(source_id)) or b"")

    def note_expired(self, source_id: int, tokens: int) -> None:
        total = self.expired_tokens(source_id) + tokens
        self._txn.put("expired", number_key(source_id), number_key(total))

    def found_by(self, samples: Iterable[bytes]) -> list[int]:
        """The ids of the sources that have any of these samples, the newest first."""
        found = b"".join(map(self._with_sample, samples))
        return sorted({each for (each,) in _ID.iter_unpack(found)}, reverse=True) if found else []

    def index(self, source: Source, samples: Iterable[bytes]) -> None:
        """Index a source. A common sample keeps only the newest, so that searches stay short."""
        new, own = dict.fromkeys(samples), _ID.pack(source.id)
        for known in source.each_sample() if source.samples else ():
            new.pop(known, None)
        source.samples += b"".join(new)
        for sample in new:
            self._samples[sample] = (self._with_sample(sample) + own)[-_MOST_BYTES_A_SAMPLE:]

    def unindex(self, source: Source, samples: Iterable[bytes]) -> None:
        gone = set(samples)
        source.samples = b"".join(each for each in source.each_sample() if each not in gone)
        for sample in gone:
            listed = _ID.iter_unpack(self._with_sample(sample))
            self._samples[sample] = b"".join(_ID.pack(n) for (n,) in listed if n != source.id)

    def path(self, name: bytes) -> PathRecord | None:
        """A path's record, whether or not the last scan found the file."""
        if name in self.changed_paths:
            return self.changed_paths[name]
        key = _path_key(name)
        packed = self._txn.get("paths", key) or self._txn.get("absent", key)
        return None if packed is None else _decode_path(packed)

    def is_absent(self, name: bytes) -> bool:
        return self._txn.get("absent", _path_key(name)) is not None

    def present_name(self, source: Source) -> str:
        """The latest of its paths that still holds it, or else the latest."""
        records = (self.path(name) for name in reversed(source.names) if not self.is_absent(name))
        held = (each.name for each in records if each and each.source == source.id)
        return os.fsdecode(next(held, source.names[-1]))

    def note_forgotten(self, source: Source) -> None:
        """Its forgotten documents then stay out of its paths, whatever those hold meanwhile."""
        source.has_forgotten = self.has_forgotten = True
        self.put(source)
        for name in source.names:
            self._txn.put("forgotten_at", _path_key(name) + number_key(source.id))

    def forgotten_at(self, name: bytes) -> list[int]:
        """The sources that were forgotten, wholly or in part, with this among their paths."""
        return list(map(key_number, self._txn.keys("forgotten_at", _path_key(name))))

    def paths(self, *, with_absent: bool = False) -> Iterator[PathRecord]:
        for table in ("paths", "absent") if with_absent else ("paths",):
            stored = (_decode_path(packed) for _, packed in self._txn.items(table))
            yield from (each for each in stored if each.name not in self.changed_paths)
        yield from filter(None, self.changed_paths.values())

    def put_path(self, record: PathRecord) -> None:
        """Store a path's record, and mark the path as present."""
        self.changed_paths[record.name] = record

    def update_path(self, record: PathRecord) -> None:
        """The path stays present or absent, as it was."""
        if record.name in self.changed_paths or not self.is_absent(record.name):
            self.put_path(record)
        else:
            self.put_absent(record)

    def put_absent(self, record: PathRecord) -> None:
        """Its file has gone, or is out of sight. The record is kept in case it returns."""
        self._note_moved(record.name, None)
        self.changed_paths.pop(record.name, None)
        self._txn.delete("paths", key := _path_key(record.name))
        self._txn.put("absent", key, _encode(record))

    def remove_path(self, name: bytes) -> None:
        self.changed_paths[name] = None

    def defer(self, work: DeferredWork) -> None:
        self._txn.put("unsettled", number_key(self._txn.size("unsettled")), _encode(work))
        self.state.has_deferred_work = True

    def take_deferred(self) -> DeferredWork:
        whole = DeferredWork()
        for _, packed in self._txn.items("unsettled"):
            work = msgspec.msgpack.decode(packed, type=DeferredWork)
            whole.dropped += work.dropped
            whole.changed += work.changed
            whole.sources += work.sources
        self._txn.clear("unsettled")
        self.state.has_deferred_work = False
        return whole

    def finish(self) -> None:
        self._write_sources()
        for name, record in self.changed_paths.items():
            self._note_moved(name, record)
        paths = {_path_key(name): record for name, record in self.changed_paths.items()}
        for key in paths if self._txn.size("absent") else ():
            self._txn.delete("absent", key)
        self._write("paths", {key: _encode(each) if each else b"" for key, each in paths.items()})
        self._write("samples", self._samples)

    def _note_moved(self, name: bytes, record: PathRecord | None) -> None:
        if self.state.details.kept_for:
            packed = self._txn.get("paths", _path_key(name))
            forms = (
                _decode_path(packed).form if packed else Form(),
                record.form if record else Form(),
            )
            self.moved += _differing(*forms)

    def _write_sources(self) -> None:
        had_troubled = self._txn.size("troubled")
        for source_id, (files, skipped) in self._tallies.items():
            source = self._sources.get(source_id)
            now_files, now_skipped = _tally(source)
            self.state.files += now_files - files
            self.state.skipped_records += now_skipped - skipped
            if source and (now_skipped or source.warnings):
                self._txn.put("troubled", number_key(source_id))
            elif had_troubled:
                self._txn.delete("troubled", number_key(source_id))
        self._write("sources", {number_key(n): _encode(s) for n, s in self._sources.items()})

    def _write(self, table: str, values: dict[bytes, bytes]) -> None:
        """An empty value deletes its key."""
        self._txn.put_many(table, [(key, values[key]) for key in sorted(values) if values[key]])
        for key in (key for key, value in values.items() if not value):
            self._txn.delete(table, key)

    def _with_sample(self, sample: bytes) -> bytes:
        if sample in self._samples:
            return self._samples[sample]
        return bytes(self._txn.get("samples", sample) or b"")


def _differing(before: Form, now: Form) -> Spans:
    """The documents of two forms, without those that an append has left where they were."""
    if not (before.ids and now.ids):
        return before.ids + now.ids
    ids = to_ids(before.ids), to_ids(now.ids)
    same = min(common_start(*ids), common_start(before.lines, now.lines))
    return to_spans(ids[0][same:]) + to_spans(ids[1][same:])


def _tally(source: Source | None) -> tuple[int, int]:
    """What a source adds to the totals of files and of skipped records."""
    if source is None:
        return 0, 0
    return int(not (source.is_forgotten or source.is_replaced)), source.skipped_records


def _path_key(name: bytes) -> bytes:
    """The key for a path. It is hashed, as a path may be longer than an LMDB key."""
    return hashlib.sha256(name).digest()[:16]
