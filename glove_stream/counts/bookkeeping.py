"""What must stay in step as counts change: frequencies, rows, partners, mirrors, totals."""

import sys
from collections.abc import Iterable
from functools import partial
from itertools import pairwise

import numpy as np

from glove_stream.counts import merging
from glove_stream.counts.pairs import PairCounter
from glove_stream.counts.store import CountStore
from glove_stream.counts.word_counts import WordCounts
from glove_stream.machine.arrays import Array, Longs, distinct
from glove_stream.storage.answers import Answers
from glove_stream.storage.sparse.cells import NO_CELLS, Cells, make_keys
from glove_stream.storage.transaction import Transaction
from glove_stream.vocabulary.rows import NO_ROW, Rows

_HISTORIES_A_BATCH = 64


class Bookkeeping:
    def __init__(
        self, store: CountStore, rows: Rows, txn: Transaction, min_count: int, most_rows: int = 0
    ) -> None:
        self._store, self.rows, self._txn = store, rows, txn
        self._totals, self._min_count = store.totals, min_count
        self._stored_partners = rows.partners.copy()
        self._candidates = [np.empty(0, np.int64)]
        self._emptied = [np.empty(0, np.int64)]
        self._has_changed = False
        self.most_rows = most_rows
        """0 is no limit."""

    @property
    def room(self) -> int:
        """How many more rows may be assigned."""
        return max(0, self.most_rows - len(self.rows)) if self.most_rows else sys.maxsize

    def add_frequencies(self, change: Cells, sign: int) -> None:
        cells = Cells(change.keys, sign * change.values).part(change.values != 0)
        sums = self._store.frequencies.add(self._txn, cells, self._totals.batch)
        self._totals.words_seen += int(np.sum(sums == cells.values) - np.sum(sums == 0))
        rows = self.rows.row_of[cells.majors]
        self.rows.frequencies[rows[rows != NO_ROW]] = sums[rows != NO_ROW]
        self._candidates.append(cells.majors[(rows == NO_ROW) & (sums >= self._min_count)])
        self._emptied.append(cells.majors[sums == 0])
        self._has_changed = True

    def add_word_counts(self, word_counts: WordCounts, sign: int) -> None:
        self.add_frequencies(word_counts.frequencies, sign)
        self._totals.tokens += sign * word_counts.tokens
        self._totals.token_churn += word_counts.tokens

    def add_text(self, counter: PairCounter, sign: int) -> None:
        """Add or subtract all the cells of some passages."""
        store, txn, workers = self._store, self._txn, self._store.workers
        merge = partial(store.merger(txn, self.rows).count_and_merge, counter, sign)
        tasks = merging.plan(counter, store.pairs, txn, workers.size)
        self.store_merged(workers.map(merge, tasks), sign)
        for cells in counter.phrase_slices(workers):
            self.add_cells(cells, sign)

    def store_merged(self, merged: list[merging.Merged], sign: int) -> None:
        """Store merged shards. The list is emptied on the way, since LMDB keeps its own copy."""
        gains = [each.gains for each in merged]
        while merged:
            self._store.pairs.write(self._txn, merged.pop(0).rewrites)
        self._note(gains, sign)
        self._has_changed = True

    def add_cells(self, cells: Cells, sign: int) -> None:
        change = Cells(cells.keys, sign * cells.values)
        sums = self._store.pairs.add(self._txn, change, self._totals.batch)
        self._note([self._tally().note(change, sums).gains()], sign)

    def take_in(self, stored: Iterable[Cells]) -> int:
        """Count the partners in cells that are older than their rows. Returns how many."""
        tally = self._tally()
        for cells in stored:
            tally.note(cells, cells.values)
        self._note_partners(gains := tally.gains())
        return gains.nonzeros

    def frequent_words(self) -> Longs:
        """The words that are due a row, the most frequent first, as far as there is room."""
        store, totals, min_count = self._store, self._totals, self._min_count
        if totals.backlog and totals.backlog.phrases:  # they get their rows once it is counted
            return np.empty(0, np.int64)
        is_lowered = totals.min_count is None or min_count < totals.min_count
        if is_lowered or (totals.has_turned_away and self.room):
            totals.has_turned_away = False
            for cells in (shard.read() for shard in store.frequencies.shards(self._txn)):
                self._candidates.append(cells.majors[cells.values >= min_count])
        ids = distinct(np.concatenate(self._candidates))
        ids = ids[self.rows.row_of[ids] == NO_ROW]
        frequencies = store.frequencies_of(self._txn, ids)
        due = np.argsort(-frequencies, kind="stable")[: np.count_nonzero(frequencies >= min_count)]
        totals.min_count, self._candidates = min_count, self._candidates[:1]
        totals.has_turned_away |= len(due) > self.room
        return ids[due[: self.room]]

    def admit(self, ids: Array) -> None:
        """Give rows to the words that lack one, the most frequent first."""
        ids = ids[self.rows.row_of[ids] == NO_ROW]
        self.give_rows(ids[np.argsort(-self._store.frequencies_of(self._txn, ids), kind="stable")])

    def give_rows(self, ids: Array, words: list[str] | None = None) -> None:
        """Give rows to some ids. Pass `words` if known, as spellings are slow to look up."""
        store, txn = self._store, self._txn
        self.rows.cover(self._totals.word_ids)
        words = words or store.vocabulary.spellings(txn, ids)
        frequencies = store.frequencies_of(txn, ids)
        # Group by group, so that a cell between two groups is tallied with the later one.
        for some in _groups(frequencies, store.batch_tokens // _HISTORIES_A_BATCH + 1):
            self.rows.append(txn, ids[some], words[some], frequencies[some])
            self.take_in([store.history(txn, ids[some])])
            self._has_changed = True

    def drop_retired_rows(self) -> None:
        """Remove the rows whose words have no text left. Any model is invalid afterwards."""
        is_kept = ~self.rows.is_retired
        self._emptied.append(self.rows.ids[~is_kept].astype(np.int64))
        Answers(self._txn).drop_words(self.rows.ids[~is_kept])
        self.rows.keep(self._txn, is_kept)
        if phrases := self._store.phrases:
            ids = np.column_stack((phrases.ids, phrases.words))
            is_whole = ((self.rows.row_of[ids] != NO_ROW) | (ids < 0)).all(axis=1)
            self._store.set_phrases(self._txn, phrases.records[is_whole])
        self._totals.checkpointed_rows, self._has_changed = 0, True

    def finish(self) -> None:
        store, rows, totals = self._store, self.rows, self._totals
        size = max(len(rows), len(self._stored_partners))
        now, before = (
            np.pad(a, (0, size - len(a))) for a in (rows.partners, self._stored_partners)
        )
        changed = np.flatnonzero(now != before)
        store.partners.put(self._txn, Cells(make_keys(changed, 0), now[changed]), totals.batch)
        ids = distinct(np.concatenate(self._emptied))
        is_unused = (rows.row_of[ids] == NO_ROW) & (store.frequencies_of(self._txn, ids) == 0)
        store.vocabulary.free(self._txn, ids[is_unused])
        totals.rows, totals.retired_rows = len(rows), int(rows.is_retired.sum())
        totals.batch += self._has_changed

    def _tally(self) -> merging.GainsCounter:
        return merging.GainsCounter(self.rows.row_of, len(self.rows))

    def _note(self, all_gains: list[merging.Gains], sign: int) -> None:
        store, totals = self._store, self._totals
        for gains in all_gains:
            self._note_partners(gains)
            totals.nonzeros += gains.nonzeros
            totals.cell_churn += gains.cells
        keys = np.sort(np.concatenate([NO_CELLS.keys, *(gains.mirror_keys for gains in all_gains)]))
        store.mirrors.put(self._txn, Cells(keys, np.full_like(keys, sign > 0)), totals.batch)

    def _note_partners(self, gains: merging.Gains) -> None:
        rows, partners = gains.partners
        self.rows.partners[rows] += partners
        self._totals.trainable += gains.trainable


def _groups(frequencies: Longs, tokens: int) -> list[slice]:
    """Split words into runs that each account for about the given number of tokens."""
    cuts = np.flatnonzero(np.diff(np.cumsum(frequencies) // tokens)) + 1
    edges = sorted({0, *cuts.tolist(), len(frequencies)})
    return [slice(*ends) for ends in pairwise(edges)]
