"""Merging counted cells into the stored pairs, shard by shard.

A merge needs only its arguments, so threads and a cluster's workers run the same code.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from glove_stream.counts import pair_kernels
from glove_stream.counts.pairs import MOST_CELLS, PairCounter
from glove_stream.machine.arrays import Ids, Longs
from glove_stream.storage.sparse.cells import Cells, make_keys
from glove_stream.storage.sparse.shards import Folding, Rewrite, Shard
from glove_stream.storage.sparse.table import Table
from glove_stream.storage.transaction import Transaction

_TASKS_A_WORKER = 8
_LEAST_TASK_CELLS = 1 << 16
_MOST_TASK_CELLS = 1 << 22  # keeps the time between two chances to stop short

Task = list[tuple[Shard, slice]]
"""Shards to merge, each with the counter's numbers of the words that belong in it."""


class GainsCounter:
    """Works out how changed cells affect the totals: nonzeros, partners and mirrors."""

    def __init__(self, row_of: Ids, rows: int) -> None:
        self._row_of, self._partners = row_of, np.zeros(rows, np.int64)
        self._mirror_keys = [np.empty(0, np.int64)]
        self._cells = self._nonzeros = self._trainable = 0

    def note(self, change: Cells, totals: Longs) -> "GainsCounter":
        mirror_keys = np.empty(change.size, np.int64)
        nonzeros, trainable, mirrored = pair_kernels.tally_changes(
            *change, totals, self._row_of, self._partners, mirror_keys
        )
        self._mirror_keys.append(mirror_keys[:mirrored].copy())
        self._cells += change.size
        self._nonzeros += nonzeros
        self._trainable += trainable
        return self

    def gains(self) -> "Gains":
        rows, mirror_keys = np.flatnonzero(self._partners), np.concatenate(self._mirror_keys)
        partners = np.array([rows, self._partners[rows]], np.int32)
        return Gains(self._cells, self._nonzeros, self._trainable, partners, mirror_keys)


class Gains(NamedTuple):
    cells: int
    nonzeros: int
    trainable: int
    partners: Ids
    """Some rows, and how many partners each gains."""
    mirror_keys: Longs
    """The keys of the mirror cells that appear or vanish."""


class Merged(NamedTuple):
    rewrites: list[Rewrite]
    gains: Gains

    @property
    def bytes(self) -> int:
        runs = sum(len(run) for rewrite in self.rewrites for _, run in rewrite.packed)
        return runs + self.gains.partners.nbytes + self.gains.mirror_keys.nbytes


class Merger(NamedTuple):
    folding: Folding
    row_of: Ids
    rows: int

    def merge(self, changes: Iterable[tuple[Shard, Cells]]) -> Merged:
        tally, rewrites = GainsCounter(self.row_of, self.rows), []
        for shard, change in changes:
            totals, rewrite = self.folding.add(shard, change)
            tally.note(change, totals)
            rewrites.append(rewrite)
        return Merged(rewrites, tally.gains())

    def count_and_merge(self, counter: PairCounter, sign: int, task: Task) -> Merged:
        counted = counter.cells_of([span for _, span in task])
        changes = (cells if sign > 0 else Cells(cells.keys, -cells.values) for cells in counted)
        return self.merge(zip((shard for shard, _ in task), changes, strict=True))


def plan(counter: PairCounter, pairs: Table, txn: Transaction, workers: int) -> Iterator[Task]:
    """Split the work into tasks. Shards are cut alike for any number of workers."""
    share = counter.room[len(counter.word_ids)] // (_TASKS_A_WORKER * workers)
    most = min(_MOST_TASK_CELLS, max(_LEAST_TASK_CELLS, share))
    task: Task = []
    for shard, span in pairs.route(txn, make_keys(counter.word_ids, 0)):
        spans = counter.cut(span, MOST_CELLS)
        parts = shard.cut_at(counter.word_ids[[each.start for each in spans[1:]]])
        for part, own in zip(parts, spans, strict=True):
            task.append((part, own))
            if counter.room[own.stop] - counter.room[task[0][1].start] >= most:
                yield task
                task = []
    if task:
        yield task
