"""A table of cells whose updates cost what they change.

Majors are cut into shards. A shard is a stack of runs: a base, then ever smaller and newer ones.
A run holds totals, not increments, so the newest run with a key has its value; 0 is a deletion.
"""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import groupby, pairwise

import numpy as np

from glove_stream.counts import runs
from glove_stream.counts.cells import END_OF_KEYS, NO_CELLS, Cells, concatenate, make_keys
from glove_stream.counts.run_kernels import MISSING
from glove_stream.counts.runs import EVERY_KEY, Ranges, Run
from glove_stream.machine.arrays import Bools, Longs
from glove_stream.machine.workers import Workers
from glove_stream.storage.transaction import Transaction, damaged

SHARD_CELLS = 1 << 17
_STRIPE_BLOCKS = 2
_RUN_NAME = struct.Struct(">IB")  # the shard's first major, the run's place in its stack
_GOLDEN = 0.6180339887498949


@dataclass
class Shard:
    first_major: int
    runs: list[Run]

    def read(self, ranges: Ranges = EVERY_KEY) -> Cells:
        newest_first = (run.read(ranges) for run in reversed(self.runs))
        cells = reduce(lambda new, old: runs.overlay(old, new), newest_first, NO_CELLS)
        return _without_zeros(cells)

    def stripes(self, part: int, parts: int) -> Cells:
        """One of `parts` interleaved samples that together hold each cell once."""
        if parts == 1:
            return self.read()
        edges = np.concatenate(
            ([0], self.runs[0].first_keys[_STRIPE_BLOCKS::_STRIPE_BLOCKS], [END_OF_KEYS])
        )
        first = (part + self.first_major) % parts
        return self.read((edges[:-1][first::parts].copy(), edges[1:][first::parts].copy()))

    def values_at(self, keys: Longs) -> Longs:
        cells = Cells(keys, np.full(len(keys), MISSING, np.int64))
        for run in reversed(self.runs):
            run.fill_missing(cells)
        return np.maximum(cells.values, 0)


@dataclass
class _Rewrite:
    """Replace the runs of a shard from `kept` up with `packed`, given as (first major, bytes)."""

    first_major: int
    kept: int
    height: int
    packed: list[tuple[int, bytes]]


