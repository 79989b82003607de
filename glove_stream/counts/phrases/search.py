"""Finding phrases: words that stand side by side far more often than chance would have them."""

import numpy as np

from glove_stream.counts.changelog import ChangeLog
from glove_stream.counts.passages import in_batches, join
from glove_stream.counts.phrases.kernels import NO_WORD
from glove_stream.counts.phrases.known import MOST_WORDS, RECORD, Phrases
from glove_stream.counts.store import CountStore
from glove_stream.machine.arrays import Array, Ids, Longs
from glove_stream.storage.sparse.cells import Cells
from glove_stream.storage.transaction import Transaction
from glove_stream.vocabulary.rows import NO_ROW, Rows

LEAST_COUNT = 5
LEAST_SCORE = 0.39
_TOKENS_AT_ONCE = 1 << 22


def score(together: Array, first: Array, second: Array, tokens: int) -> Array:
    """Normalised pointwise mutual information: 0 by chance, and 1 for two that never part."""
    return np.log(together / first * tokens / second) / np.log((tokens + 1) / together)


class PhraseSearch:
    """For phrases of one size. Three words are a word and a phrase of two, either way round."""

    def __init__(
        self, store: CountStore, rows: Rows, txn: Transaction, size: int, min_count: int
    ) -> None:
        self._store, self._rows, self._txn = store, rows, txn
        self._size, self._least = size, max(LEAST_COUNT, min_count)
        # By row. A ready token with a space in it could spell another phrase, so it has no size.
        self._words = np.full((len(rows), MOST_WORDS), NO_WORD, np.int32)
        self._words[:, -1] = rows.ids
        self._sizes = np.array([" " not in word for word in rows.words], np.int8)
        known = rows.row_of[store.phrases.ids]
        self._words[known], self._sizes[known] = store.phrases.words, store.phrases.sizes

    def run(self) -> Array:
        """The records of the phrases that are not known yet, the most frequent first. No ids."""
        store = self._store
        found = store.workers.map(
            lambda shard: self._candidates(shard.read()), store.pairs.shards(self._txn)
        )
        first, second = np.hstack([np.empty((2, 0), np.int32), *found])
        first, second = np.append(first, second), np.append(second, first)
        records = np.zeros(len(first), RECORD)
        records["words"] = self._joined(first, second)
        # Candidates may agree, with each other or with a known phrase. Each is counted once.
        numbers, is_new = _numbered(np.vstack((store.phrases.words, records["words"])), len(first))
        distinct = np.zeros(numbers.max(initial=-1) + 1, RECORD)
        distinct[numbers] = records
        counts = np.zeros(len(distinct), np.int64)
        asked = np.unique(numbers[is_new])
        counts[asked] = self._count(Phrases(distinct[asked]))
        often = np.flatnonzero(counts[numbers] >= self._least)
        scores = self._score(counts[numbers[often]], first[often], second[often])
        np.maximum.at(distinct["score"], numbers[often], scores)
        distinct = distinct[np.argsort(-counts, kind="stable")]
        return distinct[distinct["score"] >= LEAST_SCORE]

    def _candidates(self, cells: Cells) -> Ids:
        """Pairs of rows. Their cell is at least the number of times that they stood together."""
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
        return score(together, frequencies[first], frequencies[second], self._store.totals.tokens)

    def _joined(self, first: Ids, second: Ids) -> Ids:
        both = np.hstack((self._words[first], self._words[second]))
        words = both[both != NO_WORD].reshape(-1, self._size)
        return np.pad(words, ((0, 0), (MOST_WORDS - self._size, 0)), constant_values=NO_WORD)

    def _count(self, phrases: Phrases) -> Longs:
        store, counts = self._store, np.zeros(len(phrases), np.int64)
        passages = ChangeLog(self._txn, store.totals).passages()
        for batch in in_batches(passages if phrases else (), _TOKENS_AT_ONCE):
            tokens, carried = join(batch)
            uses = phrases.find(tokens, store.workers.map)
            counts += np.bincount(uses[~carried[uses & 0xFFFFFFFF]] >> 32, minlength=len(counts))
        return counts


def _numbered(words: Ids, candidates: int) -> tuple[Longs, Array]:
    """Number the last rows, equal ones alike, and say whether each differs from all earlier."""
    words = words.astype(np.int64)
    ends = np.unique(words[:, 1] << 32 | words[:, 2], return_inverse=True)[1]
    numbers = np.unique(words[:, 0] << 32 | ends, return_inverse=True)[1]
    known, own = np.split(numbers, [len(words) - candidates])
    return own, ~np.isin(own, known)
