"""The counts as their one writer holds them: batches go in, and views come out."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from glove_stream.counts.backlog.counter import BacklogCounter, remove_scratch, scratch_folder
from glove_stream.counts.batch import Batch
from glove_stream.counts.bookkeeping import Bookkeeping
from glove_stream.counts.changelog import ChangeLog
from glove_stream.counts.store import CountStore
from glove_stream.counts.view import CountsView, Position, position_of
from glove_stream.machine.arrays import Bools, Longs
from glove_stream.machine.shuffle import DiskShuffle, Shuffle
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Workers
from glove_stream.storage.database import Database
from glove_stream.storage.header import Totals, write_header
from glove_stream.storage.transaction import Transaction
from glove_stream.vocabulary.rows import NO_ROW, Rows

_SHARDS_PER_TRANSACTION = 16


class CountsEditor:
    """It must not be used again after a transaction that changed anything has failed."""

    def __init__(
        self, database: Database, workers: Workers, memory_mb: int, tracker: Tracker
    ) -> None:
        self.database, self._tracker = database, tracker
        with database.reading() as txn:
            self.store = CountStore(txn, workers, memory_mb)
            self.rows = self.store.load_rows(txn)
        self.header, self.totals = self.store.header, self.store.totals
        # Not a method, whose cycle of references would keep the rows in memory after a run.
        self.store.mirrors.is_obsolete = partial(_is_checkpointed, self.rows, self.totals)
        if self.totals.backlog is None:
            remove_scratch(database)

    @property
    def position(self) -> Position:
        return position_of(self.totals, len(self.rows))

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """A write transaction. The header is committed together with all other changes."""
        with self.database.writing() as txn:
            yield txn
            write_header(txn, self.header)

    @contextmanager
    def editing(self, min_count: int, most_rows: int = 0) -> Iterator[tuple[Transaction, Batch]]:
        """A batch, and its transaction for whatever else must commit with it."""
        self.finish_closed_backlog()
        with self.writing() as txn:
            books = Bookkeeping(self.store, self.rows, txn, min_count, most_rows)
            yield txn, (batch := Batch(self.store, books, txn))
            batch.finish()

    @contextmanager
    def batch(self, min_count: int, most_rows: int = 0) -> Iterator[Batch]:
        with self.editing(min_count, most_rows) as (_, batch):
            yield batch

    def count_backlog(self, cluster: Shuffle | None = None) -> None:
        """Count the backlog's pairs in many transactions. After a stop it resumes from the last."""
        if self.totals.backlog:
            shuffle = cluster or DiskShuffle(scratch_folder(self.database), self.store.workers)
            BacklogCounter(self.store, self.rows, self.database, self._tracker).run(shuffle)

    def finish_closed_backlog(self) -> None:
        if self.totals.backlog and self.totals.backlog.is_closed:
            self.count_backlog()

    @contextmanager
    def view(self) -> Iterator[CountsView]:
        """A read-only view of the counts. Any backlog is counted first."""
        self.count_backlog()
        with self.database.reading() as txn:
            yield CountsView(self.store, self.rows, txn)

    def save_header(self) -> None:
        with self.writing():
            pass

    def note_checkpoint(self, seen: Position) -> None:
        """Drop the log entries that were kept only to repeat training after a crash."""
        self.totals.checkpointed_rows = seen.rows
        with self.writing() as txn:
            ChangeLog(txn, self.totals).drop_subtractions(seen.next_entry)

    def fold_fully(self) -> None:
        """Leave each shard with one run."""
        self.count_backlog()
        for table in self.store.tables:
            with self.database.reading() as txn:
                shards = table.stacks(txn)
            for first in range(0, len(shards), _SHARDS_PER_TRANSACTION):
                self._tracker.report("compacting", first / len(shards))
                with self.database.writing() as txn:
                    table.fold_fully(txn, shards[first : first + _SHARDS_PER_TRANSACTION])


def _is_checkpointed(rows: Rows, totals: Totals, ids: Longs) -> Bools:
    own = rows.row_of[ids]
    return (own != NO_ROW) & (own < totals.checkpointed_rows)
