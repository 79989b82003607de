"""One count, read in plain Python. Loading the kernels would take far longer than this does."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np

from glove_stream.machine.arrays import Longs
from glove_stream.storage.header import read_header
from glove_stream.storage.sparse.cells import (
    BLOCK_CELLS,
    RUN_HEADER,
    RUN_NAME,
    TOP_PLACE,
    distance_weights,
    pair_keys,
)
from glove_stream.storage.transaction import Transaction


class Probe:
    def __init__(self, txn: Transaction) -> None:
        self._txn, self.header = txn, read_header(txn)

    def id_of(self, word: str) -> int | None:
        found = value_at(self._txn, "word_index", distance_weights(1), word_key(word))
        return found - 1 if found else None

    def count(self, first: int, second: int) -> float:
        singles = distance_weights(1 if self.header.weighting == "flat" else self.header.window)
        units = value_at(self._txn, "pairs", singles, int(pair_keys(first, second)))
        return units / int(singles[1])


def word_key(word: str) -> int:
    """As `word_kernels.hash_words` gives it."""
    state = 0
    for number in (len(word), *map(ord, word), 0):
        state = ((state ^ number) * 6364136223846793005 + 1442695040888963407) % 2**64
        state ^= state >> 32
    return state % 2**62


def value_at(txn: Transaction, table: str, singles: Longs, key: int) -> int:
    """As `Table.values_at` gives it."""
    last_name = next(txn.keys_backwards(table, RUN_NAME.pack(key >> 32, TOP_PLACE)), None)
    if shard := (last_name or next(txn.keys(table), b""))[:-1]:
        for name in reversed(list(txn.keys(table, shard))):
            if (code := _code_in(txn.require(table, name), key)) is not None:
                return int(singles[code]) if code < len(singles) else code - len(singles) + 1
    return 0


def _code_in(run: memoryview, wanted: int) -> int | None:
    (size,) = RUN_HEADER.unpack_from(run)
    blocks, body = -(-size // BLOCK_CELLS), run[RUN_HEADER.size :]
    first_keys = np.frombuffer(body, "<i8", blocks)
    if (block := bisect_right(first_keys, wanted) - 1) >= 0:
        offset = 12 * blocks + np.frombuffer(body, "<i4", blocks, 8 * blocks)[block]
        key, numbers = int(first_keys[block]), _numbers(body[offset:])
        for _ in range(min(BLOCK_CELLS, size - block * BLOCK_CELLS)):
            key, code = key + next(numbers), next(numbers)
            if key == wanted:
                return code
    return None


def _numbers(data: memoryview) -> Iterator[int]:
    number = shift = 0
    for byte in data:
        number, shift = number | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield number
            number = shift = 0
