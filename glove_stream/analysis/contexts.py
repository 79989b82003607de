"""What a word meant in a period, from the published vectors of the words around it there.

This is "à la carte" embedding (Khodak and others, 2018), so no model is trained for a period.
"""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from glove_stream.analysis import context_kernels
from glove_stream.analysis.evidence import Tally
from glove_stream.analysis.selection import Selection, Selector
from glove_stream.counts.passages import Passage, in_batches, join
from glove_stream.counts.store import CountStore
from glove_stream.machine.arrays import Array, Bools, Floats, Ids, Longs
from glove_stream.machine.intrinsics import LANES
from glove_stream.snapshots.reader import Snapshot
from glove_stream.snapshots.similarity import nearest_rows, unit_rows
from glove_stream.storage.transaction import Transaction
from glove_stream.text.tokens.numbered import BREAK, HOLE, renumbering

NEIGHBOURS = 10
ENOUGH_USES = 128
"""Uses in one half that are all taken. Later ones are sampled ever more thinly."""
MOST_USES = 3
"""Uses of a word taken from one document, so that no document decides what the word means."""
_TOKENS_AT_ONCE = 1 << 21
_COMMON_SHARE = 0.001
"""A neighbour that makes up this share of all text weighs half."""
_RIDGE = 1e-3


