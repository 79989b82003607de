"""A long list of strings in the store, read and written a block at a time."""

from collections.abc import Iterator
from itertools import groupby, pairwise

import numpy as np

from glove_stream.machine.arrays import Array, is_first
from glove_stream.machine.compression import compress, decompress
from glove_stream.storage.transaction import Transaction, number_key

BLOCK_LINES = 1024


class Lines:
    def __init__(self, table: str) -> None:
        self._table = table

    def blocks(self, txn: Transaction) -> Iterator[list[str]]:
        return (self._block(txn, block) for block in range(txn.size(self._table)))

    def read(self, txn: Transaction, places: Array) -> list[str]:
        """The lines at rising places. A block's other lines are never made into strings."""
        found: list[str] = []
        blocks, numbers = np.divmod(places, BLOCK_LINES)
        for first, stop in pairwise([*np.flatnonzero(is_first(blocks)).tolist(), len(places)]):
            text, wanted = b"\n%b\n" % self._text(txn, int(blocks[first])), numbers[first:stop]
            breaks = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
            spans = zip(breaks[wanted].tolist(), breaks[wanted + 1].tolist(), strict=True)
            found += [text[before + 1 : after].decode() for before, after in spans]
        return found

    def write(self, txn: Transaction, first: int, new: list[str]) -> None:
        """Replace the lines from place `first` on, adding to the end where there are none."""
        if not new:
            return
        block, within = divmod(first, BLOCK_LINES)
        last = min((first + len(new) - 1) // BLOCK_LINES + 1, txn.size(self._table))
        lines = [line for each in range(block, last) for line in self._block(txn, each)]
        lines[within : within + len(new)] = new
        for number, start in enumerate(range(0, len(lines), BLOCK_LINES), block):
            self._put(txn, number, lines[start : start + BLOCK_LINES])

    def replace(self, txn: Transaction, places: list[int], new: list[str]) -> list[str]:
        """Change the lines at rising places, and return what they were."""
        old = []
        changes = zip(places, new, strict=True)
        for block, within in groupby(changes, lambda change: change[0] // BLOCK_LINES):
            lines = self._block(txn, block)
            for place, line in within:
                old.append(lines[place % BLOCK_LINES])
                lines[place % BLOCK_LINES] = line
            self._put(txn, block, lines)
        return old

    def clear(self, txn: Transaction) -> None:
        txn.clear(self._table)

    def _put(self, txn: Transaction, block: int, lines: list[str]) -> None:
        txn.put(self._table, number_key(block), compress("\n".join(lines).encode()))

    def _block(self, txn: Transaction, block: int) -> list[str]:
        return self._text(txn, block).decode().split("\n")

    def _text(self, txn: Transaction, block: int) -> bytes:
        return decompress(txn.require(self._table, number_key(block)))
