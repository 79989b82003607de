"""Stored maps from a hash to a document."""

import numpy as np

from glove_stream.documents.table import Documents
from glove_stream.machine.arrays import Array, Longs
from glove_stream.machine.workers import Workers
from glove_stream.storage.header import SourceState
from glove_stream.storage.sparse.cells import Cells, concatenate, distance_weights
from glove_stream.storage.sparse.table import Table
from glove_stream.storage.transaction import Transaction

_SHARD_CELLS = 1 << 16


class HashIndex:
    """From keys of 62 bits, given in rising order, to ids. The id is 0 where there is none."""

    def __init__(self, table: str, txn: Transaction, state: SourceState, workers: Workers) -> None:
        self._name, self._txn, self._state = table, txn, state
        self._table = Table(table, distance_weights(1), workers)
        self._table.shard_cells = lambda: _SHARD_CELLS

    def __bool__(self) -> bool:
        return bool(self._txn.size(self._name))

    def of(self, keys: Longs) -> Longs:
        return self._table.values_at(self._txn, keys)

    def look_up(self, keys: Longs) -> Longs:
        """Like `of`, for keys in any order."""
        distinct, places = np.unique(keys, return_inverse=True)
        return self.of(distinct)[places]

    def put(self, keys: Longs, ids: Longs | int) -> None:
        cells = Cells(keys, np.zeros_like(keys) + ids)
        self._table.put(self._txn, cells, self._state.next_arrival + self._state.next_source)

    def leading_to(self, ids: Longs) -> Cells:
        """The keys of some documents, with their ids. It reads every key."""
        found = (shard.read() for shard in self._table.shards(self._txn))
        return concatenate([each.part(np.isin(each.values, ids)) for each in found])


class Aliases(HashIndex):
    """Other hashes of known records, as they were written anew with another column or label.

    A document keeps its first hash for good. A file's hashes go through `resolve` before they are
    compared, so each form of a record that was ever matched is recognised anywhere.
    """

    def resolve(self, hashes: Array, documents: Documents) -> Array:
        if not self or not len(hashes):
            return hashes
        known = documents.column(self.look_up(_keys(hashes)), "hash")
        return np.where(known != 0, known, hashes)

    def add(self, hashes: Array, ids: Longs) -> None:
        keys, firsts = np.unique(_keys(hashes), return_index=True)
        self.put(keys, ids[firsts])


def _keys(hashes: Array) -> Longs:
    return (hashes >> np.uint64(2)).astype(np.int64)
