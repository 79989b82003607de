"""Upgrading store format 2, which differs in its header, its ledger and its log's indexes."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
import numpy as np

from glove_stream.counts.batch import WHOLE
from glove_stream.counts.changelog import ChangeLog
from glove_stream.documents.table import NOWHERE, Documents, State
from glove_stream.sources.identity.ledger import DeferredWork, Ledger
from glove_stream.sources.identity.samples import whole_sample
from glove_stream.sources.identity.source import PYTHON, Form, PathRecord, Source
from glove_stream.sources.legacy.unlisted import OldText, Unlisted, somewhere_from
from glove_stream.storage.copying import Copier, Items
from glove_stream.storage.header import (
    Header,
    PublishState,
    SourceState,
    StoreSettings,
    Totals,
    Window,
    check_token_rule,
    write_header,
)
from glove_stream.storage.transaction import Transaction, key_number, number_key
from glove_stream.text.cursor import Signature
from glove_stream.text.tokens.tokenizer import UNSEGMENTED_ADVICE

Stored = dict[str, Any]
"""A record as it was stored, which leaves out the fields that held their defaults."""

_SAME_TABLES = "words word_index rows blocked purged frequencies partners pairs mirrors free_ids "
_SAME_TABLES += "pretrained added removed records expired state"
_SOURCE = struct.Struct("<Q")
_HIGHEST_RANK = 1 << 62

# A new store sets these aside, but one of format 2 has always read them as text.
_TEXT_SUFFIXES = (
    *(".vtt", ".ass", ".ssa", ".sbv", ".sub", ".ttml", ".mbx", ".eml", ".conll", ".wat", ".mhtml"),
    *(".mht", ".mjs", ".css", ".ics", ".vcf"),
)
# What a store that was made in format 1 has always done.
_FORMAT_1_WHITENING = 0.125
_FORMAT_1_UNASKED = ("csv", "json", "arrays", "parquet")
_FORMAT_1_TEXT_SUFFIXES = (".srt", ".mbox", ".conllu", ".warc", ".wet", ".js", ".7z")


def upgrade(copier: Copier) -> None:
    stored = msgspec.json.decode(copier.old.require("state", b"header"))
    header = header_from(stored)
    check_token_rule(copier.old, header.settings)
    copier.copy(*_SAME_TABLES.split())
    copier.convert("by_day", partial(_index_passages, copier.old))
    copy_ledger(copier, header, msgspec.msgpack.decode)
    with copier.new.writing() as txn:
        log = ChangeLog(txn, header.totals)
        for entry in [n for source in stored.get("leaving", ()) for n in log.entries_of(source)]:
            log.note_leaving(entry, WHOLE)
        write_header(txn, header)


def header_from(old: Stored) -> Header:
    def fields_of(part: Any, **given: Any) -> Any:
        return msgspec.convert(
            {k: old[k] for k in part.__struct_fields__ if k in old} | given, part
        )

    expiry, whitening = old.get("expiry", {}), {}
    habits: Stored = {"text_suffixes": _TEXT_SUFFIXES}
    if old.get("is_from_format_1"):
        habits = {
            "unasked_formats": _FORMAT_1_UNASKED,
            "text_suffixes": _FORMAT_1_TEXT_SUFFIXES + _TEXT_SUFFIXES,
        }
        whitening = {"whitening": _FORMAT_1_WHITENING}
    publishing = fields_of(
        PublishState,
        next_entry=expiry.get("published_entry", 0),
        tokens=expiry.get("published_tokens", 0),
        has_published=old.get("spelling") is not None,
        **whitening,
    )
    totals = fields_of(
        Totals, is_subtracting=bool(old.get("leaving") or expiry.get("is_under_way"))
    )
    first_day, unconfirmed_day = expiry.get("first_day", 0), expiry.get("leap_day")
    next_source = old.get("next_source", 1)
    sources = SourceState(
        next_source=next_source,
        next_document=next_source,  # each old source has one document, with its own id
        unfinished_update=old.get("unfinished_update"),
        first_listed_source=next_source,
        first_listed_entry=totals.next_entry,
        window=Window(first_day, first_day),
        keep_days=expiry.get("keep_days", 0),
        unconfirmed_window=Window(unconfirmed_day, first_day) if unconfirmed_day else None,
        expiry_waiting=expiry.get("waiting"),
    )
    return Header(fields_of(StoreSettings, **habits), publishing, totals, sources)


def copy_ledger(copier: Copier, header: Header, decode: Callable[[memoryview], Stored]) -> None:
    def copy_sources(txn: Transaction, items: Items) -> None:
        ledger, documents = Ledger(txn, header.sources), Documents(txn, header.sources)
        for key, packed in items:
            checks = copier.old.get("checks", key) if "checks" in copier.old.tables else None
            _copy_source(decode(packed), checks, ledger, documents, Unlisted(txn))
        ledger.finish()
        documents.finish()

    def copy_paths(txn: Transaction, items: Items) -> None:
        ledger = Ledger(txn, header.sources)
        for _, packed in items:
            name, signature, source_id, *length = msgspec.msgpack.decode(packed)
            form = source.form if (source := ledger.source(source_id)) else Form()
            if length and length[0] not in (None, form.length):
                form = Form(form.ids, length[0])
            ledger.put_path(PathRecord(name, Signature(*signature), source_id, form, False))
        ledger.finish()

    copier.convert("sources", copy_sources)
    copier.convert("paths", copy_paths)


def _index_passages(old: Transaction, txn: Transaction, by_day: Items) -> None:
    """Index the passages by day. Format 2 did not mark dated text, so all days are arrivals."""
    txn.put_many("by_arrival", by_day)
    for key, tokens in by_day:
        entry = number_key(key_number(key))
        (source,) = _SOURCE.unpack_from(old.require("added", entry))
        txn.put("by_source", number_key(source) + entry, tokens)


def _copy_source(
    old: Stored, checks: memoryview | None, ledger: Ledger, documents: Documents, unlisted: Unlisted
) -> None:
    length, digest, levels, _ = old["fingerprint"]
    own, is_forgotten = [(old["id"], old["id"] + 1)], old.get("is_forgotten", False)
    same = ("id", "format", "names", "time", "problems", "problem_count", "open_problems")
    source = msgspec.convert({name: old[name] for name in same if name in old}, Source)
    source.form, source.all_ids = Form(own, length, digest), own
    source.is_forgotten, source.has_forgotten = is_forgotten, is_forgotten or bool(old.get("start"))
    source.warnings = [UNSEGMENTED_ADVICE] if old.get("looks_unsegmented") else []
    (ledger.note_forgotten if source.has_forgotten else ledger.put)(source)
    documents.set(
        np.array([source.id]),
        source=source.id,
        state=State.FORGOTTEN if is_forgotten else State.COUNTED,
        entry=NOWHERE if is_forgotten else somewhere_from(0),
        rank=_HIGHEST_RANK,
        rank_to_beat=_HIGHEST_RANK,
    )
    if source.format != PYTHON:
        ledger.index(source, map(whole_sample, [digest, *old.get("short_digests", ()), *levels]))
        open_entry = None if old.get("cursor", {}).get("in_document") else old.get("open_entry")
        facts = old.get("start", 0), old.get("is_finished", False), open_entry
        unlisted.put(source.id, OldText(levels, *facts, None if checks is None else bytes(checks)))
    if replaced := old.get("replaces"):
        ledger.defer(DeferredWork(dropped=[(replaced, replaced + 1)]))
