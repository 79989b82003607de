"""A Bloom filter of the stored pairs. It may err towards "seen", never towards "unseen"."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from glove_stream.counts.view import CountsView, Position
from glove_stream.machine.arrays import Array, Longs
from glove_stream.machine.workers import Workers
from glove_stream.storage.sparse.cells import Cells
from glove_stream.training import checked_file, kernels, tiles

SEEN_FORMAT = 1
_BITS_PER_PAIR = 12
_GROW_BELOW_BITS = 8
_USELESS_BELOW_BITS = 5


_State = tuple[int, int, int]
"""Tells one state of the counts from any other."""


class _SeenHead(msgspec.Struct):
    format: int
    state: _State
    words: int
    set_bits: int


class _Filter(msgspec.Struct):
    bits: Longs
    set_bits: int = 0


class SeenTable:
    """A cache. It is kept on disk, regrown a few shards a cycle, and rebuilt if all else fails."""

    def __init__(self, file: Path, memory_mb: int, workers: Workers) -> None:
        self._file, self._most_bytes, self._workers = file, (memory_mb << 20) // 4, workers
        self._filter = _Filter(np.zeros(kernels.SEEN_REGIONS, np.int64))
        self._successor: _Filter | None = None
        self._next_major = 0
        self._state: _State | None = None
        """The state of the counts whose pairs the table holds."""
        self._saved_state: _State | None = None
        self._may_load = True

    @property
    def bits(self) -> Longs:
        return self._filter.bits

    @property
    def bytes_in_memory(self) -> int:
        return self.bits.nbytes if self.bits.nbytes <= self._most_bytes else 0

    def invalidate(self) -> None:
        self._state, self._saved_state, self._successor, self._may_load = None, None, None, False

    def maintain(self, counts: CountsView, since: Position, budget: int = 0) -> None:
        """Make it usable, and spend about `budget` cells on a fresh one if that is due.

        The caller will `add` the pairs that are new since a position, and then say `reach`.
        """
        usable = _state_of(since), _state_of(counts.position)
        if self._may_load:
            self._load(usable)
        # Subtracted pairs leave their two bits set, so under a window it fills up too.
        pairs = max(1, counts.trainable, self._filter.set_bits // 2)
        bits_per_pair = 64 * len(self.bits) / pairs
        if self._state not in usable or bits_per_pair < _USELESS_BELOW_BITS:
            self._rebuild(counts)
        elif bits_per_pair < _GROW_BELOW_BITS:
            self._fill_successor(counts, budget)

    def add(self, pairs: Array) -> None:
        for each in filter(None, (self._filter, self._successor) if self._state else ()):
            each.set_bits += kernels.mark_seen(each.bits, pairs)

    def reach(self, position: Position) -> None:
        self._state = self._state and _state_of(position)

    def save(self) -> None:
        """Save the table if possible. A failure costs only a rebuild."""
        if self._state is None or self._state == self._saved_state:
            return
        head = _SeenHead(SEEN_FORMAT, self._state, len(self.bits), self._filter.set_bits)
        with suppress(OSError):
            checked_file.write(self._file, head, [self.bits], sync=False)
        self._saved_state = self._state

    def _load(self, usable: tuple[_State, ...]) -> None:
        self._may_load = False
        with suppress(OSError, ValueError), open(self._file, "rb") as file:
            checked = checked_file.CheckedFile(file)
            head = msgspec.json.decode(checked.head, type=_SeenHead)
            is_whole = checked.array_bytes == 8 * head.words
            if head.format == SEEN_FORMAT and head.state in usable and is_whole:
                bits = checked.read_into(self._allocate(head.words))
                if checked.is_sound():
                    self._filter = _Filter(bits, head.set_bits)
                    self._state = self._saved_state = head.state

    def _rebuild(self, counts: CountsView) -> None:
        self.invalidate()
        self._filter = fresh = self._empty(counts)

        def mark(read: Callable[[], Cells]) -> int:
            return _mark(fresh.bits, counts, read())

        fresh.set_bits = sum(self._workers.map(mark, counts.sample(0, 1)))
        self._state = _state_of(counts.position)

    def _fill_successor(self, counts: CountsView, budget: int) -> None:
        if self._successor is None:
            self._successor, self._next_major = self._empty(counts), 0
        for cells in counts.cells_from(self._next_major):
            if budget <= 0 and cells.size:
                self._next_major = int(cells.majors[0])
                return
            self._successor.set_bits += _mark(self._successor.bits, counts, cells)
            budget -= cells.size
        self._filter, self._successor, self._saved_state = self._successor, None, None

    def _empty(self, counts: CountsView) -> _Filter:
        region_words = counts.trainable * _BITS_PER_PAIR // 64 // kernels.SEEN_REGIONS
        return _Filter(self._allocate((region_words + 16) * kernels.SEEN_REGIONS))

    def _allocate(self, words: int) -> Longs:
        if 8 * words <= self._most_bytes:
            return np.zeros(words, np.int64)
        with tempfile.TemporaryFile(dir=self._file.parent) as file:
            os.posix_fallocate(file.fileno(), 0, 8 * words)  # else a full disk means SIGBUS
            return np.asarray(np.memmap(file, np.int64, "r+", shape=(words,)))


def _mark(bits: Longs, counts: CountsView, cells: Cells) -> int:
    return kernels.mark_seen(bits, tiles.to_pairs(cells, counts.row_of, counts.unit, 0))


def _state_of(position: Position) -> _State:
    return position.batch, position.rows, position.cell_churn
