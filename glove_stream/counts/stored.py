"""The stored documents, as findings, text vectors and the teacher read them."""

from collections.abc import Iterable, Iterator
from itertools import compress, groupby, islice, takewhile
from operator import itemgetter

import numpy as np

from glove_stream.counts.changelog import ChangeLog
from glove_stream.counts.passages import GAP, Passage
from glove_stream.documents.details import StoredLabel, answers_to, labels_table, pairs_table
from glove_stream.documents.hash_index import HashIndex
from glove_stream.documents.table import Documents
from glove_stream.documents.tags import TagIndex
from glove_stream.machine.arrays import Array, Ids, Longs
from glove_stream.machine.workers import Workers
from glove_stream.storage.header import Header
from glove_stream.storage.indexes import counted_days
from glove_stream.storage.transaction import Transaction, key_number, number_key
from glove_stream.text.tokens.numbered import BREAK, Origin
from glove_stream.text.values import Document


class StoredDocuments:
    """Valid for the life of one transaction."""

    def __init__(self, txn: Transaction, header: Header, workers: Workers) -> None:
        self._txn, self._log = txn, ChangeLog(txn, header.totals)
        self.table = Documents(txn, header.sources)
        self.tags, self.details = TagIndex(txn, self.table), header.sources.details
        self.next_id = header.sources.next_document
        self._current = HashIndex("records", txn, header.sources, workers)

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

    def labels(self, most: int) -> dict[int, StoredLabel]:
        """Those of the latest documents, by their ids."""
        return dict(islice(labels_table(self._txn).items(latest_first=True), most))

    def pairs(self, most: int) -> tuple[Longs, list[Document], Longs]:
        """Of the latest pairs, those whose answer is there: their ids, queries and answers."""
        found = dict(islice(pairs_table(self._txn).items(latest_first=True), most))
        rows = self.table.get(answers := answers_to([*found.values()], self.table, self._current))
        is_there = self.table.is_live(rows) & (rows["size"] > 0)
        queries = [pair.query for pair in compress(found.values(), is_there)]
        return np.array([*found], np.int64)[is_there], queries, answers[is_there]

    def first_tokens(self, ids: Longs, most: int) -> list[Ids]:
        """Up to so many word ids of each document. One with no known place has none."""
        rows, found = self.table.get(ids), [np.empty(0, np.int32)] * len(ids)
        places = np.flatnonzero((rows["entry"] >= 0) & (rows["size"] > 0))
        by_entry = sorted(zip(*(a.tolist() for a in (rows["entry"][places], places)), strict=True))
        starts = rows["start"].tolist()
        stops = (rows["start"] + rows["size"].clip(0, most)).tolist()
        for entry, own in groupby(by_entry, itemgetter(0)):
            if self._log.has(entry):
                tokens = self._log.stored(entry).own_tokens
                for _, place in own:
                    found[place] = tokens[starts[place] : stops[place]].copy()
        return found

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
