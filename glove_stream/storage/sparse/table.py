"""A table of cells in the store, as shards. Reads and updates cost what they touch."""

import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np

from glove_stream.errors import StoreError
from glove_stream.machine.arrays import Bools, Longs
from glove_stream.machine.workers import Workers
from glove_stream.storage.sparse.cells import (
    NO_CELLS,
    RUN_NAME,
    TOP_PLACE,
    Cells,
    concatenate,
    make_keys,
)
from glove_stream.storage.sparse.runs import Run
from glove_stream.storage.sparse.shards import Folding, Rewrite, Shard
from glove_stream.storage.transaction import Transaction, damaged

SHARD_CELLS = 1 << 19

Stack = tuple[int, int]
"""A shard's first major and its number of runs."""


class Table:
    def __init__(self, name: str, singles: Longs, workers: Workers) -> None:
        self._name = name
        self.singles = singles
        self._workers = workers
        self.is_obsolete: Callable[[Longs], Bools] | None = None
        """Marks majors to drop whenever their shard is folded anyway."""
        self.shard_cells: Callable[[], int] = lambda: SHARD_CELLS
        """The size at which to cut shards, if that is to be smaller than usual."""

    def stacks(self, txn: Transaction) -> list[Stack]:
        stacks = list(self._stacks_from(txn, 0))
        if sum(height for _, height in stacks) != txn.size(self._name):
            raise self._missing(txn)
        return stacks

    def shard(self, txn: Transaction, first_major: int, height: int) -> Shard:
        packed = self.packed_runs(txn, first_major, height)
        return Shard(first_major, [Run(each, self.singles) for each in packed])

    def packed_runs(self, txn: Transaction, first_major: int, height: int) -> list[memoryview]:
        return [txn.require(self._name, RUN_NAME.pack(first_major, n)) for n in range(height)]

    def shards(self, txn: Transaction) -> Iterator[Shard]:
        return (self.shard(txn, *stack) for stack in self.stacks(txn))

    def shards_from(self, txn: Transaction, major: int) -> Iterator[Shard]:
        """Yield the shard that holds a major, and those after it."""
        return (self.shard(txn, *stack) for stack in self._stacks_from(txn, major))

    def route(self, txn: Transaction, keys: Longs) -> Iterator[tuple[Shard, slice]]:
        """Pair each shard with its share of the sorted keys. The first takes all lower ones."""
        start = 0
        while start < len(keys):  # each turn seeks past shards that have no key
            stacks, sought = self._stacks_from(txn, int(keys[start]) >> 32), start
            own: Stack | None = next(stacks, (0, 0))
            while own:
                following = next(stacks, None)
                stop = int(keys.searchsorted(following[0] << 32)) if following else len(keys)
                if stop <= start:
                    break
                yield self.shard(txn, *own), slice(start, stop)
                own, start = following, stop
            if start == sought:
                raise self._missing(txn)

    def values_at(self, txn: Transaction, keys: Longs) -> Longs:
        """The value of each of the rising `keys`; 0 where there is none."""
        found = self._workers.map(lambda job: job[0].values_at(keys[job[1]]), self.route(txn, keys))
        return np.concatenate([NO_CELLS.values, *found])

    def look_up(self, txn: Transaction, keys: Longs) -> Longs:
        """Like `values_at`, for keys in any order."""
        order, values = np.argsort(keys), np.empty_like(keys)
        values[order] = self.values_at(txn, keys[order])
        return values

    def read_majors(self, txn: Transaction, majors: Longs) -> Cells:
        """Every cell of the rising `majors`."""
        lows, highs = make_keys(majors, 0), make_keys(majors + 1, 0)

        def read(job: tuple[Shard, slice]) -> Cells:
            shard, span = job
            found = shard.read((lows[span], highs[span]))
            return Cells(found.keys.copy(), found.values.copy())  # frees the room to spare

        return concatenate(self._workers.map(read, self.route(txn, lows)))

    def add(self, txn: Transaction, change: Cells, batch: int) -> Longs:
        """Add to the values and return the new totals."""
        add, jobs = self.folding(txn, batch).add, self.route(txn, change.keys)
        results = self._workers.map(lambda job: add(job[0], change.part(job[1])), jobs)
        self.write(txn, [rewrite for _, rewrite in results])
        return np.concatenate([NO_CELLS.values, *(totals for totals, _ in results)])

    def put(self, txn: Transaction, cells: Cells, batch: int) -> None:
        """Set the values, whatever they were."""
        put, jobs = self.folding(txn, batch).put, self.route(txn, cells.keys)
        self.write(txn, self._workers.map(lambda job: put(job[0], cells.part(job[1])), jobs))

    def fold_fully(self, txn: Transaction, stacks: list[Stack]) -> None:
        shards = [self.shard(txn, *stack) for stack in stacks]
        self.write(txn, self._workers.map(self.folding(txn, 0).fold_fully, shards))

    def cut_at(self, txn: Transaction, majors: Longs) -> None:
        """Split the one shard that holds some sorted majors at those majors."""
        ((shard, _),) = self.route(txn, make_keys(majors, 0))
        self.write(txn, self._workers.map(self.folding(txn, 0).fold_fully, shard.cut_at(majors)))

    def folding(self, txn: Transaction, batch: int) -> Folding:
        size = min(SHARD_CELLS, self.shard_cells())
        return Folding(self.singles, size, batch, self.is_obsolete, txn.path)

    def write(self, txn: Transaction, rewrites: Iterable[Rewrite]) -> None:
        """Store rewritten shards, given in key order."""
        for rewrite in rewrites:
            for place in range(rewrite.kept, rewrite.height):
                txn.delete(self._name, RUN_NAME.pack(rewrite.first_major, place))
            for first_major, packed in rewrite.packed:
                txn.put(self._name, RUN_NAME.pack(first_major, rewrite.kept), packed.data)

    def _stacks_from(self, txn: Transaction, major: int) -> Iterator[Stack]:
        at_or_before = next(txn.keys_backwards(self._name, RUN_NAME.pack(major, TOP_PLACE)), b"")
        names = map(RUN_NAME.unpack, txn.keys(self._name, start=at_or_before[:-1]))
        try:
            for first_major, stack in groupby(names, itemgetter(0)):
                yield first_major, len(list(stack))
        except struct.error as error:
            raise self._missing(txn) from error

    def _missing(self, txn: Transaction) -> StoreError:
        return damaged(txn.path, f'runs of "{self._name}" are missing')
