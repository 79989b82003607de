"""Token ids to sorted cells: a pure function, in slices of bounded size."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glove_stream.counts import pair_kernels
from glove_stream.counts.cells import Cells, concatenate
from glove_stream.machine.arrays import Bools, Ids, Longs
from glove_stream.machine.workers import Workers
from glove_stream.text.marks import BREAK, HOLE

# Fixed, not tied to the threads: slices shape the store, and the store shapes what is replayed.
_TASKS_PER_SLICE = 4
_TASK_CELLS = 1 << 21


class Passage(NamedTuple):
    """A stretch of text. Its first `carried` tokens were counted before and are only context."""

    tokens: Ids
    carried: int = 0


class PairCounter:
    def __init__(self, passages: Sequence[Passage], blocked: Bools) -> None:
        """`blocked` has an entry for every word id."""
        size = 1 + sum(len(passage.tokens) + 1 for passage in passages)
        self._tokens = np.full(size, BREAK, np.int32)
        self._carried = np.zeros(size, np.bool_)
        start = 1
        for tokens, carried in passages:
            self._tokens[start : start + len(tokens)] = tokens
            self._carried[start : start + carried] = True
            start += len(tokens) + 1
        context = self._tokens[self._carried]
        self.token_count = int(np.count_nonzero(self._tokens != BREAK)) - len(context)
        if blocked.any():
            self._tokens[np.append(blocked, [False, False])[self._tokens]] = HOLE
            context = self._tokens[self._carried]

        occurrences = np.zeros(len(blocked) + 2, np.int64)  # the marks index the last two
        np.add.at(occurrences, self._tokens, 1)
        self._occurrences = occurrences[:-2]
        self.frequencies: Longs = self._occurrences.copy()
        np.subtract.at(self.frequencies, context[context >= 0], 1)

        self._starts = np.concatenate(([0], np.cumsum(self._occurrences)))
        self._positions = np.empty(self._starts[-1], np.int32)
        pair_kernels.group_positions(
            self._tokens, self._carried, self._starts.copy(), self._positions
        )

    def slices(self, weights: Longs, workers: Workers) -> Iterator[Cells]:
        """Every cell of the passages, in key order."""
        rows = np.flatnonzero(self._occurrences)
        if not len(rows):
            return
        room = np.minimum(2 * (len(weights) - 1) * self._occurrences[rows], rows + 1)
        room_so_far = np.cumsum(room)
        step = min(_TASK_CELLS, max(1 << 16, int(room_so_far[-1]) // _TASKS_PER_SLICE + 1))
        cuts = np.flatnonzero(np.diff(room_so_far // step)) + 1
        tasks = list(zip(np.split(rows, cuts), np.split(room, cuts), strict=True))
        groups = (tasks[n : n + _TASKS_PER_SLICE] for n in range(0, len(tasks), _TASKS_PER_SLICE))
        counted = workers.map_ahead(lambda task: self._count(*task, weights), groups)
        yield from map(concatenate, counted)

    def _count(self, rows: Longs, room_by_row: Longs, weights: Longs) -> Cells:
        columns, room = int(rows[-1]) + 2, int(room_by_row.sum())
        cells = Cells(np.empty(room, np.int64), np.empty(room, np.int64))
        size = pair_kernels.count_rows(
            self._tokens,
            self._carried,
            self._starts,
            self._positions,
            rows,
            weights,
            np.zeros(columns, np.int64),
            np.empty(columns, np.int32),
            np.zeros((columns >> 6) + 1, np.int64),
            np.zeros((columns >> 12) + 1, np.int64),
            *cells,
        )
        return cells.part(slice(size))
