"""A run: sorted cells packed into one LMDB value, searchable where it lies."""

from pickle import PickleBuffer
from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Bytes, Ids, Longs
from glove_stream.storage.sparse import run_kernels
from glove_stream.storage.sparse.cells import BLOCK_CELLS, END_OF_KEYS, RUN_HEADER, Cells

_MAX_CELL_BYTES = 18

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
    if not old.size or not new.size:
        return old if old.size else new
    room = old.size + new.size
    merged = Cells(np.empty(room, np.int64), np.empty(room, np.int64))
    return merged.part(slice(run_kernels.overlay(*old, *new, *merged)))


class _Body(NamedTuple):
    size: int
    first_keys: Longs
    offsets: Ids
    data: Bytes


class Run:
    """A view of a packed run. It dies with the transaction's next write."""

    def __init__(self, packed: bytes | memoryview, singles: Longs) -> None:
        self._packed, self._singles, self._body = packed, singles, _open(packed)

    def __reduce__(self) -> tuple[type["Run"], tuple[PickleBuffer, Longs]]:
        return Run, (PickleBuffer(bytes(self._packed)), self._singles)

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
