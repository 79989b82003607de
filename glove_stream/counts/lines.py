"""A long list of strings in the store, read and written a block at a time."""

from collections.abc import Iterator

from glove_stream.storage.compression import compress, decompress
from glove_stream.storage.transaction import Transaction, number_key

BLOCK_LINES = 1024


class Lines:
    def __init__(self, table: str) -> None:
        self._table = table

    def read_all(self, txn: Transaction) -> Iterator[str]:
        for block in range(txn.size(self._table)):
            yield from self._block(txn, block)

    def read(self, txn: Transaction, places: list[int]) -> list[str]:
        """The lines at rising places."""
        found, lines, loaded = [], [], None
        for place in places:
            block, within = divmod(place, BLOCK_LINES)
            if block != loaded:
                lines, loaded = self._block(txn, block), block
            found.append(lines[within])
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
            text = "\n".join(lines[start : start + BLOCK_LINES])
            txn.put(self._table, number_key(number), compress(text.encode()))

    def _block(self, txn: Transaction, block: int) -> list[str]:
        return decompress(txn.require(self._table, number_key(block))).decode().split("\n")
