"""A Bloom filter of the stored pairs. It may err towards "seen", never towards "unseen"."""

import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from glove_stream.counts.cells import Cells
from glove_stream.counts.view import CountsView
from glove_stream.machine.arrays import Array, Longs
from glove_stream.training import kernels

_BITS_PER_PAIR = 12
_GROW_BELOW_BITS = 8
_USELESS_BELOW_BITS = 5


class SeenTable:
    """A cache: built from the store once a process, and regrown a few shards a cycle."""

    def __init__(self, spill_dir: Path, memory_mb: int) -> None:
        self._spill_dir = spill_dir
        self._memory_bytes = memory_mb << 20
        self.bits: Longs = np.zeros(kernels.SEEN_REGIONS, np.int64)
        self._is_built = False
        self._successor: Longs | None = None
        self._next_major = 0

    def add(self, pairs: Array) -> None:
        if self._is_built:
            kernels.mark_seen(self.bits, pairs)
            if self._successor is not None:
                kernels.mark_seen(self._successor, pairs)

    def invalidate(self) -> None:
        self._is_built, self._successor = False, None

    def maintain(self, counts: CountsView, convert: Callable[[Cells], Array], budget: int) -> None:
        """Make the table usable, and spend about `budget` cells on a larger one if it is due."""
        bits_per_pair = 64 * len(self.bits) / max(1, counts.nonzeros)
        if not self._is_built or bits_per_pair < _USELESS_BELOW_BITS:
            self.invalidate()
            self.bits = self._empty(counts.nonzeros)
            for pairs in counts.sample(0, 1, convert):
                kernels.mark_seen(self.bits, pairs)
            self._is_built = True
        elif bits_per_pair < _GROW_BELOW_BITS:
            self._fill_successor(counts, convert, budget)

    def rebuild(self, pairs: list[Array], nonzeros: int) -> None:
        """From all the stored pairs, where those are in memory anyway."""
        self.invalidate()
        self.bits, self._is_built = self._empty(nonzeros), True
        for some in pairs:
            self.add(some)

    def _fill_successor(
        self, counts: CountsView, convert: Callable[[Cells], Array], budget: int
    ) -> None:
        if self._successor is None:
            self._successor, self._next_major = self._empty(counts.nonzeros), 0
        for cells in counts.cells_from(self._next_major):
            if budget <= 0 and cells.size:
                self._next_major = int(cells.majors[0])
                return
            kernels.mark_seen(self._successor, convert(cells))
            budget -= cells.size
        self.bits, self._successor = self._successor, None

    def _empty(self, nonzeros: int) -> Longs:
        region_words = nonzeros * _BITS_PER_PAIR // 64 // kernels.SEEN_REGIONS
        words = (region_words + 16) * kernels.SEEN_REGIONS
        if 8 * words <= self._memory_bytes // 2:
            return np.zeros(words, np.int64)
        with tempfile.TemporaryFile(dir=self._spill_dir) as file:
            os.posix_fallocate(file.fileno(), 0, 8 * words)  # else a full disk means SIGBUS
            return np.asarray(np.memmap(file, np.int64, "r+", shape=(words,)))
