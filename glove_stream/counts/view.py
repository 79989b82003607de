"""All that the trainer sees of the counts: what there is, and what has changed."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from glove_stream.counts.changelog import ChangeLog
from glove_stream.counts.passages import in_batches
from glove_stream.counts.store import CountStore
from glove_stream.counts.stored import StoredDocuments
from glove_stream.machine.arrays import Bools, Floats, Ids, Longs
from glove_stream.storage.answers import Answers
from glove_stream.storage.header import Totals
from glove_stream.storage.sparse.cells import Cells
from glove_stream.storage.sparse.shards import Shard
from glove_stream.storage.transaction import Transaction
from glove_stream.text.tokens.numbered import DocumentTokens
from glove_stream.vocabulary.rows import NO_ROW, Rows


class Position(NamedTuple):
    """A point in the history of the counts."""

    batch: int = 0
    next_entry: int = 0
    tokens: int = 0
    token_churn: int = 0
    cell_churn: int = 0
    rows: int = 0

    def removed_since(self, earlier: "Position") -> int:
        """How many tokens have been subtracted between the two."""
        churn, gained = self.token_churn - earlier.token_churn, self.tokens - earlier.tokens
        return (churn - gained) // 2


class Anchors(NamedTuple):
    """The rows that have pretrained vectors."""

    rows: Longs
    vectors: Floats
    counts: Longs
    """Each row's frequency, or 0 if its word has no pairs to train on."""


def position_of(totals: Totals, rows: int) -> Position:
    churn = totals.token_churn, totals.cell_churn
    return Position(totals.batch, totals.next_entry, totals.tokens, *churn, rows)


class CountsView:
    """Read-only, and valid for the life of one transaction."""

    def __init__(self, store: CountStore, rows: Rows, txn: Transaction) -> None:
        self._store, self._rows, self._txn = store, rows, txn
        self.position = position_of(store.totals, len(rows))
        self.nonzeros, self.unit = store.totals.nonzeros, store.unit
        self.row_of: Ids = rows.row_of
        """By word id; negative for a word that has no row."""
        self.ids, self.answers = rows.ids, Answers(txn)
        self.documents = StoredDocuments(txn, store.header, store.workers)
        self.tokenizer = store.settings.tokenizer
        purged = rows.row_of[store.vocabulary.purged]
        self.purged_rows: Ids = purged[purged != NO_ROW]
        self.forgotten_entry = store.totals.forgotten_entry
        self.partners = rows.partners
        """The number of cells of each row."""
        self.trainable = store.totals.trainable
        self.is_present = rows.is_present
        self.is_phrase = rows.are_among(store.phrases.ids)
        """A mask of the rows that are phrases."""
        held = rows.row_of[rows.pretrained.ids].astype(np.int64)
        evidence = rows.frequencies[held] * (rows.partners[held] > 0)
        self.anchors = Anchors(held, rows.pretrained.vectors, evidence)

    def spellings(self, ids: Ids | Longs) -> list[str]:
        return self._store.vocabulary.spellings(self._txn, ids)

    def spelled(self, documents: list[Ids]) -> DocumentTokens:
        """Documents of word ids, without the tokens that are no word or have been forgotten."""
        ids = np.concatenate([np.empty(0, np.int32), *documents])
        distinct, tokens = np.unique(ids.clip(-1), return_inverse=True)
        words = [""] * np.count_nonzero(distinct < 0) + self.spellings(distinct[distinct >= 0])
        is_word = np.array([*map(bool, words)], np.bool_)[tokens]
        owners = np.arange(len(documents)).repeat([*map(len, documents)])
        return DocumentTokens(
            words, tokens[is_word], np.bincount(owners[is_word], minlength=len(documents))
        )

    def word_frequencies(self) -> Iterator[tuple[list[str], Longs]]:
        """Every word that has text, with or without a row, and its uses; some at a time."""
        for shard in self._store.frequencies.shards(self._txn):
            cells = shard.read()
            cells = cells.part(~np.isin(cells.majors, self._store.phrases.ids))
            yield self.spellings(cells.majors), cells.values

    def sample(self, part: int, parts: int) -> list[Callable[[], Cells]]:
        """One of `parts` disjoint samples that cover the store, as one call for each shard."""
        return [
            partial(shard.stripes, part, parts) for shard in self._store.pairs.shards(self._txn)
        ]

    def sample_from(
        self, major: int, among: float, size: float, seed: int
    ) -> tuple[list[Callable[[], Cells]], int]:
        """Sample about `size` cells from the next shards that together hold `among` cells.

        Also returns the major at which the next sample starts.
        """
        shards, held, going_on = list[Shard](), 0, 0
        for shard in self._store.pairs.shards_from(self._txn, major):
            if held >= among:
                going_on = shard.first_major
                break
            shards.append(shard)
            held += shard.size
        parts = max(1, round(held / max(1, size)))
        return [partial(shard.stripes, seed % parts, parts) for shard in shards], going_on

    def cells_from(self, major: int) -> Iterator[Cells]:
        """The cells in key order, a shard at a time, starting at or before a major."""
        return (shard.read() for shard in self._store.pairs.shards_from(self._txn, major))

    def history(self, rows: slice) -> Cells:
        """The cells of words that have just got these rows."""
        return self._store.history(self._txn, self._rows.ids[rows])

    def lost_since(self, entry: int) -> Iterator[tuple[Cells, Longs]]:
        """What has been subtracted from cells since an entry, and what is left in each."""
        store = self._store
        removed = ChangeLog(self._txn, store.totals).changed_since(entry, "removed")
        for batch in in_batches(removed, store.batch_tokens):
            for cells in store.counter(batch).slices(store.workers):
                yield cells, store.pairs.values_at(self._txn, cells.keys)

    def shares_left_since(self, entry: int) -> Floats:
        """For each row, the share of its uses that has not been subtracted since an entry."""
        left, gone = self._rows.frequencies, np.zeros(self.position.rows + 1)
        for passage in ChangeLog(self._txn, self._store.totals).changed_since(entry, "removed"):
            np.add.at(gone, self.row_of[passage.own_tokens[passage.own_tokens >= 0]], 1)
        return (left / np.maximum(1, left + gone[:-1])).astype(np.float32)

    def cells_of(self, is_wanted: Bools) -> Iterator[Cells]:
        """All the cells of some rows, a shard at a time. It reads the whole store."""
        by_id = np.append(is_wanted, False)[self.row_of]
        for cells in self.cells_from(0):
            yield cells.part(by_id[cells.majors] | by_id[cells.minors])

    def changed_since(self, entry: int) -> Iterator[Cells]:
        """The present totals of the cells that were added to or subtracted from since an entry."""
        store = self._store
        log = ChangeLog(self._txn, store.totals)
        passages = chain(log.changed_since(entry, "added"), log.changed_since(entry, "removed"))
        for batch in in_batches(passages, store.batch_tokens):
            for cells in store.counter(batch).slices(store.workers):
                yield Cells(cells.keys, store.pairs.values_at(self._txn, cells.keys))
