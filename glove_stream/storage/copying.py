"""Copying the tables of a store record by record, in transactions of bounded size."""

from collections.abc import Callable
from functools import partial
from itertools import islice

from glove_stream.machine.tracking import Tracker
from glove_stream.storage.database import Database
from glove_stream.storage.transaction import Transaction

Items = list[tuple[bytes, memoryview]]

_RECORDS_PER_TRANSACTION = 4096
_BYTES_PER_TRANSACTION = 1 << 27


class Copier:
    def __init__(self, old: Transaction, new: Database, tracker: Tracker, stage: str) -> None:
        self.old, self.new, self.tracker, self._stage = old, new, tracker, stage

    def copy(self, *tables: str) -> None:
        for table in tables:
            self.convert(table, partial(_put, table))

    def convert(self, table: str, write: Callable[[Transaction, Items], object]) -> None:
        records, done, total = self.old.items(table), 0, self.old.size(table)
        while True:
            some, size = Items(), 0
            for record in islice(records, _RECORDS_PER_TRANSACTION):
                some.append(record)
                if (size := size + len(record[1])) > _BYTES_PER_TRANSACTION:
                    break
            if not some:
                break
            self.tracker.report(self._stage, done / total)
            with self.new.writing() as txn:
                write(txn, some)
            done += len(some)
        if done != total:
            raise ValueError(f'records of "{table}" are missing')


def _put(table: str, txn: Transaction, items: Items) -> None:
    txn.put_many(table, items)
