"""Reading the change log's indexes. This needs no kernel, so that `status` starts fast."""

import struct

from glove_stream.storage.transaction import Transaction, key_number, number_key

BY_DAY = ("by_arrival", "by_date")
"""The two indexes by day: of undated text, and of dated text."""
TOKENS = struct.Struct("<I")
"""The layout of each index's values: a number of tokens."""


def counted_days(txn: Transaction, tables: tuple[str, ...] = BY_DAY) -> tuple[int, int] | None:
    """The first and the last day that have text."""
    ends = [key for table in tables for key in _end_keys(txn, table)]
    return (key_number(min(ends)[:8]), key_number(max(ends)[:8])) if ends else None


def tokens_of_source(txn: Transaction, source: int) -> int:
    keys = txn.keys("by_source", number_key(source))
    return sum(TOKENS.unpack(txn.require("by_source", key))[0] for key in keys)


def _end_keys(txn: Transaction, table: str) -> list[bytes]:
    return [next(txn.keys(table)), next(txn.keys_backwards(table))] if txn.size(table) else []
