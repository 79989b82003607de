"""Upgrading store format 1. Its header and its sources are first converted to format 2."""

import struct
import zlib
from collections.abc import Iterator
from functools import partial

import msgspec
import numpy as np

from glove_stream.counts.bookkeeping import Bookkeeping
from glove_stream.counts.changelog import Addition, ChangeLog
from glove_stream.counts.editor import CountsEditor
from glove_stream.counts.passages import pack, unpack
from glove_stream.machine.compression import decompress
from glove_stream.machine.workers import Workers
from glove_stream.pipeline.upgrade.format_2 import Stored, copy_ledger, header_from
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.storage.copying import Copier, Items
from glove_stream.storage.header import Header, check_token_rule, write_header
from glove_stream.storage.sparse.cells import RUN_HEADER, Cells
from glove_stream.storage.transaction import Transaction, key_number, number_key
from glove_stream.text.dates import day_of
from glove_stream.text.tokens.numbered import Origin, count_tokens

_OLD_RUN_HEADER = struct.Struct("<II")  # cells, and a CRC-32 of the rest


def upgrade(copier: Copier, stamp: bytes, workers: Workers) -> None:
    stored = msgspec.json.decode(stamp)
    published = {"published_entry": stored["next_entry"], "published_tokens": stored["tokens"]}
    header = header_from(stored | {"is_from_format_1": True, "spelling": 0.0, "expiry": published})
    check_token_rule(copier.old, header.settings)
    for table in ("frequencies", "mirrors", "pairs"):
        copier.convert(table, partial(_copy_runs, table))
    copier.copy("blocked")
    copy_ledger(copier, header, _as_in_format_2)
    copier.convert("source_entries", partial(_copy_passages, copier.old, header))
    with copier.new.writing() as txn:
        write_header(txn, header)
    counts = CountsEditor(copier.new, workers, memory_mb=1, tracker=copier.tracker)
    with counts.writing() as txn:
        _copy_words(copier.old, txn, counts)
        books = Bookkeeping(counts.store, counts.rows, txn, min_count=1)
        nonzeros = books.take_in(_cells(copier, txn, counts))
        books.finish()
        tokens = sum(count for _, _, count in ChangeLog(txn, header.totals).by_source())
    found = tokens, nonzeros, header.sources.files
    if found != (stored["tokens"], stored["nonzeros"], stored["files"]):
        raise ValueError("its totals disagree with its content")


def _cells(copier: Copier, txn: Transaction, counts: CountsEditor) -> Iterator[Cells]:
    for shard in counts.store.pairs.shards(txn):
        copier.tracker.beat()
        yield shard.read()


def _copy_words(old: Transaction, txn: Transaction, counts: CountsEditor) -> None:
    store, rows = counts.store, counts.rows
    words = "\n".join(decompress(chunk).decode() for _, chunk in old.items("words"))
    if old.size("words"):
        store.vocabulary.append(txn, words.split("\n"))
    ids = np.frombuffer(b"".join(decompress(chunk) for _, chunk in old.items("rows")), np.int32)
    rows.cover(store.totals.word_ids)
    rows.append(txn, ids, store.vocabulary.spellings(txn, ids), store.frequencies_of(txn, ids))


def _copy_passages(old: Transaction, header: Header, txn: Transaction, entries: Items) -> None:
    ledger, log = Ledger(txn, header.sources), ChangeLog(txn, header.totals)
    for key, _ in entries:
        if (source := ledger.source(key_number(key[:8]))) is None:
            raise ValueError("some text has no source")
        passage = unpack(old.require("journal", number_key(entry := key_number(key))))
        origin = Origin(source.id, day_of(source.time))
        log.note_additions(
            [Addition(entry, origin, count_tokens(passage.own_tokens))], [pack(passage)]
        )


def _copy_runs(table: str, txn: Transaction, runs: Items) -> None:
    for key, run in runs:
        cells, checksum = _OLD_RUN_HEADER.unpack_from(run)
        if zlib.crc32(run[_OLD_RUN_HEADER.size :]) != checksum:
            raise ValueError("counts fail their checksum")
        txn.put(table, key, RUN_HEADER.pack(cells) + run[_OLD_RUN_HEADER.size :])


def _as_in_format_2(packed: memoryview) -> Stored:
    old = msgspec.msgpack.decode(packed)
    forgotten = old.get("forgotten_length", 0)
    is_forgotten = forgotten >= old["length"]
    return old | {
        "format": "jsonl" if old["is_json"] else "text",
        "fingerprint": [old["length"], old["digest"], old.get("marks", []), b""],
        "is_forgotten": is_forgotten,
        "start": 0 if is_forgotten else forgotten,
        "cursor": {"in_document": "context" in old},
        "is_finished": is_forgotten or old.get("finished", False),
    }
