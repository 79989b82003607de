"""Writing what a file holds into the ledger. Counting then follows from the ledger alone."""

import os
import time
from collections.abc import Callable, Iterable

import numpy as np

from glove_stream.documents.spans import NO_IDS, to_ids, to_spans
from glove_stream.documents.table import NO_DOCUMENT, State
from glove_stream.machine.arrays import Longs
from glove_stream.sources.change import Change
from glove_stream.sources.files.reading import Reading
from glove_stream.sources.identity import samples
from glove_stream.sources.identity.ledger import DeferredWork
from glove_stream.sources.identity.matching import KnownText, Match
from glove_stream.sources.identity.source import UNREAD, Form, PathRecord, Source
from glove_stream.text.cursor import START
from glove_stream.text.file_text import SHORT
from glove_stream.text.listing import PROBLEMS_KEPT

_UNPROVEN = (
    "the file ends inside a line where a forgotten or expired text goes on; "
    "the line is left out until it is finished"
)


class Recorder:
    def __init__(
        self,
        change: Change,
        reading: Reading,
        before: PathRecord | None,
        is_missing: Callable[[bytes], bool],
    ) -> None:
        self._change, self._ledger, self._documents = change, change.ledger, change.documents
        self._reading, self._text, self._before = reading, reading.text, before
        self._name, self._is_missing = os.fsencode(reading.text.name), is_missing

    def as_copy(self, known: KnownText) -> None:
        self._take_over([known.source])
        self._hold(known.source, known.form).signature = self._reading.signature

    def as_read(self, match: Match) -> tuple[PathRecord, Longs]:
        """Returns the ids of its documents, and a record that stays UNREAD until they count."""
        if not len(match.hashes) and match.home is None:
            earlier = self._ledger.source(self._before.source) if self._before else None
            return self._hold(earlier, Form([], self._text.length, self._text.digest)), NO_IDS
        source = match.home or self._ledger.new_source(match.listing.format)
        self._take_over(match.continued)
        if match.ids is None:
            source.all_ids = spans = [self._documents.add(match.listing.hashes, source.id)]
            ids = np.arange(*spans[0])
        else:
            spans = to_spans(ids := self._complete(match, match.ids, source))
        listing, text = match.listing, self._text
        open_count = len(ids) - match.first - listing.closed
        form = Form(spans, text.length, text.digest, text.head_digest, listing.end, open_count)
        if match.is_latest:
            self._make_latest(source, form, match)
        if match.is_end_unproven:
            source.open_problems = [(listing.end.line, _UNPROVEN)]
        record = self._hold(source, form)
        self._supersede(match.superseded)
        return record, ids

    def _complete(self, match: Match, ids: Longs, source: Source) -> Longs:
        """Give the new documents their ids, and the source all that it lacks."""
        documents, is_new = self._documents, ids == NO_DOCUMENT
        shared = ids[~is_new & ~np.isin(ids, to_ids(source.all_ids))]
        shares_with = set(documents.column(shared, "source").tolist())
        source.shares_with = sorted(shares_with.union(source.shares_with))
        for other in filter(None, map(self._ledger.source, shares_with)):
            self._put_in_use(other)
        ids[is_new] = np.arange(*documents.add(samples.as_array(match.hashes[is_new]), source.id))
        source.all_ids = to_spans(np.append(to_ids(source.all_ids), ids[is_new | np.isin(ids, shared)]))
        if match.grown and is_new[place := match.grown[0]]:
            (cut,) = documents.get(np.array(match.grown[1:]))
            is_out = cut["state"] in (State.FORGOTTEN, State.ERASED)
            state, is_new[place] = cut["state"] if is_out else State.WAITING, not is_out
            documents.set(ids[[place]], day=cut["day"], is_dated=cut["is_dated"], state=state)
        source.is_forgotten &= not is_new.any()
        source.has_forgotten |= bool((documents.column(shared, "state") >= State.FORGOTTEN).any())
        return ids

    def _make_latest(self, source: Source, form: Form, match: Match) -> None:
        listing, first = match.listing, match.first
        if source.form.length >= SHORT:  # a longer text is known again by its documents
            self._ledger.unindex(source, [samples.whole_sample(source.form.digest)])
        closed = first + listing.closed
        indexed = samples.indexed_samples(match.hashes, closed, form.head_digest, first)
        self._ledger.index(source, [samples.whole_sample(form.digest), *indexed])
        source.form, source.time = form, time.time()
        if listing.start == START:
            source.drop_problems()
        if not source.is_forgotten:  # a reason may quote its record
            source.problems = (source.problems + listing.problems)[:PROBLEMS_KEPT]
            source.problem_count += listing.problem_count
            source.open_problems = listing.open_problems
            source.warnings = [*dict.fromkeys(source.warnings + listing.warnings)]

    def _hold(self, source: Source | None, form: Form) -> PathRecord:
        before = self._before
        record = PathRecord(self._name, UNREAD, source.id if source else None, form)
        if source and form.ids:
            source.seen_at(self._name)
            self._put_in_use(source)
        self._ledger.put_path(record)
        if before and before.source and self._text.options.input_config.on_edit == "replace":
            dropped = to_spans(np.setdiff1d(to_ids(before.form.ids), to_ids(form.ids)))
            if dropped:
                self._ledger.defer(DeferredWork(dropped, sources=[before.source]))
        return record

    def _put_in_use(self, source: Source) -> None:
        source.is_replaced, source.unheld_since = False, 0
        self._ledger.put(source)

    def _supersede(self, ids: Longs) -> None:
        if len(ids):
            rows = self._documents.get(ids)
            self._change.take_out(ids[rows["state"] < State.FORGOTTEN], State.SUPERSEDED)
            record = self._ledger.path(self._name)
            others = {*rows["source"].tolist()} - {record and record.source}
            if others or rows["key"].any():
                self._ledger.defer(DeferredWork([], to_spans(ids), sorted(others)))

    def _take_over(self, sources: Iterable[Source]) -> None:
        """If another path that held this text has gone, its file has moved here."""
        for source in sources:
            if not (self._before and self._before.source == source.id):
                for record in filter(None, map(self._ledger.path, source.names)):
                    if record.source == source.id and self._is_missing(record.name):
                        self._ledger.remove_path(record.name)
