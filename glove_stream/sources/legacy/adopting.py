"""Listing the documents of a source from an older format, out of a file that holds its text."""

import os
from collections.abc import Iterator

import numpy as np

from glove_stream.documents.spans import to_ids
from glove_stream.documents.table import NOWHERE, State
from glove_stream.errors import UnreadableInputError
from glove_stream.machine.arrays import Array, Longs
from glove_stream.sources.change import Change
from glove_stream.sources.identity import keys, samples
from glove_stream.sources.identity.cut_lines import DOCUMENT_END, agree, spelled
from glove_stream.sources.identity.matching import KnownText
from glove_stream.sources.identity.source import Form, PathRecord, Source
from glove_stream.sources.legacy.raw_hashes import known_hashes
from glove_stream.sources.legacy.unlisted import (
    OldText,
    levels_of,
    may_be_start_of,
    passes_checks,
    somewhere_from,
)
from glove_stream.text.cursor import START
from glove_stream.text.dates import date_in_path, day_of
from glove_stream.text.file_text import SHORT, FileText
from glove_stream.text.listing import Listing
from glove_stream.text.tokens.splitter import split
from glove_stream.vocabulary.keys import hash_texts


def adopt(change: Change, text: FileText, record: PathRecord | None) -> KnownText | None:
    """List the documents of old texts that a file starts with. Returns any that the file starts."""
    ledger = change.ledger
    levels = levels_of(text.chunks())
    found = ledger.found_by(map(samples.whole_sample, [text.digest, *levels]))
    sources = filter(None, map(ledger.source, {*found, record.source if record else None}))
    older_copy = None
    for source in sorted(sources, key=lambda source: source.form.length):
        if (old := change.unlisted.get(source.id)) is None:
            continue
        if text.starts_with(source.form.length, source.form.digest):
            try:
                _list_documents(change, text, source, old)
            except UnreadableInputError:  # settings may have changed since it was counted
                if text.digest != source.form.digest:
                    raise
        elif not older_copy and _is_older_copy(change, text, levels, source, old):
            older_copy = KnownText(source, Form(source.form.ids, text.length, text.digest))
    return older_copy


def _list_documents(change: Change, text: FileText, source: Source, old: OldText) -> None:
    documents, ledger, whole = change.documents, change.ledger, source.form
    listing = text.listing(source.format, stop=whole.length)
    hashes = known_hashes(change, text, listing, [])
    ids = np.arange(*(span := documents.add(source.id, hashes, listing.text_hashes)))
    head = text.head_digest if whole.length >= SHORT else b""
    open_count = len(ids) - listing.closed
    source.form = Form([span], whole.length, whole.digest, head, listing.end, open_count)
    source.all_ids, source.held_at = [*source.all_ids, span], {}
    ledger.index(
        source, samples.indexed_samples(hashes, listing.closed, head, 0, listing.has_records)
    )
    ledger.put(source)
    change.unlisted.remove(source.id)

    stand_in = to_ids(whole.ids)
    state = State(documents.column(stand_in, "state")[0])
    entries = np.full(len(ids), somewhere_from(0) if ledger.tokens(source.id) else NOWHERE)
    if old.open_entry is not None and not listing.baskets:
        entries[listing.closed :] = somewhere_from(old.open_entry)
    documents.set(
        stand_in, entry=NOWHERE, state=State.SUPERSEDED if state == State.COUNTED else state
    )
    documents.set(ids, state=state, entry=entries)
    if old.start:
        before = text.listing(source.format, stop=old.start).closed
        documents.set(ids[:before], state=State.FORGOTTEN, entry=NOWHERE)
    _note_days_and_keys(change, text, whole.length, ids, source)
    if open_count == 1 and listing.format == "text" and state == State.COUNTED:
        _locate_last_line(change, text, listing, ids[-1:], source)
    for held in filter(None, map(ledger.path, source.names)):
        if held.source == source.id:
            is_whole = held.form.length == whole.length
            held.form = source.form if is_whole else Form()
            (ledger.update_path if is_whole and old.is_finished else change.read_again)(held)
    if state == State.COUNTED and not old.is_finished:
        change.take_out_unplaced(source.id)


