"""The vectors that a space was started from. The store keeps them, so that their file may go."""

import numpy as np

from glove_stream.machine.arrays import Array, Floats, Ids
from glove_stream.storage.transaction import Transaction, number_key

_TABLE = "pretrained"
_BLOCK_WORDS = 1024
_MEAN_LENGTH = 7.0
"""A little above that of trained vectors. Shorter ones are moved more by little text."""


class Pretrained:
    """The stored pretrained vectors. Each record is a word's id and its vector."""

    def __init__(self, txn: Transaction, dim: int) -> None:
        stored = bytearray().join(block for _, block in txn.items(_TABLE))
        self._records = np.frombuffer(stored, _record_type(dim))

    @property
    def ids(self) -> Ids:
        return self._records["id"]

    @property
    def vectors(self) -> Floats:
        return self._records["vector"]

    def replace(self, txn: Transaction, ids: Array, vectors: Floats) -> None:
        """Store new vectors, centred and all scaled by one factor."""
        txn.clear(_TABLE)
        self._records = np.empty(len(ids), _record_type(vectors.shape[1]))
        self.ids[:], self.vectors[:] = ids, vectors
        self.vectors[:] -= vectors.mean(axis=0, dtype=float) if len(ids) > 1 else 0
        lengths = np.sqrt(np.einsum("ij,ij->i", self.vectors, self.vectors))
        self.vectors[:] *= _MEAN_LENGTH / max(lengths.sum() / max(1, len(ids)), 1e-30)
        for start in range(0, len(ids), _BLOCK_WORDS):
            self._write(txn, start // _BLOCK_WORDS)

    def remove(self, txn: Transaction, word_id: int) -> None:
        """Remove a word's vector. The last record takes its place."""
        for place in np.flatnonzero(self.ids == word_id).tolist():
            self._records[place] = self._records[-1]
            self._records = self._records[:-1]
            for changed in (place, len(self._records)):
                self._write(txn, changed // _BLOCK_WORDS)

    def _write(self, txn: Transaction, block: int) -> None:
        records = self._records[block * _BLOCK_WORDS : (block + 1) * _BLOCK_WORDS]
        txn.put(_TABLE, number_key(block), records.tobytes())


def _record_type(dim: int) -> np.dtype[np.void]:
    return np.dtype([("id", "<i4"), ("vector", "<f4", (dim,))])
