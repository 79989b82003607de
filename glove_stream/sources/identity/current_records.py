"""For each key of a record (`input.unique_by`), the document that stands for it."""

import numpy as np

from glove_stream.machine.arrays import Longs
from glove_stream.machine.workers import Workers
from glove_stream.storage.header import SourceState
from glove_stream.storage.sparse.cells import Cells, distance_weights
from glove_stream.storage.sparse.table import Table
from glove_stream.storage.transaction import Transaction

_SHARD_CELLS = 1 << 16


class CurrentRecords:
    """Keys come in rising order. The id is 0 where there is none."""

    def __init__(self, txn: Transaction, state: SourceState, workers: Workers) -> None:
        self._txn, self._state = txn, state
        self._table = Table("records", distance_weights(1), workers)
        self._table.shard_cells = lambda: _SHARD_CELLS

    def of(self, keys: Longs) -> Longs:
        return self._table.values_at(self._txn, keys)

    def put(self, keys: Longs, ids: Longs | int) -> None:
        cells = Cells(keys, np.zeros_like(keys) + ids)
        self._table.put(self._txn, cells, self._state.next_arrival)

    def keys_of(self, ids: Longs) -> Longs:
        """It reads every key."""
        found = (shard.read() for shard in self._table.shards(self._txn))
        return np.concatenate([ids[:0], *(each.keys[np.isin(each.values, ids)] for each in found)])
