"""The counts as their one writer holds them: batches go in, and views come out."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from glove_stream.counts.batch import Batch
from glove_stream.counts.changelog import ChangeLog
from glove_stream.counts.phrases.known import MOST_WORDS
from glove_stream.counts.phrases.search import PhraseSearch
from glove_stream.counts.store import CountStore
from glove_stream.counts.view import CountsView, Position, position_of
from glove_stream.machine.arrays import Bools, Longs
from glove_stream.machine.workers import Workers
from glove_stream.storage.database import Database
from glove_stream.storage.header import Header, write_header
from glove_stream.vocabulary.rows import NO_ROW, Rows

_SHARDS_PER_TRANSACTION = 16


class CountsEditor:
    """Void once a transaction has failed after changing anything."""

    def __init__(self, database: Database, workers: Workers, memory_mb: int) -> None:
        self.database = database
        with database.reading() as txn:
            self.store = CountStore(txn, workers, memory_mb)
            self.rows = Rows(self.store, txn)
        self.header = self.store.header
        # Not a method, whose cycle of references would keep the rows in memory after a run.
        self.store.mirrors.is_obsolete = partial(_is_checkpointed, self.rows, self.header)

    @property
    def position(self) -> Position:
        return position_of(self.header, len(self.rows))

    @contextmanager
    def batch(self, min_count: int, most_rows: int = 0) -> Iterator[Batch]:
        """Counts, words, the change log and the ledger commit together or not at all."""
        with self.database.writing() as txn:
            batch = Batch(self.store, self.rows, txn, min_count)
            batch.books.most_rows = most_rows
            yield batch
            batch.finish()

    @contextmanager
    def view(self) -> Iterator[CountsView]:
        with self.database.reading() as txn:
            yield CountsView(self.store, self.rows, txn)

    def find_phrases(self, min_count: int, most_rows: int) -> None:
        """Search all of the stored text, and count what is found."""
        for size in range(2, MOST_WORDS + 1):
            self.store.workers.report("finding phrases", (size - 2) / (MOST_WORDS - 1))
            with self.batch(min_count, most_rows) as batch:
                if room := batch.books.room:
                    search = PhraseSearch(self.store, self.rows, batch.txn, size, min_count)
                    batch.add_phrases(search.run()[:room])
                if size == MOST_WORDS:
                    self.header.searched_churn = self.header.token_churn

    def save_header(self) -> None:
        with self.database.writing() as txn:
            write_header(txn, self.header)

    def note_checkpoint(self, seen: Position) -> None:
        """Let go of what was kept only so that training could be repeated after a crash."""
        self.header.checkpointed_rows = seen.rows
        with self.database.writing() as txn:
            ChangeLog(txn, self.header).drop_subtractions(seen.next_entry)
            write_header(txn, self.header)

    def fold_fully(self) -> None:
        """Leave each shard with one run."""
        for table in self.store.tables:
            with self.database.reading() as txn:
                shards = table.stacks(txn)
            for first in range(0, len(shards), _SHARDS_PER_TRANSACTION):
                self.store.workers.report("compacting", first / len(shards))
                with self.database.writing() as txn:
                    table.fold_fully(txn, shards[first : first + _SHARDS_PER_TRANSACTION])


def _is_checkpointed(rows: Rows, header: Header, ids: Longs) -> Bools:
    own = rows.row_of[ids]
    return (own != NO_ROW) & (own < header.checkpointed_rows)
