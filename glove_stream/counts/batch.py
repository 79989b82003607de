"""Writing to the store. Counts, new words and the ledger commit together or not at all."""

from typing import Self

import numpy as np

from glove_stream.counts.cells import Cells, make_keys, pair_keys
from glove_stream.counts.journal import Journal
from glove_stream.counts.ledger import Ledger, Source
from glove_stream.counts.pairs import PairCounter, Passage
from glove_stream.counts.store import CountStore
from glove_stream.counts.vocabulary import NO_ROW
from glove_stream.machine.arrays import Longs
from glove_stream.text.marks import BREAK

# A passage's own objects and ledger records weigh about as much as this many tokens.
_PASSAGE_OVERHEAD = 64


class Batch:
    """Commits when its block ends. After an error the store object must be opened anew."""

    def __init__(self, store: CountStore, min_count: int) -> None:
        self.store = store
        self._min_count = min_count
        self._begin()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self._commit()
        finally:
            self.txn.abort()

    @property
    def is_full(self) -> bool:
        return self._size >= self.store.piece_tokens

    def commit_and_go_on(self) -> None:
        self._commit()
        self._begin()

    def add(self, source: Source, passage: Passage) -> int:
        """Count a passage and return its journal entry."""
        entry = self.store.header.next_entry
        self.store.header.next_entry += 1
        self.journal.put(source.id, entry, passage)
        source.tokens += _own_tokens(passage)
        self._hold(self._added, passage)
        return entry

    def subtract(self, source: Source, entry: int) -> None:
        passage = self.journal.take(source.id, entry)
        source.tokens -= _own_tokens(passage)
        self._hold(self._subtracted, passage)

    def subtract_all(self, source: Source) -> None:
        """Take out a whole source, in bounded memory but in this one transaction."""
        for entry in self.journal.entries_of(source.id):
            self.subtract(source, entry)
            if self.is_full:
                self._merge()

    def forget_word(self, word: str) -> None:
        self._merge()
        vocabulary = self.store.vocabulary
        if (word_id := vocabulary.id_of(word)) is not None:
            row = self.store.whole_row(self.txn, word_id)
            partners = np.flatnonzero(row)
            self._add_cells(Cells(pair_keys(word_id, partners), -row[partners]))
            change = np.zeros_like(vocabulary.frequencies)
            change[word_id] = -vocabulary.frequencies[word_id]
            self._add_frequencies(change)
            self._changed = True
        vocabulary.block(self.txn, word)

    def _begin(self) -> None:
        database = self.store.database
        self.txn = database.writing()
        self.ledger = Ledger(database, self.txn, self.store.header)
        self.journal = Journal(database, self.txn)
        self._added: list[Passage] = []
        self._subtracted: list[Passage] = []
        self._size = 0
        self._changed = False

    def _hold(self, passages: list[Passage], passage: Passage) -> None:
        passages.append(passage)
        self._size += len(passage.tokens) + _PASSAGE_OVERHEAD

    def _commit(self) -> None:
        self._merge()
        self.store.header.batch += self._changed
        self.store.database.put_header(self.txn, self.store.header)
        self.txn.commit()

    def _merge(self) -> None:
        store, vocabulary = self.store, self.store.vocabulary
        vocabulary.save(self.txn)
        # Additions go first: a passage may be added and taken out in one batch.
        counters = [
            (sign, PairCounter(passages, vocabulary.blocked))
            for sign, passages in ((1, self._added), (-1, self._subtracted))
            if passages
        ]
        self._added, self._subtracted, self._size = [], [], 0
        for sign, counter in counters:
            self._add_frequencies(sign * counter.frequencies)
            store.header.tokens += sign * counter.token_count
            store.header.token_churn += counter.token_count
        admitted = vocabulary.due_for_rows(self._min_count)
        vocabulary.give_rows(self.txn, admitted)
        for sign, counter in counters:
            for cells in counter.slices(store.weights, store.workers):
                self._add_cells(cells if sign > 0 else Cells(cells.keys, -cells.values))
        self._changed |= bool(counters or len(admitted))

    def _add_frequencies(self, change: Longs) -> None:
        words = np.flatnonzero(change)
        cells = Cells(make_keys(words, 0), change[words])
        totals = self.store.frequencies.add(self.txn, cells, self.store.header.batch)
        self.store.vocabulary.frequencies[words] = totals
        self.store.header.words_seen += _net_new(cells.values, totals)

    def _add_cells(self, change: Cells) -> None:
        store, header = self.store, self.store.header
        totals = store.pairs.add(self.txn, change, header.batch)
        is_new = totals == change.values
        header.nonzeros += _net_new(change.values, totals)
        header.cell_churn += change.size
        store.remember(Cells(change.keys, totals))

        unmirrored = change.part(is_new & (store.vocabulary.row_of == NO_ROW)[change.columns])
        keys = np.sort(make_keys(unmirrored.columns, unmirrored.rows))
        store.mirrors.add(self.txn, Cells(keys, np.ones_like(keys)), header.batch)


def _net_new(change: Longs, totals: Longs) -> int:
    """How many values left zero, less how many came to it."""
    return int(np.count_nonzero(totals == change) - np.count_nonzero(totals == 0))


def _own_tokens(passage: Passage) -> int:
    return int(np.count_nonzero(passage.tokens[passage.carried :] != BREAK))
