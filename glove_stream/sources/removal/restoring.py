"""Copying what a store has forgotten into the backup that is about to replace it."""

import numpy as np
from msgspec.structs import replace

from glove_stream.documents.hash_index import HashIndex
from glove_stream.documents.spans import NO_IDS, Spans, to_ids, to_spans
from glove_stream.documents.table import (
    NO_DOCUMENT,
    Documents,
    State,
    is_forgotten,
    is_in,
    text_hashes,
)
from glove_stream.machine.arrays import Array, Longs
from glove_stream.machine.workers import Workers
from glove_stream.sources.change import Change
from glove_stream.sources.identity import samples
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.sources.identity.source import PYTHON, UNREAD, PathRecord, Source
from glove_stream.sources.legacy.unlisted import Unlisted
from glove_stream.sources.removal.forgetting import keep_out, mark_forgotten
from glove_stream.storage.header import SourceState
from glove_stream.storage.transaction import Transaction

_COPIED_COLUMNS = ("text_hash", "is_format_3", "key")


class ForgottenCopier:
    """Here "old" is the store that is being replaced, and `change` writes to the backup."""

    def __init__(
        self, old: Transaction, state: SourceState, change: Change, workers: Workers
    ) -> None:
        self._ledger, self._documents = Ledger(old, state), Documents(old, state)
        self._unlisted, self._change = Unlisted(old), change
        self._current = HashIndex("records", old, state, workers)
        self._aliases = HashIndex("aliases", old, state, workers)
        self._inseparable: set[str] = set()
        self._copied: dict[int, tuple[Longs, Longs]] = {}
        """By old source: its documents' ids there, and in the backup."""
        self._twins: dict[object, int] = {}
        for source in change.ledger.sources():
            self._twins.setdefault(_origin_of(source), source.id)

    def copy_all(self) -> list[str]:
        """Returns the files from which a record that was forgotten by its key cannot be taken."""
        forgotten = self._documents.where(is_forgotten)
        for source in self._ledger.sources():
            spans = np.array(source.all_ids, np.int64).reshape(-1, 2)
            if source.is_forgotten or np.diff(forgotten.searchsorted(spans)).any():
                self._copy(source)
        if self._copied:
            old_ids, ids = np.hstack([*self._copied.values()])
            self._block_keys(old_ids, ids)
            self._copy_aliases(old_ids, ids)
        return sorted(self._inseparable)

    def _copy(self, old: Source) -> None:
        change, old_ids = self._change, to_ids(old.all_ids)
        rows = self._documents.get(old_ids)
        twin = change.ledger.source(self._twins.get(_origin_of(old)))
        if old.format == PYTHON:
            self._copy_update(old, rows, twin or self._new_source(old))
            return
        is_unlisted = self._unlisted.get(old.id)
        is_whole = is_unlisted or (twin and change.unlisted.get(twin.id))
        if twin and is_whole and is_in(rows, State.FORGOTTEN).any() and not twin.has_forgotten:
            keep_out(change, to_ids(twin.all_ids), State.FORGOTTEN)
            mark_forgotten(change, twin.id)
        if twin and is_unlisted:
            return
        ids, is_out = self._same_documents(old, old_ids, rows), is_forgotten(rows)
        for theirs, known in filter(None, map(self._copied.get, old.shares_with)):
            places, others = samples.matches(old_ids, theirs)
            ids[places] = known[others]
        if is_out.any() and (ids == NO_DOCUMENT).any():
            self._add_source(old, old_ids, rows, ids)
        self._copied[old.id] = old_ids[ids != NO_DOCUMENT], ids[ids != NO_DOCUMENT]
        has_text_hash = is_out & (rows["text_hash"] != 0)
        change.documents.set(ids[has_text_hash], text_hash=rows["text_hash"][has_text_hash])
        for state in (State.FORGOTTEN, State.ERASED):
            keep_out(change, ids[rows["state"] == state], state)
        if twin and old.is_forgotten:
            mark_forgotten(change, twin.id)

    def _copy_update(self, old: Source, rows: Array, twin: Source) -> None:
        """Documents from Python have no hashes, and are known by their order."""
        change = self._change
        if not twin.all_ids and rows["key"].any():  # it came later, and blocks some keys
            twin.all_ids = [change.documents.add(twin.id, rows["hash"].copy())]
            change.ledger.put(twin)
        if len(ids := to_ids(twin.all_ids)) == len(rows):
            self._copied[old.id] = to_ids(old.all_ids), ids
            for state in (State.FORGOTTEN, State.ERASED):
                keep_out(change, ids[rows["state"] == state], state)
        else:
            keep_out(change, ids, State.FORGOTTEN)
        mark_forgotten(change, twin.id, old.is_forgotten or len(ids) != len(rows))

    def _same_documents(self, old: Source, old_ids: Longs, rows: Array) -> Longs:
        """The ids that the backup has for an old source's documents."""
        ledger, documents, lists = self._change.ledger, self._change.documents, [NO_IDS]
        found = {*ledger.found_by(old.each_sample()), old.id, self._twins.get(_origin_of(old), 0)}
        found.update(record.source or 0 for record in filter(None, map(ledger.path, old.names)))
        for source in filter(None, map(ledger.source, sorted(found))):
            theirs = documents.column(all_ids := to_ids(source.all_ids), "hash")
            is_alike = samples.share_in_runs(rows["hash"], theirs, samples.RUN) > 0.5
            if is_alike or source.form.digest == old.form.digest or {*source.names} & {*old.names}:
                lists.append(all_ids[theirs != 0])
        known, ids = np.unique(np.concatenate(lists)), np.full(len(rows), NO_DOCUMENT, np.int64)
        # Several documents may be equal. One that has the same id in both stores is the very one.
        same = np.flatnonzero(np.isin(old_ids, known))
        same = same[documents.column(old_ids[same], "hash") == rows["hash"][same]]
        ids[same], known = old_ids[same], np.setdiff1d(known, old_ids[same])
        left = np.flatnonzero(ids == NO_DOCUMENT)
        ours, theirs = samples.matches(rows["hash"][left], documents.column(known, "hash"))
        ids[left[ours]] = known[theirs]
        # The two stores may have first met a record in different forms.
        left, known = (
            np.flatnonzero((ids == NO_DOCUMENT) & is_forgotten(rows)),
            np.setdiff1d(known, ids),
        )
        ours, theirs = samples.matches(text_hashes(rows[left]), text_hashes(documents.get(known)))
        ids[left[ours]] = known[theirs]
        self._change.aliases.add(rows["hash"][left[ours]], known[theirs])
        return ids

    def _new_source(self, old: Source) -> Source:
        source = self._change.ledger.new_source(old.format)
        source.first_id, source.names, source.time = old.first_id or old.id, old.names, old.time
        source.is_forgotten, source.lacks_text_hashes = old.is_forgotten, old.lacks_text_hashes
        self._change.ledger.note_forgotten(source)
        return source

    def _add_source(self, old: Source, old_ids: Longs, rows: Array, ids: Longs) -> None:
        """For one that came or grew after the backup. It fills in the ids that are missing."""
        change, ledger, is_new = self._change, self._change.ledger, ids == NO_DOCUMENT
        source, order = self._new_source(old), np.argsort(old_ids)
        ids[is_new] = np.arange(*change.documents.add(source.id, rows["hash"][is_new]))
        change.documents.set(ids[is_new], **{name: rows[name][is_new] for name in _COPIED_COLUMNS})
        change.state.has_raw_hashes |= self._ledger.state.has_raw_hashes

        def renumbered(spans: Spans) -> Spans:
            return to_spans(ids[order[old_ids[order].searchsorted(to_ids(spans))]])

        source.form, source.all_ids = replace(old.form, ids=renumbered(old.form.ids)), to_spans(ids)
        source.held_at = {name: renumbered(spans) for name, spans in old.held_at.items()}
        source.shares_with = sorted(set(change.documents.column(ids[~is_new], "source").tolist()))
        ledger.index(source, old.each_sample())
        if unlisted := self._unlisted.get(old.id):
            change.unlisted.put(source.id, unlisted)
        for name in filter(lambda name: ledger.path(name) is None, old.names):
            ledger.put_absent(PathRecord(name, UNREAD, source.id, source.form))

    def _block_keys(self, old_ids: Longs, ids: Longs) -> None:
        """Block exactly the keys that the old store blocks."""
        is_out = is_forgotten(rows := self._documents.get(old_ids))
        old_ids, ids, rows = old_ids[is_out], ids[is_out], rows[is_out]
        change, order = self._change, np.argsort(rows["key"])
        keys = np.unique(change.documents.column(ids, "key"))
        change.current.put(keys[(keys != 0) & np.isin(change.current.of(keys), ids)], 0)
        order = order[self._current.of(rows["key"][order]) == old_ids[order]]
        keys, firsts = np.unique(rows["key"][order], return_index=True)
        ids, rows = ids[order[firsts]], rows[order[firsts]]
        holders = change.documents.get(holder_ids := change.current.of(keys))
        is_counted = holders["state"] == State.COUNTED
        is_safe = change.can_take_out(holders)
        for source in map(change.ledger.source, set(holders["source"][~is_safe].tolist())):
            self._inseparable.update([source.name] if source else [])
        change.take_out(holder_ids[is_counted & is_safe], State.DUPLICATE)
        change.documents.set(ids, key=keys, rank=rows["rank"], rank_to_beat=rows["rank_to_beat"])
        change.current.put(keys, ids)

    def _copy_aliases(self, old_ids: Longs, ids: Longs) -> None:
        if self._aliases:
            order, aliases = np.argsort(old_ids), self._aliases.leading_to(old_ids)
            places = order[old_ids[order].searchsorted(aliases.values)]
            self._change.aliases.put(aliases.keys, ids[places])


def _origin_of(source: Source) -> object:
    """The same for a source in a store, in its backups, and in the stores restored from those."""
    time = source.time if source.format == PYTHON else None
    return source.first_id or source.id, source.names[0], source.format, time
