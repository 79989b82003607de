"""What must stay in step as counts change: frequencies, rows, partners, mirrors, the header."""

import sys

import numpy as np

from glove_stream.counts import pair_kernels
from glove_stream.counts.cells import Cells, make_keys
from glove_stream.counts.rows import NO_ROW, Rows
from glove_stream.counts.store import CountStore
from glove_stream.machine.arrays import Array, Longs
from glove_stream.storage.transaction import Transaction

_WORDS_AT_ONCE = 8192


class Totals:
    def __init__(self, store: CountStore, rows: Rows, txn: Transaction, min_count: int) -> None:
        self._store, self._rows, self._txn = store, rows, txn
        self._header, self._min_count = store.header, min_count
        self._stored_partners = rows.partners.copy()
        self._candidates = [np.empty(0, np.int64)]
        self._emptied = [np.empty(0, np.int64)]
        self._has_changed = False
        self.most_rows = 0
        """0 is no limit."""

    @property
    def room(self) -> int:
        """How many more rows may be given out."""
        return max(0, self.most_rows - len(self._rows)) if self.most_rows else sys.maxsize

    def add_frequencies(self, ids: Longs, change: Longs) -> None:
        """`ids` rise."""
        cells = Cells(make_keys(ids, 0), change).part(change != 0)
        totals = self._store.frequencies.add(self._txn, cells, self._header.batch)
        self._header.words_seen += int(np.sum(totals == cells.values) - np.sum(totals == 0))
        rows = self._rows.row_of[cells.majors]
        self._rows.frequencies[rows[rows != NO_ROW]] = totals[rows != NO_ROW]
        self._candidates.append(cells.majors[(rows == NO_ROW) & (totals >= self._min_count)])
        self._emptied.append(cells.majors[totals == 0])
        self._has_changed = True

    def add_cells(self, change: Cells) -> Longs:
        """Its values have one sign. Returns the new totals."""
        store, header = self._store, self._header
        store.last_addition = None
        totals = store.pairs.add(self._txn, change, header.batch)
        nonzeros, mirror_keys = self.tally(change, totals)
        header.nonzeros += nonzeros
        header.cell_churn += change.size
        mirrors = Cells(np.sort(mirror_keys), np.full_like(mirror_keys, nonzeros > 0))
        store.mirrors.put(self._txn, mirrors, header.batch)
        return totals

    def tally(self, change: Cells, totals: Longs) -> tuple[int, Longs]:
        """Keep the partners in step. Return the gain in nonzeros, and the mirrors to change."""
        mirror_keys = np.empty(change.size, np.int64)
        nonzeros, trainable, mirrored = pair_kernels.tally_changes(
            *change, totals, self._rows.row_of, self._rows.partners, mirror_keys
        )
        self._header.trainable += trainable
        return nonzeros, mirror_keys[:mirrored]

    def frequent_words(self) -> Longs:
        """Those that have reached `min_count` and have no row, as far as there is room for them.

        The most frequent comes first.
        """
        store, header, min_count = self._store, self._header, self._min_count
        is_lowered = header.min_count is None or min_count < header.min_count
        if is_lowered or (header.has_turned_away and self.room):
            header.has_turned_away = False
            for cells in (shard.read() for shard in store.frequencies.shards(self._txn)):
                self._candidates.append(cells.majors[cells.values >= min_count])
        ids = np.unique(np.concatenate(self._candidates))
        ids = ids[self._rows.row_of[ids] == NO_ROW]
        frequencies = store.frequencies_of(self._txn, ids)
        due = np.argsort(-frequencies, kind="stable")[: np.count_nonzero(frequencies >= min_count)]
        header.min_count, self._candidates = min_count, self._candidates[:1]
        header.has_turned_away |= len(due) > self.room
        return ids[due[: self.room]]

    def give_rows(self, ids: Array, words: list[str] | None = None) -> None:
        """Without their `words`, the spellings are read from all over the store."""
        store, txn = self._store, self._txn
        self._rows.cover(self._header.word_ids)
        words = words or store.vocabulary.spellings(txn, ids)
        frequencies = store.frequencies_of(txn, ids)
        for first in range(0, len(ids), _WORDS_AT_ONCE):
            # Group by group, so that a cell between two groups is tallied with the later one.
            some = slice(first, first + _WORDS_AT_ONCE)
            self._rows.append(txn, ids[some], words[some], frequencies[some])
            history = store.history(txn, ids[some])
            self.tally(history, history.values)
            self._has_changed = True

    def drop_retired_rows(self) -> None:
        """Close up the rows whose words have no text left. No model fits the store after this."""
        is_kept = ~self._rows.is_retired
        self._emptied.append(self._rows.ids[~is_kept].astype(np.int64))
        self._rows.keep(self._txn, is_kept)
        if phrases := self._store.phrases:
            ids = np.column_stack((phrases.ids, phrases.words))
            is_whole = ((self._rows.row_of[ids] != NO_ROW) | (ids < 0)).all(axis=1)
            self._store.set_phrases(self._txn, phrases.records[is_whole])
        self._header.checkpointed_rows, self._has_changed = 0, True

    def finish(self) -> None:
        store, rows, header = self._store, self._rows, self._header
        size = max(len(rows), len(self._stored_partners))
        now, before = (
            np.pad(a, (0, size - len(a))) for a in (rows.partners, self._stored_partners)
        )
        changed = np.flatnonzero(now != before)
        store.partners.put(self._txn, Cells(make_keys(changed, 0), now[changed]), header.batch)
        ids = np.unique(np.concatenate(self._emptied))
        is_unused = (rows.row_of[ids] == NO_ROW) & (store.frequencies_of(self._txn, ids) == 0)
        store.vocabulary.free(self._txn, ids[is_unused])
        header.rows, header.retired_rows = len(rows), int(rows.is_retired.sum())
        header.batch += self._has_changed
