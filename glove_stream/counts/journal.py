"""The token ids of everything counted, which make taking it out again exact."""

from collections.abc import Iterator

import numpy as np

from glove_stream.counts.compression import compress, decompress
from glove_stream.counts.database import (
    Database,
    Transaction,
    key_number,
    keys_with_prefix,
    number_key,
)
from glove_stream.counts.pairs import Passage


class Journal:
    def __init__(self, database: Database, txn: Transaction) -> None:
        self._txn = txn
        self._passages = database.tables["journal"]
        self._by_source = database.tables["source_entries"]

    def put(self, source: int, entry: int, passage: Passage) -> None:
        numbers = np.concatenate(([passage.carried], passage.tokens), dtype=np.int32)
        # Like bytes side by side: the high ones are nearly all zero.
        planes = numbers.view(np.uint8).reshape(-1, 4).T.tobytes()
        packed = compress(planes)
        self._txn.put(number_key(entry), packed, db=self._passages, append=True)
        self._txn.put(number_key(source) + number_key(entry), b"", db=self._by_source)

    def get(self, entry: int) -> Passage:
        planes = decompress(self._txn.get(number_key(entry), b"", db=self._passages))
        numbers = np.frombuffer(planes, np.uint8).reshape(4, -1).T.copy().view(np.int32).ravel()
        return Passage(numbers[1:], int(numbers[0]))

    def take(self, source: int, entry: int) -> Passage:
        passage = self.get(entry)
        self._txn.delete(number_key(entry), db=self._passages)
        self._txn.delete(number_key(source) + number_key(entry), db=self._by_source)
        return passage

    def entries_of(self, source: int) -> list[int]:
        keys = keys_with_prefix(self._txn, self._by_source, number_key(source), b"")
        return [key_number(key) for key in keys]

    def passages_from(self, entry: int) -> Iterator[Passage]:
        for key in keys_with_prefix(self._txn, self._passages, b"", number_key(entry)):
            yield self.get(key_number(key))
