"""Token ids to sorted cells: a pure function, in slices of bounded size."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glove_stream.counts import pair_kernels
from glove_stream.counts.cells import Cells, concatenate
from glove_stream.machine.arrays import Ids, Longs
from glove_stream.machine.workers import Workers
from glove_stream.text.piece import BREAK, HOLE, count_tokens

# Fixed, not tied to the threads: slices shape the store, and the store shapes what is replayed.
_TASKS_PER_SLICE = 4
_TASK_CELLS = 1 << 21


class Passage(NamedTuple):
    """A piece in the store's word ids. Its first `carried` tokens are only context."""

    tokens: Ids
    carried: int = 0

    @property
    def own_tokens(self) -> Ids:
        return self.tokens[self.carried :]


class PairCounter:
    def __init__(
        self, passages: Sequence[Passage], word_ids: int, purged: Longs, is_flat: bool
    ) -> None:
        """All ids are below `word_ids`. The `purged` ones form no pairs.

        If `is_flat`, nor do the repeats of a word within a document.
        """
        size = 1 + sum(len(passage.tokens) + 1 for passage in passages)
        self._tokens = np.full(size, BREAK, np.int32)
        self._carried = np.zeros(size, np.bool_)
        start = 1
        for tokens, carried in passages:
            self._tokens[start : start + len(tokens)] = tokens
            self._carried[start : start + carried] = True
            start += len(tokens) + 1
        context = self._tokens[self._carried]
        self.token_count = count_tokens(self._tokens) - len(context)
        if len(purged):
            self._tokens[np.isin(self._tokens, purged, kind="table")] = HOLE
            context = self._tokens[self._carried]

        self._occurrences = _occurrences(self._tokens, word_ids)
        self.frequencies: Longs = self._occurrences.copy()
        if is_flat:
            pair_kernels.blank_repeats(self._tokens, np.full(word_ids, -1, np.int32))
            self._occurrences = _occurrences(self._tokens, word_ids)
        np.subtract.at(self.frequencies, context[context >= 0], 1)

        self._starts = np.concatenate(([0], np.cumsum(self._occurrences)))
        self._positions = np.empty(self._starts[-1], np.int32)
        pair_kernels.group_positions(
            self._tokens, self._carried, self._starts.copy(), self._positions
        )

    def slices(self, weights: Longs, workers: Workers) -> Iterator[Cells]:
        """Every cell of the passages, in key order."""
        majors = np.flatnonzero(self._occurrences)
        if not len(majors):
            return
        room = np.minimum(2 * (len(weights) - 1) * self._occurrences[majors], majors + 1)
        room_so_far = np.cumsum(room)
        step = min(_TASK_CELLS, max(1 << 16, int(room_so_far[-1]) // _TASKS_PER_SLICE + 1))
        cuts = np.flatnonzero(np.diff(room_so_far // step)) + 1
        tasks = list(zip(np.split(majors, cuts), np.split(room, cuts), strict=True))
        groups = (tasks[n : n + _TASKS_PER_SLICE] for n in range(0, len(tasks), _TASKS_PER_SLICE))
        counted = workers.map_ahead(lambda task: self._count(*task, weights), groups)
        yield from map(concatenate, counted)

    def _count(self, majors: Longs, room_by_major: Longs, weights: Longs) -> Cells:
        minors, room = int(majors[-1]) + 2, int(room_by_major.sum())
        cells = Cells(np.empty(room, np.int64), np.empty(room, np.int64))
        size = pair_kernels.count_pairs(
            self._tokens,
            self._carried,
            self._starts,
            self._positions,
            majors,
            weights,
            np.zeros(minors, np.int64),
            np.empty(minors, np.int32),
            np.zeros((minors >> 6) + 1, np.int64),
            np.zeros((minors >> 12) + 1, np.int64),
            *cells,
        )
        return cells.part(slice(size))


def _occurrences(tokens: Ids, word_ids: int) -> Longs:
    occurrences = np.zeros(word_ids + 2, np.int64)  # HOLE and BREAK index the last two
    np.add.at(occurrences, tokens, 1)
    return occurrences[:-2]
