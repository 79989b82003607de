"""What a word meant in a period, from the published vectors of the words around it there.

This is "à la carte" embedding (Khodak and others, 2018), so no model is trained for a period.
"""

from collections.abc import Iterable

import numpy as np

from glove_stream.analysis import context_kernels
from glove_stream.analysis.periods import Period
from glove_stream.counts.changelog import ChangeLog
from glove_stream.counts.passages import Passage, in_batches, join
from glove_stream.counts.store import CountStore
from glove_stream.machine.arrays import Array, Floats, Ids, Longs
from glove_stream.machine.intrinsics import LANES
from glove_stream.snapshots.reader import Snapshot
from glove_stream.snapshots.similarity import nearest_rows, unit_rows
from glove_stream.storage.transaction import Transaction
from glove_stream.text.tokens.numbered import BREAK, HOLE, renumbering

NEIGHBOURS = 10
ENOUGH_USES = 128
"""In a half. Later uses are sampled ever more thinly, since they change little."""
_TOKENS_AT_ONCE = 1 << 21
_COMMON_SHARE = 0.001
"""A neighbour that makes up this share of all text weighs half."""
_RIDGE = 1e-3


class DatedText:
    """The stored text, in the rows of a snapshot."""

    def __init__(self, store: CountStore, txn: Transaction, snapshot: Snapshot) -> None:
        self.store, self.txn, self.snapshot = store, txn, snapshot
        self.log = ChangeLog(txn, store.totals)
        ids = store.vocabulary.ids_of(txn, list(snapshot.words))
        row_of = np.full(store.totals.word_ids, HOLE, np.int32)
        row_of[ids[ids >= 0]] = np.flatnonzero(ids >= 0)
        self.row_of: Ids = renumbering(row_of)
        self.weights = (store.weights / store.unit).astype(np.float32)

        counts, self.dim = np.asarray(snapshot.counts), snapshot.vectors.shape[1]
        rarity = _COMMON_SHARE / (_COMMON_SHARE + counts / max(1, counts.sum()))
        self.vectors = np.zeros((len(counts), (self.dim // LANES + 1) * LANES), np.float32)
        """Unit vectors and then a 1, times each word's weight, so that sums carry their weight."""
        self.vectors[:, : self.dim], self.vectors[:, self.dim] = unit_rows(snapshot.vectors), 1
        self.vectors *= rarity[:, None]

    def passages(self, period: Period, subject: str = "") -> Iterable[Passage]:
        """If `subject` is a phrase, each use of it is one token."""
        entries = (entry for _, entry, _ in self.log.between(*period[1:]))
        passages = (self.log.stored(entry).without_gaps() for entry in entries)
        phrases = self.store.phrases
        (subject_id,) = self.store.vocabulary.ids_of(self.txn, [subject])
        for words in phrases.words[phrases.ids == subject_id]:
            return (_as_one_token(each, words[words >= 0], subject_id) for each in passages)
        return passages

    def mean(self, sums: Array) -> Array:
        return sums[..., : self.dim] / np.maximum(sums[..., self.dim, None], 1e-30)

    def mean_of_text(self, uses: Longs) -> Array:
        used = np.flatnonzero(uses)
        return self.mean(uses[used].astype(np.float32) @ self.vectors[used])

    def fit_map(self, means: Array, rows: Longs, uses: Longs) -> Floats:
        """The linear map that best leads from words' centred contexts to their own vectors."""
        weighted = means.T * np.log1p(uses)
        spread = weighted @ means
        spread += np.eye(self.dim) * (_RIDGE * spread.trace() / self.dim + 1e-30)
        return np.linalg.solve(spread, weighted @ unit_rows(self.snapshot.vectors[rows]))

    def neighbours(self, points: Array, rows: Iterable[int]) -> list[list[str]]:
        """In the published space. A point of zeros, from a word with no use, has none."""
        vectors, norms = np.asarray(self.snapshot.vectors), np.asarray(self.snapshot.norms)
        found = nearest_rows(vectors, norms, points, [np.array([r]) for r in rows], NEIGHBOURS)
        return [
            [self.snapshot.words[row] for row, _ in near] if point.any() else []
            for point, near in zip(points, found, strict=True)
        ]


class Contexts:
    """Sums of the vectors around some words. Documents are dealt in turn to two halves."""

    def __init__(self, text: DatedText, rows: Longs) -> None:
        self._text, self._documents = text, 0
        self._slot_of = np.full(len(text.vectors), -1, np.int32)
        self._slot_of[rows] = np.arange(len(rows))
        self.sums = np.zeros((2, len(rows), text.vectors.shape[1]), np.float32)
        self.uses = np.zeros((2, len(text.vectors)), np.int64)
        """Of every row."""
        self.tokens = 0

    def add(self, passages: Iterable[Passage]) -> "Contexts":
        for batch in in_batches(passages, _TOKENS_AT_ONCE):
            self._add(batch)
        return self

    def _add(self, passages: list[Passage]) -> None:
        text, (tokens, is_carried) = self._text, join(passages)
        rows, is_token = text.row_of[tokens], tokens != BREAK
        is_own = is_token & ~is_carried  # an earlier passage has counted the others
        is_first = np.diff(is_token, prepend=False) & is_own
        halves = (np.cumsum(is_first, dtype=np.int8) + self._documents % 2) & 1
        halves[~is_own] = -1
        self._documents += int(np.count_nonzero(is_first))
        self.tokens += int(np.count_nonzero(is_own))

        def add_half(half: int) -> None:
            given = rows, halves, half, text.vectors, text.weights, self._slot_of, ENOUGH_USES
            context_kernels.add_contexts(*given, self.sums[half], self.uses[half])

        text.store.workers.map(add_half, range(2))


def _as_one_token(passage: Passage, words: Ids, phrase_id: int) -> Passage:
    """It stands in the place of its last word, and the others become holes."""
    tokens, last = passage.tokens.copy(), len(words) - 1
    starts = np.arange(len(tokens) - last)
    for offset, word in enumerate(words):
        starts = starts[tokens[starts + offset] == word]
    tokens[starts[:, None] + np.arange(last)] = HOLE
    tokens[starts + last] = phrase_id
    return Passage(tokens, passage.carried)