class DatedText:
    """The stored text, in the rows of a snapshot."""

    def __init__(
        self, store: CountStore, txn: Transaction, selector: Selector, snapshot: Snapshot
    ) -> None:
        self.store, self.txn, self.snapshot = store, txn, snapshot
        self.selector = selector
        ids = store.vocabulary.ids_of(txn, list(snapshot.words))
        row_of = np.full(store.totals.word_ids, HOLE, np.int32)
        row_of[ids[ids >= 0]] = np.flatnonzero(ids >= 0)
        self.row_of: Ids = renumbering(row_of)
        self._is_word = ~np.isin(ids, store.phrases.ids)
        self.weights = (store.weights / store.unit).astype(np.float32)

        counts, self.dim = np.asarray(snapshot.counts), snapshot.vectors.shape[1]
        rarity = _COMMON_SHARE / (_COMMON_SHARE + counts / max(1, counts.sum()))
        self.vectors = np.zeros((len(counts), (self.dim // LANES + 1) * LANES), np.float32)
        """Unit vectors and then a 1, times each word's weight, so that sums carry their weight."""
        self.vectors[:, : self.dim], self.vectors[:, self.dim] = unit_rows(snapshot.vectors), 1
        self.vectors *= rarity[:, None]

    def uses_in(self, tokens: Ids, is_own: Bools) -> Iterator[tuple[Ids, Longs, Longs]]:
        """Find the uses of words, then of phrases: the row, first place and last place of each."""
        places = np.flatnonzero(is_own & (self.row_of[tokens] >= 0))
        yield self.row_of[tokens[places]], places, places
        if phrases := self.store.phrases:
            numbers, lasts = phrases.find(tokens, self.store.workers.map)
            rows = self.row_of[phrases.ids[numbers]]
            known = is_own[lasts] & (rows >= 0)
            yield rows[known], (lasts - phrases.sizes[numbers] + 1)[known], lasts[known]

    def sums_around(self, ids: Ids) -> Array:
        """Sum the vectors around each use. The ids on either side are given nearest first."""
        rows = self.row_of[ids[..., : len(self.weights) - 1]]
        weights = self.weights[1 : 1 + rows.shape[-1]] * (rows >= 0)
        return np.einsum("usd,usdk->uk", weights, self.vectors[rows.clip(0)])

    def mean(self, sums: Array) -> Array:
        return sums[..., : self.dim] / np.maximum(sums[..., self.dim, None], 1e-30)

    def centred(self, sums: Array, centre: Array) -> Array:
        """Each row's mean less the centre. A word with no use stays at zero."""
        return (self.mean(sums) - centre) * sums.any(axis=1, keepdims=True)

    def mean_of_text(self, uses: Array) -> Array:
        used = np.flatnonzero(uses * self._is_word)
        return self.mean(uses[used].astype(np.float32) @ self.vectors[used])

    def fit_map(self, means: Array, rows: Longs, uses: Array) -> Floats:
        """The linear map that best leads from words' centred contexts to their own vectors."""
        weighted = means.T * np.log1p(uses)
        spread = weighted @ means
        spread += np.eye(self.dim) * (_RIDGE * spread.trace() / self.dim + 1e-30)
        return np.linalg.solve(spread, weighted @ unit_rows(self.snapshot.vectors[rows]))

    def neighbours(self, points: Array, rows: Iterable[int]) -> list[list[str]]:
        """The nearest words in the published space. A zero point, from an unused word, has none."""
        vectors, norms = np.asarray(self.snapshot.vectors), np.asarray(self.snapshot.norms)
        found = nearest_rows(vectors, norms, points, [np.array([r]) for r in rows], NEIGHBOURS)
        return [
            [self.snapshot.words[row] for row, _ in near] if point.any() else []
            for point, near in zip(points, found, strict=True)
        ]


class Contexts:
    """Sums of the vectors around some words. Documents alternate between two halves."""

    def __init__(self, text: DatedText, rows: Longs) -> None:
        self._text, self._documents = text, 0
        self._slot_of = np.full(len(text.vectors), -1, np.int32)
        self._slot_of[rows] = np.arange(len(rows))
        self._last_seen = np.full((len(text.vectors), 2), -1, np.int64)
        self.sums = np.zeros((2, len(rows), text.vectors.shape[1]), np.float32)
        self.uses = np.zeros((2, len(text.vectors)), np.int64)
        """The uses of every row, with at most MOST_USES from one document."""
        self.restart_tally()

    def restart_tally(self) -> None:
        self.tally = Tally(np.zeros((len(self._slot_of), 4)), np.zeros(4))
        """Document statistics for every row."""

    def add(self, chosen: Selection) -> "Contexts":
        passages = (passage for _, passage in self._text.selector.passages(chosen))
        for batch in in_batches(passages, _TOKENS_AT_ONCE):
            self._add(batch)
        return self

    def _add(self, passages: list[Passage]) -> None:
        text, (tokens, is_carried) = self._text, join(passages)
        rows, is_token = text.row_of[tokens], tokens != BREAK
        is_own = is_token & ~is_carried  # an earlier passage has counted the others
        numbers = np.cumsum(np.diff(is_token, prepend=False) & is_own)
        sizes = np.bincount(numbers[is_own], minlength=numbers[-1] + 1)
        self.tally.text[:] += sizes.sum(), numbers[-1], *[np.square(sizes).sum()] * 2
        for subjects, firsts, lasts in text.uses_in(tokens, is_own):
            documents, is_first = numbers[lasts] + self._documents, np.empty(len(lasts), np.bool_)
            counted = self._last_seen, MOST_USES, self.tally.words, is_first
            context_kernels.tally_uses(subjects, documents, sizes[numbers[lasts]], *counted)
            halves = [is_first & (documents % 2 == half) for half in range(2)]
            tasks = [(n, subjects[own], firsts[own], lasts[own]) for n, own in enumerate(halves)]
            text.store.workers.map(partial(self._add_half, rows), tasks)
        self._documents += int(numbers[-1])

    def _add_half(self, rows: Ids, task: tuple[int, Ids, Longs, Longs]) -> None:
        text, (half, subjects, firsts, lasts) = self._text, task
        given = text.vectors, text.weights, self._slot_of, ENOUGH_USES
        near = 2 * len(text.weights) + 3
        context = np.empty(text.vectors.shape[1], np.float32)
        room = context, np.empty(near, np.int64), np.empty(near, np.float32)
        context_kernels.add_contexts(
            rows, subjects, firsts, lasts, *given, self.sums[half], self.uses[half], *room
        )
