"""Choosing stored documents, by their days and their tags."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from glove_stream.analysis.periods import ALL_TIME, Period, read_period
from glove_stream.counts.changelog import ChangeLog
from glove_stream.counts.passages import GAP, Passage
from glove_stream.counts.store import CountStore
from glove_stream.display import span_text
from glove_stream.documents.table import Documents, State
from glove_stream.documents.tags import TagIndex, read_tag
from glove_stream.errors import GloveStreamError
from glove_stream.machine.arrays import Array, Longs
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.storage.indexes import counted_days
from glove_stream.storage.transaction import Transaction
from glove_stream.text.dates import iso_span
from glove_stream.text.formats.reader import Tags
from glove_stream.text.tokens.numbered import BREAK


class Selection(NamedTuple):
    name: str
    period: Period = ALL_TIME
    tags: Tags = ()
    where: Tags = ()
    """These narrow it. Unlike `tags`, they are common to both sides of a comparison."""


def read_selection(text: str, where: Sequence[str] = ()) -> Selection:
    """A period, or TAG=VALUE."""
    narrowing = tuple(map(read_tag, where))
    if "=" in text:
        return Selection(text.strip(), ALL_TIME, (read_tag(text),), narrowing)
    return Selection((period := read_period(text)).name, period, (), narrowing)


class Shelf:
    """The stored documents."""

    def __init__(self, store: CountStore, txn: Transaction) -> None:
        self.log, state = ChangeLog(txn, store.totals), store.header.sources
        self._documents, self._tags = Documents(txn, state), TagIndex(txn)
        self._ledger, self._txn = Ledger(txn, state), txn
        self._tagged: dict[tuple[Tags, Tags], Array] = {}

    def entries(self, chosen: Selection) -> list[int]:
        """In the order of their arrival, so that no result depends on how they were chosen."""
        entries = {entry for _, entry, _ in self.log.between(*chosen.period[1:])}
        if (rows := self._rows(chosen)) is not None:
            entries.intersection_update(rows["entry"].tolist())
        return sorted(entries)

    def passages(self, chosen: Selection) -> Iterator[tuple[int, Passage]]:
        rows = self._rows(chosen)
        for entry in self.entries(chosen):
            passage = self.log.stored(entry)
            if rows is not None:
                own = rows[slice(*rows["entry"].searchsorted([entry, entry + 1]))]
                passage = _only(passage, own["start"], own["size"])
            yield entry, passage.without_gaps()

    def require_text(self, chosen: Selection) -> None:
        if self.entries(chosen):
            return
        if tags := chosen.tags + chosen.where:
            named = " and ".join(map("=".join, tags))
            dated = "" if chosen.period == ALL_TIME else f" dated {chosen.period.name}"
            notes = self._tags.notes(tags, self._documents)
            raise GloveStreamError("; ".join([f"no counted text{dated} has {named}", *notes]))
        span = span_text(iso_span(counted_days(self._txn)))
        hint = f"; it covers {span}" if span else ""
        raise GloveStreamError(f"no counted text is dated {chosen.name}{hint}")

    def shared_documents(self, first: Selection, second: Selection) -> int:
        """Of two selections, of which at least one has tags."""
        lists = [self._ids(each) for each in (first, second) if each.tags]
        days = self._documents.column(np.intersect1d(lists[0], lists[-1]), "day")
        within = [
            (each.period.first <= days) & (days <= each.period.last) for each in (first, second)
        ]
        return int(np.count_nonzero(within[0] & within[1]))

    def untagged(self, *selections: Selection) -> dict[str, int]:
        """By each field that they name, the documents that have no value for it."""
        fields = dict.fromkeys(field for each in selections for field, _ in each.tags + each.where)
        return {field: self._tags.count_without(field, self._documents) for field in fields}

    def source_name(self, source_id: int) -> str:
        source = self._ledger.source(source_id)
        return source.name if source else ""

    def _ids(self, chosen: Selection) -> Longs:
        lists = [self._tags.having(each) for each in (chosen.tags, chosen.where) if each]
        ids = np.intersect1d(lists[0], lists[-1])
        return ids[self._documents.column(ids, "state") == State.COUNTED]

    def _rows(self, chosen: Selection) -> Array | None:
        """Of the documents with its tags, by entry. None if it has no tags."""
        if not any(key := (chosen.tags, chosen.where)):
            return None
        if key not in self._tagged:
            rows = self._documents.get(self._ids(chosen))
            self._tagged[key] = rows[np.argsort(rows["entry"], kind="stable")]
        return self._tagged[key]


def _only(passage: Passage, starts: Array, sizes: Array) -> Passage:
    """With gaps for all but some spans of its own tokens."""
    is_kept = passage.within(starts, sizes) | (passage.tokens == BREAK)
    return Passage(np.where(is_kept, passage.tokens, np.int32(GAP)), passage.carried)
