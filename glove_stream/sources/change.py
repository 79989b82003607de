"""What one transaction works with: the counts, the ledger, the documents and their keys."""

from itertools import pairwise

import numpy as np

from glove_stream.counts.batch import Batch
from glove_stream.documents.spans import to_ids, to_spans
from glove_stream.documents.table import NOWHERE, Documents, State
from glove_stream.documents.tags import TagIndex
from glove_stream.machine.arrays import Array, Bools, Longs
from glove_stream.machine.workers import Workers
from glove_stream.sources.identity.current_records import CurrentRecords
from glove_stream.sources.identity.ledger import DeferredWork, Ledger
from glove_stream.sources.identity.source import UNREAD, PathRecord
from glove_stream.sources.legacy.unlisted import Unlisted, first_entry_of, somewhere_from
from glove_stream.storage.header import SourceState


class Change:
    def __init__(self, batch: Batch, state: SourceState, workers: Workers) -> None:
        self.batch, self.state, txn = batch, state, batch.txn
        self.ledger, self.documents = Ledger(txn, state), Documents(txn, state)
        self.current, self.unlisted = CurrentRecords(txn, state, workers), Unlisted(txn)
        self.tags = TagIndex(txn)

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
        for source, entry in _unplaced(rows):
            self.take_out_unplaced(source, first_entry_of(entry))

    def take_out_unplaced(self, source_id: int, first_entry: int = 0) -> None:
        """An older format did not note which tokens are whose, so they can only go together.

        The other documents among them are counted again from their files.
        """
        for entry in list(self.batch.entries_of(source_id)):
            if first_entry <= entry < self.state.first_listed_entry:
                self.batch.erase(entry)
        others = self._unplaced_ids(source_id, somewhere_from(first_entry))
        self.documents.set(others, state=State.WAITING, entry=NOWHERE)
        self.ledger.defer(DeferredWork(changed=to_spans(others)))

    def can_take_out(self, rows: Array) -> Bools:
        """Whether that would lose no other document."""
        is_safe = np.ones(len(rows), np.bool_)
        for source, entry in _unplaced(rows):
            if not self._can_count_again(source, entry):
                is_safe[(rows["source"] == source) & (rows["entry"] == entry)] = False
        return is_safe

    def unlisted_keys(self, source_ids: Longs) -> Longs:
        """The keys that an older format gave to whole sources."""
        old = source_ids[source_ids < self.state.first_listed_source]
        return self.current.keys_of(old) if len(old) else old

    def read_again(self, record: PathRecord) -> None:
        """Now, or when its file returns."""
        record.signature = UNREAD
        self.keep_path(record)

    def keep_path(self, record: PathRecord) -> None:
        """Store a changed record, which stays present or absent as it was."""
        if record.name in self.ledger.changed_paths or not self.ledger.is_absent(record.name):
            self.ledger.put_path(record)
        else:
            self.ledger.put_absent(record)

    def finish(self) -> None:
        self.documents.finish()
        self.ledger.finish()

    def _unplaced_ids(self, source_id: int, entry: int) -> Longs:
        source = self.ledger.source(source_id)
        rows = self.documents.get(ids := to_ids(source.all_ids if source else []))
        is_own = (rows["source"] == source_id) & (rows["state"] == State.COUNTED)
        return ids[is_own & (rows["entry"] <= entry)]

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
