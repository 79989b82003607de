"""Choosing stored documents, by their days and their tags."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glove_stream.counts.passages import Passage
from glove_stream.counts.store import CountStore
from glove_stream.counts.stored import StoredDocuments
from glove_stream.display import span_text
from glove_stream.errors import GloveStreamError
from glove_stream.machine.arrays import Array, Longs
from glove_stream.storage.transaction import Transaction
from glove_stream.text.dates import iso_span
from glove_stream.text.formats.reader import Tags
from glove_stream.text.periods import ALL_TIME, Period, read_period
from glove_stream.text.values import read_tag


class Selection(NamedTuple):
    name: str
    period: Period = ALL_TIME
    tags: Tags = ()
    where: Tags = ()
    """Tag filters. Unlike `tags`, they apply to both sides of a comparison."""


def read_selection(text: str, where: Sequence[str] = ()) -> Selection:
    """A period, or TAG=VALUE."""
    narrowing = tuple(map(read_tag, where))
    if "=" in text:
        return Selection(text.strip(), ALL_TIME, (read_tag(text),), narrowing)
    return Selection((period := read_period(text)).name, period, (), narrowing)


class Selector:
    """Finds the stored documents that a selection names."""

    def __init__(
        self, store: CountStore, txn: Transaction, source_name: Callable[[int], str]
    ) -> None:
        self.source_name = source_name
        self.stored = StoredDocuments(txn, store.header, store.workers)
        self._documents, self._tags = self.stored.table, self.stored.tags
        self._tagged: dict[tuple[Tags, Tags], Array] = {}

    def entries(self, chosen: Selection) -> list[int]:
        """Its log entries in order of arrival, so that no result depends on how they were found."""
        entries = self.stored.entries_between(*chosen.period[1:])
        if (rows := self._rows(chosen)) is not None:
            entries.intersection_update(rows["entry"].tolist())
        return sorted(entries)

    def passages(self, chosen: Selection) -> Iterator[tuple[int, Passage]]:
        found = self.stored.passages(self.entries(chosen), self._rows(chosen))
        return ((entry, passage.without_gaps()) for entry, passage in found)

    def require_text(self, chosen: Selection) -> None:
        if self.entries(chosen):
            return
        if tags := chosen.tags + chosen.where:
            named = " and ".join(map("=".join, tags))
            dated = "" if chosen.period == ALL_TIME else f" dated {chosen.period.name}"
            notes = self._tags.notes(tags)
            raise GloveStreamError("; ".join([f"no counted text{dated} has {named}", *notes]))
        span = span_text(iso_span(self.stored.days))
        hint = f"; it covers {span}" if span else ""
        raise GloveStreamError(f"no counted text is dated {chosen.name}{hint}")

    def shared_documents(self, first: Selection, second: Selection) -> int:
        """Count the documents that are in both of two selections. At least one must have tags."""
        lists = [self._ids(each) for each in (first, second) if each.tags]
        days = self._documents.column(np.intersect1d(lists[0], lists[-1]), "day")
        within = [
            (each.period.first <= days) & (days <= each.period.last) for each in (first, second)
        ]
        return int(np.count_nonzero(within[0] & within[1]))

    def untagged(self, *selections: Selection) -> dict[str, int]:
        """For each tag field that the selections name, count the documents that lack it."""
        fields = dict.fromkeys(field for each in selections for field, _ in each.tags + each.where)
        return {field: self._tags.count_without(field) for field in fields}

    def _ids(self, chosen: Selection) -> Longs:
        lists = [self._tags.having(each) for each in (chosen.tags, chosen.where) if each]
        ids = np.intersect1d(lists[0], lists[-1])
        return ids[self._documents.is_live(self._documents.get(ids))]

    def _rows(self, chosen: Selection) -> Array | None:
        """The rows of the documents that have its tags, by log entry. None if it has no tags."""
        if not any(key := (chosen.tags, chosen.where)):
            return None
        if key not in self._tagged:
            rows = self._documents.get(self._ids(chosen))
            self._tagged[key] = rows[np.argsort(rows["entry"], kind="stable")]
        return self._tagged[key]
