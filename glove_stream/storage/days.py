"""What the store says of dates. It is read without the kernels, so that `status` starts fast."""

from glove_stream.storage.transaction import Transaction, key_number, number_key


def counted_days(txn: Transaction) -> tuple[int, int] | None:
    """The first and the last day that have text."""
    if (first := next(txn.keys("by_day"), None)) is None:
        return None
    return key_number(first[:8]), key_number(next(txn.keys_backwards("by_day"))[:8])


def expired_tokens(txn: Transaction, source: int) -> int:
    return key_number(txn.get("expired", number_key(source)) or b"")


def note_expired(txn: Transaction, source: int, tokens: int) -> None:
    txn.put("expired", number_key(source), number_key(expired_tokens(txn, source) + tokens))
