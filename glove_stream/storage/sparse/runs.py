"""A run: sorted cells packed into one LMDB value, searchable where it lies."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Bytes, Ids, Longs
from glove_stream.storage.sparse import run_kernels
from glove_stream.storage.sparse.cells import (
    BLOCK_CELLS,
    END_OF_KEYS,
    NO_CELLS,
    RUN_HEADER,
    Cells,
    concatenate,
)

_MAX_CELL_BYTES = 18
_LIKE_SIZE = 1.25

Ranges = tuple[Longs, Longs]
EVERY_KEY: Ranges = (np.array([0], np.int64), np.array([END_OF_KEYS], np.int64))


def pack(cells: Cells, singles: Longs) -> Bytes:
    """`singles` lists the commonest values, which take one byte each."""
    blocks = -(-cells.size // BLOCK_CELLS)
    first_keys, offsets = np.empty(blocks, np.int64), np.empty(blocks, np.int32)
    data = np.empty(cells.size * _MAX_CELL_BYTES + 1, np.uint8)
    used = run_kernels.pack(*cells, singles, first_keys, offsets, data)
    head = np.frombuffer(RUN_HEADER.pack(cells.size), np.uint8)
    return np.concatenate((head, first_keys.view(np.uint8), offsets.view(np.uint8), data[:used]))


def overlay(old: Cells, new: Cells) -> Cells:
    return _merged(run_kernels.overlay, old, new)


def add_up(parts: Iterable[Cells]) -> Cells:
    """Sum sorted parts. Those of like size are merged first, so each cell is copied few times."""
    stack: list[Cells] = []
    for cells in _in_chains(parts):
        while stack and stack[-1].size <= _LIKE_SIZE * cells.size:
            cells = _merged(run_kernels.add, stack.pop(), cells)
        stack.append(cells)
    return reduce(lambda sums, cells: _merged(run_kernels.add, cells, sums), stack[::-1], NO_CELLS)


def _in_chains(parts: Iterable[Cells]) -> Iterator[Cells]:
    """Concatenate the parts that follow one another in key order, which need no merging."""
    chain: list[Cells] = []
    for cells in (each for each in parts if each.size):
        if chain and cells.keys[0] <= chain[-1].keys[-1]:
            yield concatenate(chain)
            chain = []
        chain.append(cells)
    yield concatenate(chain)


def _merged(kernel: Callable[..., int], old: Cells, new: Cells) -> Cells:
    if not old.size or not new.size:
        return old if old.size else new
    room = old.size + new.size
    merged = Cells(np.empty(room, np.int64), np.empty(room, np.int64))
    return merged.part(slice(kernel(*old, *new, *merged)))


class _Body(NamedTuple):
    size: int
    first_keys: Longs
    offsets: Ids
    data: Bytes


class Run:
    """A view of a packed run. It is valid only until the transaction's next write."""

    def __init__(self, packed: bytes | memoryview, singles: Longs) -> None:
        self._singles, self._body = singles, _open(packed)

    @property
    def size(self) -> int:
        return self._body.size

    @property
    def first_keys(self) -> Longs:
        return self._body.first_keys

    def read(self, ranges: Ranges = EVERY_KEY) -> Cells:
        cells = Cells(np.empty(self.size, np.int64), np.empty(self.size, np.int64))
        found = run_kernels.unpack_ranges(*self._body, self._singles, *ranges, *cells)
        return cells.part(slice(found))

    def fill_missing(self, cells: Cells) -> None:
        run_kernels.look_up(*self._body, self._singles, *cells)


def _open(packed: bytes | memoryview) -> _Body:
    (size,) = RUN_HEADER.unpack_from(packed)
    body, blocks = np.frombuffer(packed, np.uint8, offset=RUN_HEADER.size), -(-size // BLOCK_CELLS)
    index = body[: 12 * blocks]
    first_keys = index[: 8 * blocks].view(np.int64)
    if not first_keys.flags.aligned:  # LMDB aligns only large values
        index = np.frombuffer(index.tobytes(), np.uint8)
        first_keys = index[: 8 * blocks].view(np.int64)
    return _Body(size, first_keys, index[8 * blocks :].view(np.int32), body[12 * blocks :])
