"""The keys of the records that have been seen (`input.unique_by`), and whose each one is."""

import numpy as np

from glove_stream.counts.batch import Batch
from glove_stream.machine.arrays import Longs
from glove_stream.storage.sparse.cells import Cells
from glove_stream.storage.transaction import number_key
from glove_stream.vocabulary.keys import hash_texts


def claim(
    batch: Batch, source: int, entry: int, keys: list[str], free_of: int | None
) -> list[bool]:
    """Give a source the keys that nobody holds, or only the text `free_of` that it replaces."""
    hashes, firsts = np.unique(hash_texts(keys), return_index=True)
    holders = batch.store.records.values_at(batch.txn, hashes)
    is_free = (holders == 0) | (holders == free_of)
    if is_free.any():
        _add(batch, hashes[is_free], source - holders[is_free])
        place = number_key(source) + number_key(entry)
        batch.txn.put("source_records", place, hashes[is_free].tobytes())
    others = np.unique(holders[~is_free & (holders != source)]).tolist()
    batch.txn.put_many("repeats", [(number_key(other), number_key(source)) for other in others])
    is_new = np.zeros(len(keys), np.bool_)
    is_new[firsts[is_free]] = True
    return is_new.tolist()


def release(batch: Batch, source: int, first_entry: int = 0) -> None:
    """Free the keys that a source has claimed since an entry of the change log."""
    for place in list(
        batch.txn.keys("source_records", number_key(source), number_key(first_entry))
    ):
        hashes = np.frombuffer(bytes(batch.txn.require("source_records", place)), np.int64).copy()
        held = hashes[batch.store.records.values_at(batch.txn, hashes) == source]
        _add(batch, held, np.full(len(held), -source))
        batch.txn.delete("source_records", place)


def _add(batch: Batch, hashes: Longs, change: Longs) -> None:
    batch.store.records.add(batch.txn, Cells(hashes, change), batch.store.header.next_entry)
