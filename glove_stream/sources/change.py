"""All that one transaction may change: the counts, the ledger, the documents and their indexes."""

import os
from itertools import pairwise
from pathlib import Path

import numpy as np

from glove_stream.config import Config
from glove_stream.counts.batch import Batch
from glove_stream.documents.hash_index import Aliases, HashIndex
from glove_stream.documents.spans import to_ids, to_spans
from glove_stream.documents.table import NOWHERE, Documents, State
from glove_stream.documents.tags import TagIndex
from glove_stream.machine.arrays import Array, Bools, Longs
from glove_stream.machine.workers import Workers
from glove_stream.sources.details import DetailsKeeper
from glove_stream.sources.files.folder import look_at
from glove_stream.sources.identity.ledger import DeferredWork, Ledger
from glove_stream.sources.identity.source import UNREAD, PathRecord
from glove_stream.sources.legacy.unlisted import Unlisted, first_entry_of, somewhere_from
from glove_stream.storage.header import SourceState
from glove_stream.storage.transaction import Transaction


class Change:
    def __init__(
        self, txn: Transaction, batch: Batch, state: SourceState, workers: Workers, input_dir: Path
    ) -> None:
        self.batch, self.state, self._input_dir = batch, state, input_dir
        self.ledger, self.documents = Ledger(txn, state), Documents(txn, state)
        self.current = HashIndex("records", txn, state, workers)
        """For each key of `input.unique_by`, the form of the record that counts or is forgotten."""
        self.aliases, self.unlisted = Aliases("aliases", txn, state, workers), Unlisted(txn)
        self.tags = TagIndex(txn, self.documents)
        self.details = DetailsKeeper(txn, self.documents, state, batch.redactor)

    def is_missing(self, name: bytes) -> bool:
        return look_at(self._input_dir, os.fsdecode(name)) is None

    def take_out(self, ids: Longs, state: State) -> None:
        """Put documents in a state that does not count, and erase the tokens of any that did."""
        rows = self.documents.get(ids)
        self.documents.set(ids, state=state, entry=NOWHERE, start=0, size=0)
        rows = rows[rows["state"] == State.COUNTED]
        placed = np.sort(rows[rows["size"] > 0][["entry", "start", "size"]], order="entry")
        spans = np.column_stack((placed["start"], placed["size"]))
        firsts = np.flatnonzero(np.diff(placed["entry"], prepend=-1)).tolist()
        for first, stop in pairwise([*firsts, len(placed)]):
            self.batch.erase(int(placed["entry"][first]), spans[first:stop])
        for source, entry in rows[self._is_old_last_line(rows)][["source", "entry"]].tolist():
            self._erase_old_entries(source, entry + 1)
        for source, entry in _unplaced(rows):
            self.take_out_unplaced(source, first_entry_of(entry))

    def take_out_unplaced(self, source_id: int, first_entry: int = 0) -> None:
        """Take out all text of a source whose older format did not record where its documents lie.

        The documents that should stay are counted again from their files.
        """
        self._erase_old_entries(source_id, first_entry)
        others = self._unplaced_ids(source_id, somewhere_from(first_entry))
        self.documents.set(others, state=State.WAITING, entry=NOWHERE, start=0, size=0)
        self.ledger.defer(DeferredWork(changed=to_spans(others)))

    def can_take_out(self, rows: Array) -> Bools:
        """Whether each document can be taken out without losing any other."""
        is_safe = np.ones(len(rows), np.bool_)
        for source, entry in _unplaced(rows):
            if not self._can_count_again(source, entry):
                is_safe[(rows["source"] == source) & (rows["entry"] == entry)] = False
        return is_safe

    def unlisted_keys(self, source_ids: Longs) -> Longs:
        """The keys that an older format gave to whole sources."""
        old = source_ids[source_ids < self.state.first_listed_source]
        return self.current.leading_to(old).keys if len(old) else old

    def read_again(self, record: PathRecord) -> None:
        """Have a path read again: now, or when its file returns."""
        record.signature = UNREAD
        self.ledger.update_path(record)

    def follow_settings(self, config: Config) -> None:
        """Keep the details that the settings now ask for, as far as the files still hold them."""
        self.details.follow_settings(config)
        for record in list(self.ledger.paths(with_absent=True)) if self.details else ():
            self.read_again(record)

    def finish(self) -> None:
        self.ledger.finish()
        self.details.finish(self.ledger.moved)
        self.documents.finish()

    def _unplaced_ids(self, source_id: int, entry: int) -> Longs:
        source = self.ledger.source(source_id)
        rows = self.documents.get(ids := to_ids(source.all_ids if source else []))
        is_own = (rows["source"] == source_id) & (rows["state"] == State.COUNTED)
        return ids[is_own & ((rows["entry"] <= entry) | self._is_old_last_line(rows))]

    def _is_old_last_line(self, rows: Array) -> Bools:
        """The one document that is located in entries of format 1 or 2. It runs to their end."""
        return (rows["entry"] >= 0) & (rows["entry"] < self.state.first_listed_entry)

    def _erase_old_entries(self, source_id: int, first_entry: int) -> None:
        for entry in list(self.batch.entries_of(source_id)):
            if first_entry <= entry < self.state.first_listed_entry:
                self.batch.erase(entry)

    def _can_count_again(self, source_id: int, entry: int) -> bool:
        ids, ledger = self._unplaced_ids(source_id, entry), self.ledger
        if (source := ledger.source(source_id)) is None or source_id in ids:
            return False  # its documents have not been listed
        # Which of them had expired is known only if they have dates.
        may_return = ledger.expired_tokens(source_id) and not first_entry_of(entry)
        if may_return and not self.documents.column(ids, "is_dated").all():
            return False
        records = (ledger.path(name) for name in source.names if not ledger.is_absent(name))
        return any(each and np.isin(ids, to_ids(each.form.ids)).all() for each in records)


def _unplaced(rows: Array) -> list[tuple[int, int]]:
    is_unplaced = (rows["entry"] < NOWHERE) & (rows["state"] == State.COUNTED)
    return sorted(set(rows[is_unplaced][["source", "entry"]].tolist()))
