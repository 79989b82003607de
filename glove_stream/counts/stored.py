"""The stored documents, as findings, text vectors and the teacher read them."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

import numpy as np

from glove_stream.counts.changelog import ChangeLog
from glove_stream.counts.passages import GAP, Passage
from glove_stream.documents.table import Documents
from glove_stream.documents.tags import TagIndex
from glove_stream.machine.arrays import Array
from glove_stream.storage.header import Header
from glove_stream.storage.indexes import counted_days
from glove_stream.storage.transaction import Transaction, key_number, number_key
from glove_stream.text.tokens.numbered import BREAK, Origin


class StoredDocuments:
    """Valid for the life of one transaction."""

    def __init__(self, txn: Transaction, header: Header) -> None:
        self._txn, self._log = txn, ChangeLog(txn, header.totals)
        self.table = Documents(txn, header.sources)
        self.tags = TagIndex(txn, self.table)

    @property
    def first_entry(self) -> int:
        return key_number(next(self._txn.keys("added"), b""))

    @property
    def days(self) -> tuple[int, int] | None:
        """The first and the last day that have text."""
        return counted_days(self._txn)

    def entries_among(self, entries: range) -> Iterator[int]:
        keys = self._txn.keys("added", b"", number_key(entries.start))
        return takewhile(entries.stop.__gt__, map(key_number, keys))

    def entries_between(self, first_day: int, last_day: int) -> set[int]:
        return {entry for _, entry, _ in self._log.between(first_day, last_day)}

    def days_between(self, first_day: int, last_day: int) -> list[int]:
        return sorted({day for day, _, _ in self._log.between(first_day, last_day)})

    def origin(self, entry: int) -> Origin:
        return self._log.origin(entry)

    def passages(
        self, entries: Iterable[int], only: Array | None = None
    ) -> Iterator[tuple[int, Passage]]:
        """The tokens of some entries of the change log, with GAP where a document was taken out.

        Given `only`, rows of the documents table in the order of their entries, all other
        documents are gaps too.
        """
        for entry in entries:
            passage = self._log.stored(entry)
            if only is not None:
                own = only[slice(*only["entry"].searchsorted([entry, entry + 1]))]
                is_kept = passage.within(own["start"], own["size"]) | (passage.tokens == BREAK)
                passage = Passage(np.where(is_kept, passage.tokens, np.int32(GAP)), passage.carried)
            yield entry, passage
