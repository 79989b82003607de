"""Copying a store of format 1 into a new one of format 2. Ids, rows and counts stay as they are."""

import struct
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from glove_stream.counts.bookkeeping import Bookkeeping
from glove_stream.counts.changelog import Addition, ChangeLog, pack, unpack
from glove_stream.counts.editor import CountsEditor
from glove_stream.machine.workers import Workers
from glove_stream.sources.fingerprint import MILESTONE_BYTES, Fingerprint
from glove_stream.sources.ledger import Ledger, Sighting
from glove_stream.sources.source import Source
from glove_stream.storage.compression import ZstdError, decompress
from glove_stream.storage.database import Database
from glove_stream.storage.header import Expiry, Header, check_token_rule, write_header
from glove_stream.storage.sparse.cells import RUN_HEADER, Cells
from glove_stream.storage.transaction import Transaction, damaged, key_number, number_key
from glove_stream.text.cursor import Cursor
from glove_stream.text.dates import day_of
from glove_stream.text.piece import Origin, count_tokens

_OLD_RUN_HEADER = struct.Struct("<II")  # cells, and a CRC-32 of the rest
_RECORDS_PER_TRANSACTION = 512
_DAMAGE = (ValueError, KeyError, IndexError, TypeError, struct.error, ZstdError)


def upgrade(old: Database, folder: Path, workers: Workers) -> None:
    with old.reading() as txn, Database(folder, writable=True, is_new=True) as new:
        try:
            _Upgrade(txn, new, workers).run(msgspec.json.decode(old.stamp))
        except _DAMAGE as error:
            raise damaged(old.path, f"it cannot be upgraded ({error})") from error


class _Upgrade:
    def __init__(self, old: Transaction, new: Database, workers: Workers) -> None:
        self._old, self._new, self._workers = old, new, workers
        self._days: dict[int, int] = {}
        self._forgotten: set[int] = set()
        self._tokens = self._nonzeros = 0

    def run(self, stored: dict[str, Any]) -> None:
        retallied = ("format", "files", "skipped_records")
        header = msgspec.convert({k: v for k, v in stored.items() if k not in retallied}, Header)
        header.is_from_format_1, header.spelling = True, 0.0
        header.expiry = Expiry(published_entry=header.next_entry, published_tokens=header.tokens)
        check_token_rule(self._old, header)
        with self._new.writing() as txn:
            write_header(txn, header)
        self._counts = counts = CountsEditor(self._new, self._workers, memory_mb=1)
        for table in ("frequencies", "mirrors", "pairs"):
            self._copy(table, partial(_copy_run, table))
        self._copy("blocked", lambda txn, key, _: txn.put("blocked", key))
        self._copy("sources", self._copy_source)
        self._copy("paths", self._copy_sighting)
        self._copy("source_entries", self._copy_passage)
        with self._new.writing() as txn:
            self._copy_words(txn)
            totals = Bookkeeping(counts.store, counts.rows, txn, min_count=1)
            self._nonzeros = totals.take_in(self._cells(txn))
            totals.finish()
            write_header(txn, counts.header)
        found = self._tokens, self._nonzeros, counts.header.files
        if found != (stored["tokens"], stored["nonzeros"], stored["files"]):
            raise ValueError("its totals disagree with its content")

    def _copy(self, table: str, copy: Callable[[Transaction, bytes, memoryview], object]) -> None:
        records, done, total = self._old.items(table), 0, self._old.size(table)
        while some := list(islice(records, _RECORDS_PER_TRANSACTION)):
            self._workers.report("upgrading", done / total)
            with self._new.writing() as txn:
                for key, value in some:
                    copy(txn, key, value)
            done += len(some)
        if done != total:
            raise ValueError(f'records of "{table}" are missing')

    def _cells(self, txn: Transaction) -> Iterator[Cells]:
        for shard in self._counts.store.pairs.shards(txn):
            self._workers.beat()
            yield shard.read()

    def _copy_words(self, txn: Transaction) -> None:
        store, rows = self._counts.store, self._counts.rows
        words = "\n".join(decompress(chunk).decode() for _, chunk in self._old.items("words"))
        if self._old.size("words"):
            store.vocabulary.append(txn, words.split("\n"))
        packed = b"".join(decompress(chunk) for _, chunk in self._old.items("rows"))
        ids = np.frombuffer(packed, np.int32)
        rows.cover(store.header.word_ids)
        rows.append(txn, ids, store.vocabulary.spellings(txn, ids), store.frequencies_of(txn, ids))

    def _copy_source(self, txn: Transaction, _key: bytes, packed: memoryview) -> None:
        source = _source(msgspec.msgpack.decode(packed))
        Ledger(txn, self._counts.header).put(source)
        self._days[source.id] = day_of(source.time)
        if source.is_forgotten:
            self._forgotten.add(source.id)

    def _copy_sighting(self, txn: Transaction, _key: bytes, packed: memoryview) -> None:
        sighting = msgspec.msgpack.decode(packed, type=Sighting)
        # A forgotten file is read once more, so that its older copies can be known too.
        if sighting.source not in self._forgotten:
            Ledger(txn, self._counts.header).put_sightings([sighting])

    def _copy_passage(self, txn: Transaction, key: bytes, _value: memoryview) -> None:
        source, entry = key_number(key[:8]), key_number(key)
        passage = unpack(self._old.require("journal", number_key(entry)))
        addition = Addition(
            entry, Origin(source, self._days[source]), count_tokens(passage.own_tokens)
        )
        ChangeLog(txn, self._counts.header).note_additions([addition], [pack(passage)])
        self._tokens += addition.count


def _copy_run(table: str, txn: Transaction, key: bytes, run: memoryview) -> None:
    cells, checksum = _OLD_RUN_HEADER.unpack_from(run)
    if zlib.crc32(run[_OLD_RUN_HEADER.size :]) != checksum:
        raise ValueError("counts fail their checksum")
    txn.put(table, key, RUN_HEADER.pack(cells) + run[_OLD_RUN_HEADER.size :])


def _source(old: dict[str, Any]) -> Source:
    """Format 1 left out the fields that held their defaults."""
    levels, forgotten = old.get("marks", []), old.get("forgotten_length", 0)
    last_milestone = levels[-1][:MILESTONE_BYTES] if levels else b""
    is_forgotten = forgotten >= old["length"]
    same = ("id", "names", "time", "tokens", "open_entry", "looks_unsegmented")
    problems = ("problems", "problem_count", "open_problems")
    is_begun = "context" in old or old.get("open_entry") is not None
    day = day_of(old.get("time", 0)) * is_begun
    return Source(
        **{name: old[name] for name in same + problems if name in old},
        format="jsonl" if old["is_json"] else "text",
        fingerprint=Fingerprint(old["length"], old["digest"], levels, last_milestone),
        is_forgotten=is_forgotten,
        start=0 if is_forgotten else forgotten,
        cursor=Cursor(old.get("resume", 0), old.get("line", 1), "context" in old, day=day),
        is_finished=is_forgotten or old.get("finished", False),
    )
