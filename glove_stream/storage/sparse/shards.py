"""A shard: a stack of runs for a range of majors. Nothing here touches the store.

The stack has a base, then ever smaller and newer runs. A run holds totals, not increments, so the
newest run with a key has its value; 0 is a deletion.
"""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Array, Bools, Bytes, Longs
from glove_stream.storage.sparse import runs
from glove_stream.storage.sparse.cells import END_OF_KEYS, NO_CELLS, Cells, make_keys
from glove_stream.storage.sparse.run_kernels import MISSING
from glove_stream.storage.sparse.runs import EVERY_KEY, Ranges, Run
from glove_stream.storage.transaction import damaged

_STRIPE_BLOCKS = 2
_GOLDEN = 0.6180339887498949


class Shard(NamedTuple):
    first_major: int
    runs: list[Run]
    part: Ranges | None = None
    """If the shard is being cut up, the keys that this part of it stands for."""

    @property
    def size(self) -> int:
        """An upper bound on the number of its cells."""
        return sum(run.size for run in self.runs)

    def read(self, ranges: Ranges = EVERY_KEY) -> Cells:
        return _without_zeros(_over(self.runs, NO_CELLS, ranges))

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
        return np.maximum(cells.values, 0, out=cells.values)

    def cut_at(self, majors: Array) -> list["Shard"]:
        """Split the shard into parts to update separately. All of them must be rewritten."""
        if not len(majors):
            return [self]
        edges = np.concatenate(([0], make_keys(majors, 0), [END_OF_KEYS])).reshape(-1, 1)
        return [self._replace(part=part) for part in pairwise(edges)]


class Rewrite(NamedTuple):
    """Replace the runs of a shard from `kept` up with `packed`, given as (first major, bytes)."""

    first_major: int
    kept: int
    height: int
    packed: list[tuple[int, Bytes]]


class Folding(NamedTuple):
    """How one batch changes the shards of one table."""

    singles: Longs
    shard_cells: int
    batch: int
    is_obsolete: Callable[[Longs], Bools] | None
    store_path: Path

    def add(self, shard: Shard, change: Cells) -> tuple[Longs, Rewrite]:
        """Add cells to a shard. Returns its rewrite, and the new totals of those cells."""
        totals = shard.values_at(change.keys)
        totals += change.values
        if totals.min(initial=0) < 0:
            raise damaged(self.store_path, "a count would fall below 0")
        return totals, self.put(shard, Cells(change.keys, totals))

    def put(self, shard: Shard, cells: Cells) -> Rewrite:
        if shard.part:
            return self.fold_fully(shard, cells)
        kept = self._runs_to_keep(shard, cells.size) if cells.size else len(shard.runs)
        if not kept:
            return self.fold_fully(shard, cells)
        cells = _over(shard.runs[kept:], cells, EVERY_KEY)
        packed = [(shard.first_major, runs.pack(cells, self.singles))] if cells.size else []
        return Rewrite(shard.first_major, kept, len(shard.runs), packed)

    def fold_fully(self, shard: Shard, cells: Cells = NO_CELLS) -> Rewrite:
        lows, highs = shard.part or EVERY_KEY
        cells = _without_zeros(_over(shard.runs, cells, (lows, highs)))
        if self.is_obsolete:
            cells = cells.part(~self.is_obsolete(cells.majors))
        packed = [
            (int(part.part(slice(1)).majors[0]), runs.pack(part, self.singles))
            for part in _split_between_majors(cells, self.shard_cells)
        ]
        height = 0 if lows[0] else len(shard.runs)  # the first part removes the old runs
        return Rewrite(shard.first_major, 0, height, packed)

    def _runs_to_keep(self, shard: Shard, incoming: int) -> int:
        """Fold each run into the one below until that one is several times larger.

        How many times varies by shard and batch. Shards therefore fold in different cycles, and
        every cycle pays about the same share of the compaction.
        """
        ratio = 1.5 + 3 * ((shard.first_major + self.batch) * _GOLDEN % 1) ** 2
        kept = len(shard.runs)
        while kept and shard.runs[kept - 1].size <= ratio * incoming:
            kept -= 1
            incoming += shard.runs[kept].size
        return kept


def _over(older: list[Run], cells: Cells, ranges: Ranges) -> Cells:
    for run in reversed(older):
        cells = runs.overlay(run.read(ranges), cells)
    return cells


def _without_zeros(cells: Cells) -> Cells:
    return cells if cells.values.all() else cells.part(cells.values != 0)


def _split_between_majors(cells: Cells, size: int) -> list[Cells]:
    parts = max(1, cells.size // size)
    middles = cells.part(np.arange(1, parts) * cells.size // parts)
    cuts = np.searchsorted(cells.keys, make_keys(middles.majors, 0)).tolist()
    spans = pairwise([0, *cuts, cells.size])
    return [cells.part(slice(start, stop)) for start, stop in spans if start < stop]
