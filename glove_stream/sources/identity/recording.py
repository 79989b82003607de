"""Writing what a file holds into the ledger. What is counted then follows from the ledger alone."""

import os
import time
from collections.abc import Sequence
from itertools import islice

import numpy as np
from msgspec.structs import replace

from glove_stream.display import printable
from glove_stream.documents.spans import NO_IDS, to_ids, to_spans
from glove_stream.documents.table import NO_DOCUMENT, State, is_forgotten
from glove_stream.machine.arrays import Longs
from glove_stream.sources.change import Change
from glove_stream.sources.identity import samples
from glove_stream.sources.identity.ledger import DeferredWork
from glove_stream.sources.identity.matching import KnownText, Match
from glove_stream.sources.identity.source import (
    STAYS_OUT,
    UNREAD,
    Form,
    PathRecord,
    Source,
    pack_lines,
)
from glove_stream.text.conditions import KEEPS_NOTHING
from glove_stream.text.cursor import START
from glove_stream.text.file_text import SHORT, FileText
from glove_stream.text.listing import PROBLEMS_KEPT

_UNPROVEN = (
    "the file ends inside a line where a forgotten or expired text goes on; "
    "the line is left out until it is finished"
)


_REPEATS = "it holds the texts of"
_REPEATS_ADVICE = (
    "in another order or with other columns, so they count twice; "
    "set input.unique_by to count each record once"
)
_OTHERS_COMPARED = 4


