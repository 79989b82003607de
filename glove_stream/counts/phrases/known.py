"""The phrases that are counted beside their words. Each has an id, as a word does."""

from functools import cached_property

import numpy as np

from glove_stream.counts.phrases import kernels
from glove_stream.counts.phrases.kernels import NO_WORD
from glove_stream.machine.arrays import Array, Ids, Longs
from glove_stream.machine.compression import compress, decompress
from glove_stream.machine.workers import Mapper
from glove_stream.storage.transaction import Transaction

MOST_WORDS = 3
RECORD = np.dtype([("id", "<i4"), ("words", "<i4", (MOST_WORDS,)), ("score", "<f4")])
_PLACE = ("state", b"phrases")
_TOKENS_A_TASK = 1 << 18


class Phrases:
    """Immutable. A phrase's `words` are ids, after a NO_WORD if it has only two."""

    def __init__(self, records: Array) -> None:
        self.records = records
        self.ids: Ids = records["id"]
        self.words: Ids = np.ascontiguousarray(records["words"])
        self.sizes = (self.words != NO_WORD).sum(axis=1)

    def __len__(self) -> int:
        return len(self.records)

    def find(self, tokens: Ids, mapper: Mapper = map) -> tuple[Longs, Longs]:
        """Find phrases. Returns each use's phrase index, and its last word's position."""
        if not len(self):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        table = self.words, self._slots, np.isin([2, 3], self.sizes)

        def find_some(start: int) -> Longs:
            found, stop = np.empty(2 * _TOKENS_A_TASK + 1, np.int64), start + _TOKENS_A_TASK
            size = kernels.find_phrases(tokens, start, min(stop, len(tokens)), *table, found)
            return found[:size].copy()

        starts = range(0, len(tokens), _TOKENS_A_TASK)
        uses = np.concatenate([np.empty(0, np.int64), *mapper(find_some, starts)])
        return uses >> 32, uses & 0xFFFFFFFF

    def save(self, txn: Transaction) -> None:
        txn.put(*_PLACE, compress(self.records.tobytes()))

    @cached_property
    def _slots(self) -> Ids:
        slots = np.zeros(4 << len(self).bit_length(), np.int32)
        kernels.index_phrases(self.words, slots)
        return slots


NO_PHRASES = Phrases(np.empty(0, RECORD))


def load_phrases(txn: Transaction) -> Phrases:
    return Phrases(np.frombuffer(decompress(txn.require(*_PLACE)), RECORD))