class Table:
    def __init__(self, name: str, singles: Longs, workers: Workers) -> None:
        self._name = name
        self._singles = singles
        self._workers = workers
        self.is_obsolete: Callable[[Longs], Bools] | None = None
        """Marks majors to drop whenever their shard is folded anyway."""
        self.shard_cells: Callable[[], int] = lambda: SHARD_CELLS
        """The size at which to cut shards, if that is to be smaller than usual."""

    def heights(self, txn: Transaction) -> dict[int, int]:
        """Each shard's first major and number of runs."""
        starts = (_RUN_NAME.unpack(name)[0] for name in self._run_names(txn))
        return {first_major: len(list(stack)) for first_major, stack in groupby(starts)}

    def shard(self, txn: Transaction, first_major: int, height: int) -> Shard:
        names = (_RUN_NAME.pack(first_major, place) for place in range(height))
        return Shard(first_major, [Run(txn.require(self._name, n), self._singles) for n in names])

    def shards(self, txn: Transaction) -> Iterator[Shard]:
        return (self.shard(txn, *entry) for entry in self.heights(txn).items())

    def values_at(self, txn: Transaction, keys: Longs) -> Longs:
        """The value of each of the rising `keys`; 0 where there is none."""
        found = self._workers.map(
            lambda job: job[0].values_at(keys[job[1]]), self._route(txn, keys)
        )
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

        return concatenate(self._workers.map(read, self._route(txn, lows)))

    def add(self, txn: Transaction, change: Cells, batch: int) -> Longs:
        """Add to the values and return the new totals."""

        def add_to_shard(job: tuple[Shard, slice]) -> tuple[Longs, _Rewrite]:
            shard, span = job
            keys = change.keys[span]
            totals = Cells(keys, shard.values_at(keys) + change.values[span])
            if totals.values.min() < 0:
                raise damaged(txn.path, "a count would fall below 0")
            return totals.values, self._fold(
                shard, totals, _runs_to_keep(shard, totals.size, batch)
            )

        results = self._workers.map(add_to_shard, self._route(txn, change.keys))
        self._write(txn, [rewrite for _, rewrite in results])
        return np.concatenate([NO_CELLS.values, *(totals for totals, _ in results)])

    def put(self, txn: Transaction, cells: Cells, batch: int) -> None:
        """Set the values, whatever they were."""

        def put_in_shard(job: tuple[Shard, slice]) -> _Rewrite:
            shard, own = job[0], cells.part(job[1])
            return self._fold(shard, own, _runs_to_keep(shard, own.size, batch))

        self._write(txn, self._workers.map(put_in_shard, self._route(txn, cells.keys)))

    def fold_fully(self, txn: Transaction, heights: dict[int, int]) -> None:
        shards = [self.shard(txn, *entry) for entry in heights.items()]
        self._write(txn, self._workers.map(lambda shard: self._fold(shard, NO_CELLS, 0), shards))

    def _run_names(self, txn: Transaction) -> list[bytes]:
        names = list(txn.keys(self._name))
        if len(names) != txn.size(self._name) or {*map(len, names)} - {_RUN_NAME.size}:
            raise damaged(txn.path, f'runs of "{self._name}" are missing')
        return names

    def _route(self, txn: Transaction, keys: Longs) -> list[tuple[Shard, slice]]:
        """Pair each shard with its share of the rising keys. The first takes all below it too."""
        if not len(keys):
            return []
        heights = self.heights(txn) or {0: 0}
        cuts = np.searchsorted(keys, make_keys(np.array(list(heights))[1:], 0)).tolist()
        spans = pairwise([0, *cuts, len(keys)])
        return [
            (self.shard(txn, *entry), slice(start, stop))
            for entry, (start, stop) in zip(heights.items(), spans, strict=True)
            if start < stop
        ]

    def _fold(self, shard: Shard, cells: Cells, kept: int) -> _Rewrite:
        for run in reversed(shard.runs[kept:]):
            cells = runs.overlay(run.read(), cells)
        if kept:
            packed = [(shard.first_major, runs.pack(cells, self._singles))]
        else:
            cells = _without_zeros(cells)
            if self.is_obsolete:
                cells = cells.part(~self.is_obsolete(cells.majors))
            packed = [
                (int(part.part(slice(1)).majors[0]), runs.pack(part, self._singles))
                for part in _split_between_majors(cells, min(SHARD_CELLS, self.shard_cells()))
            ]
        return _Rewrite(shard.first_major, kept, len(shard.runs), packed)

    def _write(self, txn: Transaction, rewrites: list[_Rewrite]) -> None:
        for rewrite in rewrites:
            for place in range(rewrite.kept, rewrite.height):
                txn.delete(self._name, _RUN_NAME.pack(rewrite.first_major, place))
            for first_major, packed in rewrite.packed:
                txn.put(self._name, _RUN_NAME.pack(first_major, rewrite.kept), packed)


def _runs_to_keep(shard: Shard, incoming: int, batch: int) -> int:
    """Fold each run into the one below until that one is several times larger.

    How many times varies by shard and batch. Shards therefore fold in different cycles, and
    every cycle pays about the same share of the compaction.
    """
    ratio = 1.5 + 3 * ((shard.first_major + batch) * _GOLDEN % 1) ** 2
    kept = len(shard.runs)
    while kept and shard.runs[kept - 1].size <= ratio * incoming:
        kept -= 1
        incoming += shard.runs[kept].size
    return kept


def _without_zeros(cells: Cells) -> Cells:
    return cells if cells.values.all() else cells.part(cells.values != 0)


def _split_between_majors(cells: Cells, size: int) -> list[Cells]:
    parts = max(1, cells.size // size)
    middles = cells.part(np.arange(1, parts) * cells.size // parts)
    cuts = np.searchsorted(cells.keys, make_keys(middles.majors, 0)).tolist()
    spans = pairwise([0, *cuts, cells.size])
    return [cells.part(slice(start, stop)) for start, stop in spans if start < stop]
