"""Carrying what a store has forgotten over to the backup that is about to replace it."""

import numpy as np
from msgspec.structs import replace

from glove_stream.documents.spans import NO_IDS, to_ids, to_spans
from glove_stream.documents.table import NO_DOCUMENT, Documents, State, is_in
from glove_stream.machine.arrays import Array, Longs
from glove_stream.machine.workers import Workers
from glove_stream.sources.change import Change
from glove_stream.sources.identity import samples
from glove_stream.sources.identity.current_records import CurrentRecords
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.sources.identity.source import PYTHON, UNREAD, PathRecord, Source
from glove_stream.sources.legacy.unlisted import Unlisted
from glove_stream.sources.removal.forgetting import keep_out, mark_forgotten
from glove_stream.storage.header import SourceState
from glove_stream.storage.transaction import Transaction

_OUT = State.FORGOTTEN, State.ERASED


class ForgottenCopier:
    def __init__(
        self, old: Transaction, state: SourceState, change: Change, workers: Workers
    ) -> None:
        self._ledger, self._documents = Ledger(old, state), Documents(old, state)
        self._unlisted, self._change = Unlisted(old), change
        self._current = CurrentRecords(old, state, workers)
        self._unplaced: set[str] = set()
        self._carried: dict[int, tuple[Longs, Longs]] = {}
        """By old source: its documents' ids there, and in the backup."""

    def carry_all(self) -> list[str]:
        """Returns the files from which a record that was forgotten by its key cannot be taken."""
        for source in self._ledger.sources():
            if source.has_forgotten:
                self._carry(source)
        return sorted(self._unplaced)

    def _carry(self, old: Source) -> None:
        change, all_ids = self._change, to_ids(old.all_ids)
        rows, twin = self._documents.get(all_ids), self._twin_of(old)
        whole_states = _OUT if old.format == PYTHON else (State.FORGOTTEN,)
        is_whole = old.format == PYTHON or self._unlisted.get(old.id) or self._is_unlisted(twin)
        if twin and is_whole and is_in(rows, *whole_states).any() and not twin.has_forgotten:
            keep_out(change, to_ids(twin.all_ids), State.FORGOTTEN)
            mark_forgotten(change, twin.id)
        if old.format == PYTHON or (twin and self._unlisted.get(old.id)):
            return
        ids = self._same_documents(old, rows)
        for old_ids, known in filter(None, map(self._carried.get, old.shares_with)):
            ours, theirs = samples.matches(all_ids, old_ids)
            ids[ours] = known[theirs]
        if is_in(rows, *_OUT).any() and (ids == NO_DOCUMENT).any():
            self._add_source(old, all_ids, rows, ids)
        self._carried[old.id] = all_ids[ids != NO_DOCUMENT], ids[ids != NO_DOCUMENT]
        for state in _OUT:
            chosen = rows["state"] == state
            keep_out(change, ids[chosen], state)
            self._block_keys(ids[chosen], rows[chosen], all_ids[chosen])
        if twin and old.is_forgotten:
            mark_forgotten(change, twin.id)

    def _twin_of(self, old: Source) -> Source | None:
        twin = self._change.ledger.source(old.id)
        if twin is None or (twin.names[0], twin.format) != (old.names[0], old.format):
            return None
        return twin if old.format != PYTHON or twin.time == old.time else None

    def _is_unlisted(self, source: Source | None) -> bool:
        return bool(source and self._change.unlisted.get(source.id))

    def _same_documents(self, old: Source, rows: Array) -> Longs:
        """The ids that the backup has for an old source's documents."""
        ledger, documents, hashes = self._change.ledger, self._change.documents, rows["hash"]
        id_lists = [NO_IDS]
        found = {*ledger.found_by(old.each_sample()), old.id}
        for source in filter(None, map(ledger.source, sorted(found))):
            theirs = documents.column(all_ids := to_ids(source.all_ids), "hash")
            is_alike = samples.share_in_runs(hashes, theirs, samples.RUN) > 0.5
            if is_alike or source.form.digest == old.form.digest or {*source.names} & {*old.names}:
                id_lists.append(all_ids[theirs != 0])
        known, ids = np.unique(np.concatenate(id_lists)), np.full(len(rows), NO_DOCUMENT, np.int64)
        ours, theirs = samples.matches(hashes, documents.column(known, "hash"))
        ids[ours] = known[theirs]
        return ids

    def _add_source(self, old: Source, all_ids: Longs, rows: Array, ids: Longs) -> None:
        """It came or grew after the backup. Fills in the ids of the documents that it gained."""
        change, ledger, is_new = self._change, self._change.ledger, ids == NO_DOCUMENT
        source, order = ledger.new_source(old.format), np.argsort(all_ids)
        hashes = samples.as_array(rows["hash"][is_new])
        ids[is_new] = np.arange(*change.documents.add(hashes, source.id))
        latest = ids[order[all_ids[order].searchsorted(to_ids(old.form.ids))]]
        source.form, source.all_ids = replace(old.form, ids=to_spans(latest)), to_spans(ids)
        source.names, source.time, source.is_forgotten = old.names, old.time, old.is_forgotten
        source.has_forgotten = True
        shares_with = change.documents.column(ids[~is_new], "source")
        source.shares_with = sorted(set(shares_with.tolist()))
        ledger.index(source, old.each_sample())
        if unlisted := self._unlisted.get(old.id):
            change.unlisted.put(source.id, unlisted)
        # A path keeps out the forgotten documents of its own source, however its file is edited.
        for name in old.names:
            record = ledger.path(name)
            if record and (own := ledger.source(record.source)):
                out = np.setdiff1d(ids[is_in(rows, *_OUT)], to_ids(own.all_ids))
                own.all_ids, own.has_forgotten = own.all_ids + to_spans(out), True
                ledger.put(own)
            else:
                ledger.put_path(PathRecord(name, UNREAD, source.id, source.form))

    def _block_keys(self, ids: Longs, rows: Array, old_ids: Longs) -> None:
        change, order = self._change, np.argsort(rows["key"])
        order = order[self._current.of(rows["key"][order]) == old_ids[order]]
        ids, rows, keys = ids[order], rows[order], rows["key"][order]
        holders = change.documents.get(holder_ids := change.current.of(keys))
        is_counted = holders["state"] == State.COUNTED
        is_safe = change.can_take_out(holders)
        for source in map(change.ledger.source, set(holders["source"][~is_safe].tolist())):
            self._unplaced.update([source.name] if source else [])
        change.take_out(holder_ids[is_counted & is_safe], State.DUPLICATE)
        change.documents.set(ids, key=keys, rank=rows["rank"], rank_to_beat=rows["rank_to_beat"])
        change.current.put(keys, ids)