def _locate_last_line(
    change: Change, text: FileText, listing: Listing, ids: Longs, source: Source
) -> None:
    """Find the tokens of an unfinished line, so that an append need replace only those."""
    wanted, found = spelled(split([listing.last], text.options.tokenizer))[:-1], list[str]()
    for entry in reversed([*change.batch.entries_of(source.id)]) if wanted else ():
        words = change.batch.words_at(entry) or []
        if not found and words[-1:] == [DOCUMENT_END]:
            words.pop()
        found = words + found
        if (start := len(found) - len(wanted)) >= 0:
            starts_line = not start or found[start - 1] == DOCUMENT_END
            if starts_line and agree(wanted, iter(found[start:])):
                change.documents.set(ids, entry=entry, start=start, size=len(words) - start)
            return


def _note_days_and_keys(
    change: Change, text: FileText, length: int, ids: Longs, source: Source
) -> None:
    documents, done = change.documents, 0
    day = date_in_path(os.fsdecode(source.names[0]))
    documents.set(ids, day=day or day_of(source.time), is_dated=bool(day))
    input_config, blocks = text.options.input_config, text.blocks(source.format, START, length)
    for block in blocks if input_config.date_field or input_config.unique_by else ():
        own, done = ids[done : done + len(block.lines)], done + len(block.lines)
        if block.days:
            documents.set(own, day=np.array(block.days), is_dated=True)
        if block.keys:
            is_good = ~np.isin(np.arange(len(own)), block.bad)
            replaces = np.full(is_good.sum(), input_config.on_edit == "replace")
            _take_keys(change, own[is_good], hash_texts(list(block.keys))[is_good], replaces)


def _take_keys(change: Change, ids: Longs, own_keys: Longs, replaces: Array) -> None:
    """Give keys to the listed records. The first record with a key is the one that was counted."""
    rows = change.documents.get(ids)
    ranks = keys.new_ranks(change.state, rows["day"], replaces)
    change.documents.set(ids, key=own_keys, rank=ranks, rank_to_beat=ranks)
    distinct, firsts = np.unique(own_keys, return_index=True)
    holders = change.current.of(distinct)
    wins = (holders == rows["source"][firsts]) | (holders == 0)
    change.current.put(distinct[wins], ids[firsts[wins]])
    is_duplicate = ~np.isin(ids, ids[firsts[wins]]) & (rows["state"] == State.COUNTED)
    change.documents.set(ids[is_duplicate], state=State.DUPLICATE, entry=NOWHERE)


def _is_older_copy(
    change: Change, text: FileText, levels: list[bytes], source: Source, old: OldText
) -> bool:
    if text.length >= source.form.length or not may_be_start_of(levels, old):
        return False
    if source.is_forgotten and old.checks is not None and old.is_finished and not old.start:
        return passes_checks(_words_in(text, source), old.checks)
    is_whole = old.is_finished and not (source.has_forgotten or source.skipped_records)
    if (
        not is_whole
        or change.ledger.expired_tokens(source.id)
        or text.options.input_config.unique_by
    ):
        return True  # some of its words are gone, so only the hashes can tell
    entries = change.batch.entries_of(source.id)
    counted = (word for entry in entries for word in change.batch.words_at(entry) or ())
    words, known = (
        filter(DOCUMENT_END.__ne__, each) for each in (_words_in(text, source), counted)
    )
    return agree(words, known)


def _words_in(text: FileText, source: Source) -> Iterator[str]:
    """The words of a text, with a line break after each finished document that has any."""
    last = DOCUMENT_END
    for block in text.blocks(source.format, START):
        words = spelled(split(block.documents, text.options.tokenizer))
        for word in words if block.end else words[:-1]:
            if word != DOCUMENT_END or last != DOCUMENT_END:
                yield (last := word)
