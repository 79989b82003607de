"""Finding phrases: words that stand side by side far more often than chance would have them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from glove_stream.counts.changelog import ChangeLog
from glove_stream.counts.editor import CountsEditor
from glove_stream.counts.passages import in_batches, join
from glove_stream.counts.phrases import terms
from glove_stream.counts.phrases.kernels import NO_WORD
from glove_stream.counts.phrases.known import MOST_WORDS, NO_PHRASES, RECORD, Phrases
from glove_stream.counts.phrases.terms import LEAST_SCORE
from glove_stream.counts.store import CountStore
from glove_stream.machine.arrays import Array, Bools, Ids, Longs
from glove_stream.machine.tracking import Tracker
from glove_stream.storage.sparse.cells import Cells
from glove_stream.storage.transaction import Transaction
from glove_stream.vocabulary.rows import NO_ROW, Rows

LEAST_COUNT = 5
_TOKENS_AT_ONCE = 1 << 22


class Found(NamedTuple):
    records: Array
    """The new phrases, without ids yet, the most frequent first."""
    uses: Longs
    leads: Array
    """Candidates for phrases that are one word longer, with their scores."""


class PhraseSearch:
    """A search for phrases of one size.

    Three words are a word and a phrase of two, either way round. They may also be two words that
    made no phrase, with their usual neighbour.
    """

    def __init__(
        self,
        store: CountStore,
        rows: Rows,
        txn: Transaction,
        size: int,
        min_count: int,
        companies: Array | None,
    ) -> None:
        """`companies` can be reused from the search for shorter phrases. See `terms.company`."""
        self.companies = companies
        self._store, self._rows, self._txn = store, rows, txn
        self._size, self._least = size, max(LEAST_COUNT, min_count)
        # By row. A ready token with a space in it could spell another phrase, so it has no size.
        self._words = np.full((len(rows), MOST_WORDS), NO_WORD, np.int32)
        self._words[:, -1] = rows.ids
        self._sizes = np.array([" " not in word for word in rows.words], np.int8)
        known = rows.row_of[store.phrases.ids]
        self._words[known], self._sizes[known] = store.phrases.words, store.phrases.sizes

    def run(self, leads: Array) -> Found:
        records, counts, leaders = self._frequent(leads)
        if not len(records):
            return Found(records, counts, records)
        mapper, tokens = self._store.workers.map, self._store.totals.tokens
        beside = terms.count_neighbours(Phrases(records), leaders, self._text, mapper)
        frequencies = self._frequencies(beside.ids)
        is_bound = beside.counts >= terms.FRAGMENT_SHARE * counts[:, None]
        is_fragment = (is_bound & (frequencies < terms.FUNCTION_SHARE * tokens)).any(axis=1)
        is_term = ~is_fragment & (records["score"] >= self._least_scores(records["words"]))
        order = np.argsort(-counts, kind="stable")
        is_lead = (2 * beside.counts > counts[:, None]) & (beside.counts >= self._least)
        places, sides = np.nonzero(is_lead & (frequencies > 0) & (self._size < MOST_WORDS))
        longer, pairs = np.zeros(len(places), RECORD), records["words"][places, 1:]
        added = beside.ids[places, sides][:, None]
        longer["words"] = np.where(
            sides[:, None], np.hstack((pairs, added)), np.hstack((added, pairs))
        )
        parts = counts[places], frequencies[places, sides]
        longer["score"] = terms.score(beside.counts[places, sides], *parts, tokens)
        order = order[is_term[order]]
        return Found(records[order], counts[order], longer)

    def _frequent(self, leads: Array) -> tuple[Array, Longs, Ids]:
        """The new candidates that reach the least count and score, with their counts and votes."""
        store = self._store
        found = store.workers.map(
            lambda shard: self._candidates(shard.read()), store.pairs.shards(self._txn)
        )
        first, second = np.hstack([np.empty((2, 0), np.int32), *found])
        first, second = np.append(first, second), np.append(second, first)
        records = np.append(np.zeros(len(first), RECORD), leads)
        records["words"][: len(first)] = self._joined(first, second)
        # Candidates may agree, with each other or with a known phrase. Each is counted once.
        numbers, is_new = _numbered(
            np.vstack((store.phrases.words, records["words"])), len(records)
        )
        _, places, kinds = np.unique(numbers, return_index=True, return_inverse=True)
        distinct = np.zeros(len(places), RECORD)
        distinct["words"] = records["words"][places]
        counts, leaders = terms.count_and_vote(Phrases(distinct), self._text, store.workers.map)
        counts *= is_new[places]
        often = np.flatnonzero(counts[kinds[: len(first)]] >= self._least)
        records["score"][often] = self._score(counts[kinds[often]], first[often], second[often])
        np.maximum.at(distinct["score"], kinds, records["score"])
        is_kept = (counts >= self._least) & (distinct["score"] >= LEAST_SCORE)
        return distinct[is_kept], counts[is_kept], leaders[is_kept]

    def _least_scores(self, words: Ids) -> Array:
        frequencies = np.zeros(len(self._rows.row_of), np.int64)
        frequencies[self._rows.ids] = self._rows.frequencies
        shares = frequencies / max(self._store.totals.tokens, terms.LEAST_TOKENS)
        if self.companies is None:
            self.companies = terms.company(frequencies, self._text)
        return terms.least_score(self._size, words[:, [-self._size, -1]], shares, self.companies)

    def _frequencies(self, ids: Ids) -> Longs:
        """The frequency of each id, or 0 if it cannot be a part of a phrase."""
        rows = self._rows.of_phrase_words(ids)
        return np.where((rows >= 0) & (self._sizes[rows] == 1), self._rows.frequencies[rows], 0)

    def _candidates(self, cells: Cells) -> Ids:
        """Pairs of rows that may be phrases. Their cell bounds how often they were adjacent."""
        cells = cells.part(np.flatnonzero(cells.values >= self._least * self._store.unit))
        pairs = self._rows.row_of[np.array([cells.majors, cells.minors])]
        have_rows = (pairs != NO_ROW).all(axis=0)
        pairs, cells = pairs[:, have_rows], cells.part(have_rows)
        sizes = self._sizes[pairs]
        is_fit = sizes.all(axis=0) & (sizes.sum(axis=0) == self._size)
        pairs, most = pairs[:, is_fit], cells.values[is_fit] // self._store.unit
        most = np.minimum(most, self._rows.frequencies[pairs].min(axis=0))
        return pairs[:, self._score(most, *pairs) >= LEAST_SCORE]

    def _score(self, together: Longs, first: Ids, second: Ids) -> Array:
        frequencies = self._rows.frequencies
        return terms.score(
            together, frequencies[first], frequencies[second], self._store.totals.tokens
        )

    def _joined(self, first: Ids, second: Ids) -> Ids:
        both = np.hstack((self._words[first], self._words[second]))
        words = both[both != NO_WORD].reshape(-1, self._size)
        return np.pad(words, ((0, 0), (MOST_WORDS - self._size, 0)), constant_values=NO_WORD)

    def _text(self) -> Iterator[tuple[Ids, Bools]]:
        passages = ChangeLog(self._txn, self._store.totals).passages()
        for batch in in_batches(passages, _TOKENS_AT_ONCE):
            self._store.workers.beat()
            yield join(batch)


def _numbered(words: Ids, candidates: int) -> tuple[Longs, Array]:
    """Number the last rows so that equal rows share a number, and mark those that are new."""
    words = words.astype(np.int64)
    ends = np.unique(words[:, 1] << 32 | words[:, 2], return_inverse=True)[1]
    numbers = np.unique(words[:, 0] << 32 | ends, return_inverse=True)[1]
    known, own = np.split(numbers, [len(words) - candidates])
    return own, ~np.isin(own, known)


def find_phrases(counts: CountsEditor, min_count: int, most_rows: int, tracker: Tracker) -> None:
    """Search without writing. The pairs of the phrases found are counted later, as a backlog."""
    leads, companies = NO_PHRASES.records, None
    for size in range(2, MOST_WORDS + 1):
        if 0 < most_rows <= len(counts.rows):
            break
        tracker.report("finding phrases", (size - 2) / (MOST_WORDS - 1))
        with counts.database.reading() as txn:
            search = PhraseSearch(counts.store, counts.rows, txn, size, min_count, companies)
            found = search.run(leads)
        leads, companies = found.leads, search.companies
        if len(found.records):
            with counts.batch(min_count, most_rows) as batch:
                batch.words.add_phrases(found.records, found.uses)
            counts.count_backlog()
    counts.totals.searched_churn = counts.totals.token_churn
    counts.save_header()
