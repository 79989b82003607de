"""The co-occurrence store, as its readers see it. `batch.py` writes to it."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from glove_stream.counts.cells import (
    NO_CELLS,
    Cells,
    distance_weights,
    make_keys,
    pair_keys,
)
from glove_stream.counts.database import Database, Transaction
from glove_stream.counts.journal import Journal
from glove_stream.counts.pairs import PairCounter, Passage
from glove_stream.counts.runs import overlay
from glove_stream.counts.table import Shard, Table
from glove_stream.counts.vocabulary import NO_ROW, Vocabulary
from glove_stream.machine.arrays import Bools, Ids, Longs
from glove_stream.machine.workers import Workers

Result = TypeVar("Result")

_BYTES_PER_TOKEN = 64
_MAX_PIECE_TOKENS = 1 << 25
_BYTES_PER_RECENT_CELL = 192
_MAX_RECENT_CELLS = 1 << 22
_SHARDS_AT_ONCE = 32


class CountStore:
    def __init__(
        self, database: Database, txn: Transaction, workers: Workers, memory_mb: int
    ) -> None:
        self.database = database
        self.workers = workers
        self.header = database.header(txn)
        self.weights = distance_weights(self.header.window)
        self.unit = int(self.weights[1])
        self.piece_tokens = min(_MAX_PIECE_TOKENS, (memory_mb << 20) // _BYTES_PER_TOKEN)

        ones = distance_weights(1)
        self.pairs = Table(database.tables["pairs"], self.weights, workers)
        self.frequencies = Table(database.tables["frequencies"], ones, workers)
        self.mirrors = Table(database.tables["mirrors"], ones, workers)
        """For a word with no row yet, the higher ids that it pairs with."""
        self.mirrors.obsolete_rows = self._is_checkpointed

        self.vocabulary = Vocabulary(database, txn)
        for shard in self.frequencies.checked_shards(txn):
            counted = shard.read()
            self.vocabulary.frequencies[counted.rows] = counted.values

        self._recent_limit = min(_MAX_RECENT_CELLS, (memory_mb << 20) // _BYTES_PER_RECENT_CELL)
        self.restart_recent()

    def count(self, txn: Transaction, first: int, second: int) -> float:
        return int(self.pairs.values_at(txn, pair_keys(first, second).reshape(1))[0]) / self.unit

    def whole_row(self, txn: Transaction, word: int) -> Longs:
        """X[word, k] in whole units, for every id k."""
        return self.pairs.values_at(txn, pair_keys(word, np.arange(len(self.vocabulary.row_of))))

    def history(self, txn: Transaction, words: Ids) -> Cells:
        """Every cell that some new words had before the batch that admitted them, and more."""
        rows = np.sort(words).astype(np.int64)
        mirrored = self.mirrors.read_rows(txn, rows)
        keys = np.sort(make_keys(mirrored.columns, mirrored.rows))
        elsewhere = Cells(keys, self.pairs.values_at(txn, keys))
        return overlay(self.pairs.read_rows(txn, rows), elsewhere)

    def sample(
        self, txn: Transaction, part: int, parts: int, convert: Callable[[Cells], Result]
    ) -> Iterator[Result]:
        """One of `parts` even samples that together are the store, converted shard by shard."""

        def read(shard: Shard) -> Result:
            return convert(shard.stripes(part, parts))

        shards = list(self.pairs.heights(txn).items())
        for first in range(0, len(shards), _SHARDS_AT_ONCE):
            some = shards[first : first + _SHARDS_AT_ONCE]
            yield from self.workers.map(read, [self.pairs.shard(txn, *entry) for entry in some])

    def updated_since(self, txn: Transaction, batch: int, entry: int) -> Iterator[Cells]:
        """The present totals of the cells that changed after a batch, whose journal ended there."""
        if self._recent is not None and self._recent_since == batch:
            yield self._recent
            return
        for piece in self.pieces(Journal(self.database, txn).passages_from(entry)):
            counter = PairCounter(piece, self.vocabulary.blocked)
            for cells in counter.slices(self.weights, self.workers):
                yield Cells(cells.keys, self.pairs.values_at(txn, cells.keys))

    def pieces(self, passages: Iterable[Passage]) -> Iterator[list[Passage]]:
        piece: list[Passage] = []
        size = 0
        for passage in passages:
            piece.append(passage)
            size += len(passage.tokens)
            if size >= self.piece_tokens:
                yield piece
                piece, size = [], 0
        if piece:
            yield piece

    def restart_recent(self) -> None:
        self._recent: Cells | None = NO_CELLS
        self._recent_since = self.header.batch

    def remember(self, totals: Cells) -> None:
        """Keep fresh totals for the next training, while they are few."""
        if self._recent is None or self._recent.size + totals.size > self._recent_limit:
            self._recent = None
        else:
            self._recent = overlay(self._recent, totals)

    def _is_checkpointed(self, words: Longs) -> Bools:
        rows = self.vocabulary.row_of[words]
        return (rows != NO_ROW) & (rows < self.header.checkpointed_rows)
