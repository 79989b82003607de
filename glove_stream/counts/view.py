"""All that the trainer sees of the counts: what there is, and what has changed."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from glove_stream.counts.cells import Cells
from glove_stream.counts.changelog import ChangeLog, in_batches
from glove_stream.counts.rows import NO_ROW, Rows
from glove_stream.counts.store import CountStore
from glove_stream.machine.arrays import Floats, Ids, Longs
from glove_stream.storage.header import Header
from glove_stream.storage.transaction import Transaction

Result = TypeVar("Result")

_SHARDS_AT_ONCE = 32
"""For a pass over all cells. A small sample takes several times as many."""


class Position(NamedTuple):
    """How far the counts have come."""

    batch: int = 0
    next_entry: int = 0
    tokens: int = 0
    token_churn: int = 0
    cell_churn: int = 0
    rows: int = 0


class Anchors(NamedTuple):
    """The rows that have pretrained vectors."""

    rows: Longs
    vectors: Floats
    counts: Longs
    """0 for a word that has no pairs to train on."""


def position_of(header: Header, rows: int) -> Position:
    churn = header.token_churn, header.cell_churn
    return Position(header.batch, header.next_entry, header.tokens, *churn, rows)


class CountsView:
    """Read-only, and valid for the life of one transaction."""

    def __init__(self, store: CountStore, rows: Rows, txn: Transaction) -> None:
        self._store, self._rows, self._txn = store, rows, txn
        self.position = position_of(store.header, len(rows))
        self.nonzeros, self.unit = store.header.nonzeros, store.unit
        self.row_of: Ids = rows.row_of
        """By word id; negative for a word that has no row."""
        purged = rows.row_of[store.vocabulary.purged]
        self.purged_rows: Ids = purged[purged != NO_ROW]
        self.trainable = store.header.trainable
        self.is_phrase = rows.are_among(store.phrases.ids) if store.phrases else None
        """By row."""
        held = rows.row_of[rows.pretrained.ids].astype(np.int64)
        evidence = rows.frequencies[held] * (rows.partners[held] > 0)
        self.anchors = Anchors(held, rows.pretrained.vectors, evidence)

    def sample(self, part: int, parts: int, convert: Callable[[Cells], Result]) -> Iterator[Result]:
        """One of `parts` even samples that together are the store, converted shard by shard."""
        pairs, workers = self._store.pairs, self._store.workers
        heights = list(pairs.heights(self._txn).items())
        step = _SHARDS_AT_ONCE * min(parts, 8)
        for first in range(0, len(heights), step):
            some = [pairs.shard(self._txn, *each) for each in heights[first : first + step]]
            yield from workers.map(lambda shard: convert(shard.stripes(part, parts)), some)

    def cells_from(self, major: int) -> Iterator[Cells]:
        """The cells in key order, a shard at a time, starting at or before a major."""
        pairs = self._store.pairs
        heights = pairs.heights(self._txn)
        start = max((first for first in heights if first <= major), default=0)
        for first, height in heights.items():
            if first >= start:
                yield pairs.shard(self._txn, first, height).read()

    def history(self, rows: slice) -> Cells:
        """The cells of words that have just got these rows."""
        return self._store.history(self._txn, self._rows.ids[rows])

    def changed_since(self, entry: int) -> Iterator[Cells]:
        """The present totals of the cells that were added to or subtracted from since an entry."""
        store = self._store
        if store.last_addition and store.last_addition[0] == entry:  # it spares the recount
            yield from store.last_addition[1]
            return
        passages = ChangeLog(self._txn, store.header).changed_since(entry)
        for batch in in_batches(passages, store.batch_tokens):
            for cells in store.counter(batch).slices(store.weights, store.workers):
                yield Cells(cells.keys, store.pairs.values_at(self._txn, cells.keys))
