"""Token ids to sorted cells: a pure function, in slices of bounded size."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from operator import call
from typing import NamedTuple

import numpy as np

from glove_stream.counts import pair_kernels
from glove_stream.counts.passages import Passage, join
from glove_stream.counts.phrases.known import Phrases
from glove_stream.counts.word_counts import word_uses
from glove_stream.machine.arrays import Longs
from glove_stream.machine.workers import Workers
from glove_stream.storage.sparse.cells import Cells, concatenate, pair_keys, summed
from glove_stream.text.tokens.numbered import HOLE

# Fixed, not tied to the threads: slices shape the store, and the store shapes what is replayed.
_TASKS_PER_SLICE = 4
MOST_CELLS = 1 << 21
"""The most cells that one thread counts at once."""


class Pairing(NamedTuple):
    """What a store's tokens are, and how they pair."""

    weights: Longs
    is_flat: bool
    """If True, the repeats of a word within a document form no pairs."""
    word_ids: int
    """An upper bound on word ids."""
    purged: Longs
    """The ids of purged words, which form no pairs."""


class PairCounter:
    """Counts the pairs of some passages, word by word.

    It renumbers their words from 0, so that its cost does not depend on the size of the vocabulary.
    Words are numbered in the order of their ids, and phrases after them.
    """

    def __init__(self, passages: Sequence[Passage], pairing: Pairing, phrases: Phrases) -> None:
        self._weights = pairing.weights
        self._tokens, self._carried = tokens, carried = join(passages)
        if len(pairing.purged):
            tokens[np.isin(tokens, pairing.purged)] = HOLE
        # A phrase meets the words before its first and after its last.
        numbers, lasts = phrases.find(tokens)
        used, times = np.unique(numbers, return_counts=True)
        lasts = lasts[np.argsort(numbers, kind="stable")]

        self.word_ids, occurrences, _ = word_uses([tokens], pairing.word_ids)
        words, number_of = len(self.word_ids), np.empty(pairing.word_ids, np.int32)
        number_of[self.word_ids] = np.arange(words)
        pair_kernels.renumber(tokens, number_of)
        if pairing.is_flat:
            pair_kernels.blank_repeats(tokens, np.full(words, -1, np.int32), occurrences)

        self._ids = np.concatenate((self.word_ids, phrases.ids[used]), dtype=np.int32)
        self._sizes = np.concatenate((np.ones(words, np.int8), phrases.sizes[used]), dtype=np.int8)
        occurrences = np.concatenate((occurrences, times))
        self._starts = np.append(0, np.cumsum(occurrences))
        self._positions = np.empty(self._starts[-1], np.int32)
        pair_kernels.group_positions(tokens, carried, self._starts.copy(), self._positions)
        self._positions[self._starts[words] :] = np.where(carried[lasts], -lasts, lasts)
        reach, lower = 2 * (len(self._weights) - 1), np.arange(1, len(occurrences) + 1)
        self.room = np.append(0, np.cumsum(np.minimum(reach * occurrences, lower)))
        """Cumulative upper bounds: the most cells that all words before each number can have."""

    def cut(self, span: slice, most_cells: int) -> list[slice]:
        """Split the word numbers into spans that give at most about so many cells each."""
        low, high = self.room[span.start], self.room[span.stop]
        if high - low <= most_cells:
            return [span] if span.start < span.stop else []
        cuts = self.room.searchsorted(np.arange(low + most_cells, high, most_cells)).tolist()
        return [slice(*ends) for ends in pairwise(sorted({span.start, *cuts, span.stop}))]

    def counts(self) -> list[Callable[[], Cells]]:
        """Calls that can run in parallel, and together give every cell. Each is in key order."""
        return self._word_counts() + self.phrase_counts()

    def phrase_counts(self) -> list[Callable[[], Cells]]:
        spans = self._tasks(slice(len(self.word_ids), len(self._ids)))
        return [partial(self._count_phrases, span) for span in spans]

    def slices(self, workers: Workers) -> Iterator[Cells]:
        """Every cell of the passages. Each slice is in key order."""
        yield from _in_slices(self._word_counts(), workers)
        yield from self.phrase_slices(workers)

    def phrase_slices(self, workers: Workers) -> Iterator[Cells]:
        return map(summed, _in_slices(self.phrase_counts(), workers))

    def cells_of(self, spans: list[slice]) -> Iterator[Cells]:
        """Yield the cells of each span of numbers. Each result overwrites the last one's buffer."""
        minors = max(span.stop for span in spans) + 1
        room = max(self.room[span.stop] - self.room[span.start] for span in spans)
        cells = Cells(np.empty(room, np.int64), np.empty(room, np.int64))
        text = self._tokens, self._carried, self._positions, self._starts, self._sizes, self._ids
        sums, touched = np.zeros(minors, np.int64), np.empty(minors, np.int32)
        bitmaps = np.zeros((minors >> 6) + 1, np.int64), np.zeros((minors >> 12) + 1, np.int64)
        for span in spans:
            size = pair_kernels.count_pairs(
                *text, span.start, span.stop, self._weights, sums, touched, *bitmaps, *cells
            )
            yield cells.part(slice(size))

    def _word_counts(self) -> list[Callable[[], Cells]]:
        return [partial(self._count, span) for span in self._tasks(slice(0, len(self.word_ids)))]

    def _tasks(self, span: slice) -> list[slice]:
        room = int(self.room[span.stop] - self.room[span.start])
        return self.cut(span, min(MOST_CELLS, max(1 << 16, room // _TASKS_PER_SLICE + 1)))

    def _count(self, span: slice) -> Cells:
        return next(self.cells_of([span]))

    def _count_phrases(self, span: slice) -> Cells:
        cells = self._count(span)
        return summed(Cells(pair_keys(cells.majors, cells.minors), cells.values))


def _in_slices(counts: list[Callable[[], Cells]], workers: Workers) -> Iterator[Cells]:
    for first in range(0, len(counts), _TASKS_PER_SLICE):
        yield concatenate(workers.map(call, counts[first : first + _TASKS_PER_SLICE]))