class Recorder:
    def __init__(self, change: Change, text: FileText, before: PathRecord | None) -> None:
        """`before` is what the file's path held when it was last read."""
        self._change, self._ledger, self._documents = change, change.ledger, change.documents
        self._text, self._before, self._name = text, before, os.fsencode(text.name)

    def as_copy(self, known: KnownText) -> None:
        """The file holds exactly a known text, and nothing is left to count."""
        source, form = known
        if form.ids:
            source.add_name(self._name)
        self._put_path(source, form, [source]).signature = self._text.signature

    def as_read(self, match: Match) -> tuple[PathRecord, Longs]:
        """Returns its path's record, UNREAD until the documents are counted, and their ids."""
        listing, text = match.listing, self._text
        if not len(match.hashes) and match.home is None:
            earlier = self._ledger.source(self._before.source) if self._before else None
            return self._put_path(earlier, Form([], text.length, text.digest), []), NO_IDS
        source = match.home or self._ledger.new_source(listing.format)
        source.add_name(self._name)
        if match.ids is None:
            span = self._documents.add(source.id, match.hashes, listing.text_hashes)
            source.all_ids = spans = [span]
            ids = np.arange(*span)
        else:
            spans = to_spans(ids := self._add_documents(match, match.ids, source))
        open_count = len(ids) - match.first - listing.closed
        form = Form(spans, text.length, text.digest, text.head_digest, listing.end, open_count)
        if self._change.details:
            earlier_lines = self._before.form.lines[: match.first] if self._before else NO_IDS
            lines = np.append(earlier_lines, listing.lines)[: len(ids)]
            form = replace(form, packed_lines=pack_lines(lines))
        if match.is_latest:
            self._make_latest(source, form, match)
            if listing.has_records and len(ids) >= samples.RUN:
                self._warn_if_reordered(source, ids)
        if match.is_end_unproven:
            source.open_problems = [(listing.end.line, _UNPROVEN)]
        record = self._put_path(source, form, match.continued)
        self._supersede(match.superseded)
        return record, ids

    def _add_documents(self, match: Match, ids: Longs, source: Source) -> Longs:
        """Give the new documents their ids, and add all that the source lacks to it."""
        documents, listing, is_new = self._documents, match.listing, ids == NO_DOCUMENT
        shared = ids[~is_new & ~np.isin(ids, to_ids(source.all_ids))]
        owners = set(documents.column(shared, "source").tolist())
        source.shares_with = sorted(owners.union(source.shares_with))
        for owner in filter(None, map(self._ledger.source, owners)):
            self._put_in_use(owner)
        ids[is_new] = np.arange(*documents.add(source.id, match.hashes[is_new]))
        gained = ids[is_new | np.isin(ids, shared)]
        source.all_ids = to_spans(np.append(to_ids(source.all_ids), gained))

        listed = ids[match.first :]
        if listing.text_hashes:
            documents.update(listed, "text_hash", np.asarray(listing.text_hashes)[: len(listed)])
            self._add_aliases(match, listed, ids[is_new])
        if match.grown and is_new[place := match.grown[0]]:
            (cut,) = documents.get(np.array(match.grown[1:]))
            is_out = cut["state"] in (State.FORGOTTEN, State.ERASED)
            state, is_new[place] = cut["state"] if is_out else State.WAITING, not is_out
            documents.set(ids[[place]], day=cut["day"], is_dated=cut["is_dated"], state=state)
        source.is_forgotten &= not is_new.any()
        if self._ledger.has_forgotten:
            source.has_forgotten |= bool(is_forgotten(documents.get(ids)).any())
        return ids

    def _add_aliases(self, match: Match, listed: Longs, new: Longs) -> None:
        """A new record may repeat one that was matched by its text, and then shares its hash."""
        documents, aliases = self._documents, self._change.aliases
        if len(match.by_text):
            aliases.add(np.asarray(match.listing.hashes)[match.by_text], listed[match.by_text])
            documents.set(new, hash=aliases.resolve(documents.column(new, "hash"), documents))

    def _make_latest(self, source: Source, form: Form, match: Match) -> None:
        listing, first, hashes = match.listing, match.first, match.hashes
        if len(match.by_text):
            hashes = self._documents.column(to_ids(form.ids), "hash")
        if source.form.length >= SHORT:  # a longer text is found again by its documents
            self._ledger.unindex(source, [samples.whole_sample(source.form.digest)])
        closed, head = first + listing.closed, form.head_digest
        indexed = samples.indexed_samples(hashes, closed, head, first, listing.has_records)
        self._ledger.index(source, [samples.whole_sample(form.digest), *indexed])
        source.form, source.time, source.lacks_text_hashes = form, time.time(), False
        if listing.start == START:
            source.drop_problems()
        elif len(listing.bad) < len(listing.hashes):
            source.replace_warning(KEEPS_NOTHING, None)
        if not source.is_forgotten:  # a reason may quote its record
            source.problems = (source.problems + listing.problems)[:PROBLEMS_KEPT]
            source.problem_count += listing.problem_count
            source.open_problems = listing.open_problems
            source.warnings = [*dict.fromkeys(source.warnings + listing.warnings)]

    def _warn_if_reordered(self, source: Source, ids: Longs) -> None:
        """At another path, an export that is sorted anew is no copy, so its text counts twice."""
        ledger, documents = self._ledger, self._documents
        texts = documents.column(ids, "text_hash")
        found = ledger.found_by(samples.smallest_samples(texts, is_sought=True))
        ledger.index(source, samples.smallest_samples(texts, is_sought=False))
        if self._text.options.input_config.unique_by:
            return
        others = (each for each in found if each != source.id and each not in source.shares_with)
        for other in filter(None, map(ledger.source, islice(others, _OTHERS_COMPARED))):
            theirs = to_ids(other.form.ids)
            is_apart = not np.isin(theirs, ids).any() and self._name not in other.names
            if is_apart and samples.is_reordered(texts, documents.column(theirs, "text_hash")):
                name = printable(ledger.present_name(other))
                source.replace_warning(_REPEATS, f"{_REPEATS} {name}, {_REPEATS_ADVICE}")
                return

    def _put_path(
        self, source: Source | None, form: Form, continued: Sequence[Source]
    ) -> PathRecord:
        before = self._before
        earlier = [*self._take_moved(continued), *filter(None, [before])]
        record = PathRecord(self._name, UNREAD, source.id if source else None, form)
        if source and form.ids:
            source.note_held(self._name, form.ids)
            if source.has_forgotten and not (before and before.form.digest == form.digest):
                self._warn_of_forgotten(source, form)
            self._put_in_use(source)
        self._ledger.put_path(record)
        for each in earlier if self._text.options.input_config.on_edit == "replace" else ():
            dropped = to_spans(np.setdiff1d(to_ids(each.form.ids), to_ids(form.ids)))
            if dropped and each.source:
                self._ledger.defer(DeferredWork(dropped, sources=[each.source]))
        return record

    def _take_moved(self, continued: Sequence[Source]) -> list[PathRecord]:
        """Remove the paths whose file has gone with the same text, since it has moved here.

        Returns those that were renamed to this path: they went in this scan, and it is no edit.
        """
        ledger, renamed, own = self._ledger, [], self._before and self._before.source
        for source in continued:
            if source.id != own:
                for record in filter(None, map(ledger.path, source.names)):
                    if record.source == source.id and self._change.is_missing(record.name):
                        renamed += [] if ledger.is_absent(record.name) else [record]
                        if self._text.options.input_config.on_delete == "remove":
                            ledger.defer(DeferredWork(record.form.ids, sources=[source.id]))
                        ledger.remove_path(record.name)
        return [] if any(source.id == own for source in continued) else renamed

    def _warn_of_forgotten(self, source: Source, form: Form) -> None:
        rows = self._documents.get(to_ids(form.ids))
        size = np.count_nonzero((rows["state"] == State.FORGOTTEN) & ~rows["is_rest"])
        advice = '"glove-stream forget --undo" with its path lets them count again'
        warning = f"{STAYS_OUT} {size:,} of its documents out; {advice}"
        source.replace_warning(STAYS_OUT, warning if size else None)

    def _put_in_use(self, source: Source) -> None:
        source.is_replaced, source.unheld_since = False, 0
        self._ledger.put(source)

    def _supersede(self, ids: Longs) -> None:
        if len(ids):
            rows = self._documents.get(ids)
            self._change.take_out(ids[~is_forgotten(rows)], State.SUPERSEDED)
            record = self._ledger.path(self._name)
            others = {*rows["source"].tolist()} - {record and record.source}
            if others or rows["key"].any():
                self._ledger.defer(DeferredWork([], to_spans(ids), sorted(others)))
