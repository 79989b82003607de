"""Carrying what a store has forgotten over to the backup that is about to replace it."""

import numpy as np
from msgspec.structs import replace

from glove_stream.machine.arrays import Array, Longs
from glove_stream.machine.workers import Workers
from glove_stream.sources import samples
from glove_stream.sources.change import Change
from glove_stream.sources.documents import NO_DOCUMENT, Documents, State, is_in
from glove_stream.sources.forgetting import keep_out, mark_forgotten
from glove_stream.sources.ledger import Ledger
from glove_stream.sources.source import PYTHON, UNREAD, PathRecord, Source
from glove_stream.sources.spans import NO_IDS, to_ids, to_spans
from glove_stream.sources.unlisted import Unlisted
from glove_stream.sources.winners import Winners
from glove_stream.storage.header import SourceState
from glove_stream.storage.transaction import Transaction

_OUT = State.FORGOTTEN, State.ERASED


class Carrier:
    def __init__(
        self, old: Transaction, state: SourceState, change: Change, workers: Workers
    ) -> None:
        self._ledger, self._documents = Ledger(old, state), Documents(old, state)
        self._unlisted, self._change = Unlisted(old), change
        self._winners = Winners(old, state, workers)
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
        change, pool = self._change, to_ids(old.pool)
        rows, twin = self._documents.get(pool), self._twin_of(old)
        whole_states = _OUT if old.format == PYTHON else (State.FORGOTTEN,)
        is_whole = old.format == PYTHON or self._unlisted.get(old.id) or self._is_unlisted(twin)
        if twin and is_whole and is_in(rows, *whole_states).any() and not twin.has_forgotten:
            keep_out(change, to_ids(twin.pool), State.FORGOTTEN)
            mark_forgotten(change, twin.id)
        if old.format == PYTHON or (twin and self._unlisted.get(old.id)):
            return
        ids = self._same_documents(old, rows)
        for lent, known in filter(None, map(self._carried.get, old.lenders)):
            ours, theirs = samples.matches(pool, lent)
            ids[ours] = known[theirs]
        if is_in(rows, *_OUT).any() and (ids == NO_DOCUMENT).any():
            self._add_source(old, pool, rows, ids)
        self._carried[old.id] = pool[ids != NO_DOCUMENT], ids[ids != NO_DOCUMENT]
        for state in _OUT:
            chosen = rows["state"] == state
            keep_out(change, ids[chosen], state)
            self._block_keys(ids[chosen], rows[chosen], pool[chosen])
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
        pools = [NO_IDS]
        found = {*ledger.found_by(old.each_sample()), old.id}
        for source in filter(None, map(ledger.source, sorted(found))):
            theirs = documents.column(pool := to_ids(source.pool), "hash")
            is_alike = samples.share_in_runs(hashes, theirs, samples.RUN) > 0.5
            if is_alike or source.form.digest == old.form.digest or {*source.names} & {*old.names}:
                pools.append(pool[theirs != 0])
        known, ids = np.unique(np.concatenate(pools)), np.full(len(rows), NO_DOCUMENT, np.int64)
        ours, theirs = samples.matches(hashes, documents.column(known, "hash"))
        ids[ours] = known[theirs]
        return ids

    def _add_source(self, old: Source, pool: Longs, rows: Array, ids: Longs) -> None:
        """It came or grew after the backup. Fills in the ids of the documents that it gained."""
        change, ledger, is_new = self._change, self._change.ledger, ids == NO_DOCUMENT
        source, order = ledger.new_source(old.format), np.argsort(pool)
        hashes = samples.as_array(rows["hash"][is_new])
        ids[is_new] = np.arange(*change.documents.add(hashes, source.id))
        latest = ids[order[pool[order].searchsorted(to_ids(old.form.ids))]]
        source.form, source.pool = replace(old.form, ids=to_spans(latest)), to_spans(ids)
        source.names, source.time, source.is_forgotten = old.names, old.time, old.is_forgotten
        source.has_forgotten = True
        lenders = change.documents.column(ids[~is_new], "source")
        source.lenders = sorted(set(lenders.tolist()))
        ledger.index(source, old.each_sample())
        if unlisted := self._unlisted.get(old.id):
            change.unlisted.put(source.id, unlisted)
        # A path keeps out the forgotten documents of its own source, however its file is edited.
        for name in old.names:
            record = ledger.path(name)
            if record and (own := ledger.source(record.source)):
                out = np.setdiff1d(ids[is_in(rows, *_OUT)], to_ids(own.pool))
                own.pool, own.has_forgotten = own.pool + to_spans(out), True
                ledger.put(own)
            else:
                ledger.put_path(PathRecord(name, UNREAD, source.id, source.form))

    def _block_keys(self, ids: Longs, rows: Array, old_ids: Longs) -> None:
        change, order = self._change, np.argsort(rows["key"])
        order = order[self._winners.of(rows["key"][order]) == old_ids[order]]
        ids, rows, keys = ids[order], rows[order], rows["key"][order]
        holders = change.documents.get(holder_ids := change.winners.of(keys))
        is_counted = holders["state"] == State.COUNTED
        is_safe = change.can_take_out(holders)
        for source in map(change.ledger.source, set(holders["source"][~is_safe].tolist())):
            self._unplaced.update([source.name] if source else [])
        change.take_out(holder_ids[is_counted & is_safe], State.SPARE)
        change.documents.set(ids, key=keys, rank=rows["rank"], bar=rows["bar"])
        change.winners.put(keys, ids)
