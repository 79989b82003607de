"""Deciding which of a file's documents are known already. `docs/identity.md` gives the rule.

A file continues a known text if one is the start of the other, or if most of the shorter lies in
runs that the other has too. Of such a file, only the documents that the text lacks are new.
"""

import os
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from glove_stream.documents.spans import NO_IDS, Spans, to_ids
from glove_stream.documents.table import NO_DOCUMENT, State, is_due, is_forgotten
from glove_stream.machine.arrays import Array, Longs
from glove_stream.sources.change import Change
from glove_stream.sources.identity import samples
from glove_stream.sources.identity.cut_lines import is_start_of
from glove_stream.sources.identity.rewrites import TextMatcher
from glove_stream.sources.identity.source import UNREAD, Form, PathRecord, Source
from glove_stream.sources.legacy.raw_hashes import known_hashes
from glove_stream.text.cursor import START
from glove_stream.text.file_text import SHORT, FileText
from glove_stream.text.listing import Listing

_CAN_BE_CUT = ("text", "paragraphs", "csv")
_MOST = 0.5


class KnownText(NamedTuple):
    source: Source
    form: Form

    @property
    def is_latest(self) -> bool:
        return self.form.ids == self.source.form.ids


class Match(NamedTuple):
    listing: Listing
    """The file's last documents, or all of them."""
    first: int
    """How many documents come before those of the listing."""
    hashes: Array
    """The hashes of all its documents, except a last one that is only the start of a known one."""
    ids: Longs | None = None
    """The known id for each hash, or NO_DOCUMENT. None if all are new."""
    home: Source | None = None
    """The source that the file is a form of. None if it needs a new one."""
    is_latest: bool = True
    continued: tuple[Source, ...] = ()
    superseded: Longs = NO_IDS
    """Counted documents that this file replaces, as a whole line replaces a cut one."""
    grown: tuple[int, int] | None = None
    """The place of a document that has grown from a cut one, and that one's id."""
    by_text: Longs = NO_IDS
    """The indexes, within the listing, of the records that were recognised by their text."""
    is_end_unproven: bool = False
    """Whether a cut last line is left out although its words could not be compared."""


class _Start(NamedTuple):
    """A known text that is the start of the file, or of which the file is the start."""

    known: KnownText
    ids: Longs
    common: int
    is_shorter: bool
    """Whether the known text is the shorter of the two."""


class Identifier:
    def __init__(
        self,
        change: Change,
        text: FileText,
        record: PathRecord | None,
        has_left: Callable[[Source], bool],
    ) -> None:
        """`has_left` says whether no path holds a text any more, as after a log's rotation."""
        self._change, self._documents, self._has_left = change, change.documents, has_left
        self._text, self._record = text, record
        self._source = change.ledger.source(record.source) if record else None
        self._own = KnownText(self._source, record.form) if record and self._source else None
        held = record.form if record and self._source else Form()
        self._is_appended = bool(held.ids) and self._text.starts_with(held.length, held.digest)
        self._twins = self._found_by([samples.whole_sample(self._text.digest)])
        """The sources that have, or had while they were short, exactly this text."""

    def same_text(self) -> KnownText | None:
        """A known form that has the same characters and nothing left to count."""
        # A file that has grown may supersede a part of what it held, which takes a closer look.
        twins = [] if self._is_appended else [KnownText(each, each.form) for each in self._twins]
        for known in [self._own, *twins] if self._own else twins:
            if known.form.digest == self._text.digest and (
                (known is self._own and not self._is_unread) or not self._has_work(known.form)
            ):
                return known
        return None

    def parse(self, most_bytes: int) -> bool:
        """List the documents, and say whether there is any known text to compare them with."""
        text, own, change, format, start = (
            self._text,
            self._own,
            self._change,
            self._text.format,
            START,
        )
        if own and self._is_appended:
            format = own.source.format if own.source.has_forgotten else format
            is_plain = (
                own.is_latest and own.form.length >= SHORT and not own.source.lacks_text_hashes
            )
            is_plain &= not text.options.input_config.is_read_whole
            if is_plain and format == own.source.format and not self._is_unread:
                start = own.form.cursor
        self._listing = listing = text.listing(format, start, most_bytes)
        ledger, forgotten = change.ledger, set[int]()
        if ledger.has_forgotten:
            forgotten.update(
                ledger.forgotten_at(os.fsencode(text.name)), [own.source.id] if own else []
            )
        self._forgotten = list(filter(None, map(ledger.source, sorted(forgotten))))
        """The sources whose forgotten documents must stay out of this path."""
        related = [*filter(None, [self._source]), *self._twins, *self._forgotten]
        self._hashes = known_hashes(change, text, listing, related)
        if own and start != START:
            ids = to_ids(own.form.ids)
            earlier = self._documents.column(ids[: len(ids) - own.form.open], "hash")
            self._hashes = np.append(earlier, self._hashes)
        else:
            text.refuse_if_useless(listing)
            if own and self._is_appended and listing.has_records:
                self._keep_stored_hashes(to_ids(own.form.ids))
        self._first = len(self._hashes) - len(listing.hashes)
        closed = self._first + listing.closed
        sought = samples.sought_samples(self._hashes, closed, text.head_digest, listing.has_records)
        self._others = self._found_by(sought) + self._twins
        return bool(own or self._others or self._forgotten)

    def match(self) -> Match:
        """Match the documents with known ones. Call `parse` first, and count all earlier files."""
        listing, hashes, own = self._listing, self._hashes, self._own
        if not (own or self._others or self._forgotten) or not len(hashes):
            return Match(listing, self._first, hashes)
        misread = self._misread()
        knowns = self._knowns(with_own=not len(misread))
        starts = list(filter(None, map(self._start, knowns)))
        is_edit = not (len(misread) or any(map(self._is_whole, starts))) and self._is_edit(starts)
        continued = [start.known for start in starts]
        if own and is_edit:  # its own documents come first, wherever they now lie
            continued, starts = [own, *continued], []
        if base := max(starts, key=lambda each: (each.common, self._is_whole(each)), default=None):
            hashes = hashes if base.is_shorter else hashes[: base.common]
        ids, superseded = self._by_place(len(hashes), starts, base)
        if (ids == NO_DOCUMENT).any():
            continued += [
                each for each in knowns if each not in continued and self._shares_runs(each)
            ]
            continued += [KnownText(source, source.form) for source in self._twins]
            self._by_hash(ids, continued, base)
        was_new = ids[self._first :] == NO_DOCUMENT
        if was_new.any():
            is_edit = self._by_text(ids, is_edit, may_be_edit=not (len(misread) or base))
            continued += [own] if own and is_edit else []

        home, is_latest = None, True
        if base and base.common == len(hashes):
            home, is_latest = base.known.source, base.is_shorter and base.known.is_latest
        elif base and base.known.is_latest:
            home = base.known.source
        elif own and (is_edit or base):
            leads = own.is_latest or len(own.source.names) == 1
            home = own.source if leads else None
        has_grown = base and base.is_shorter and base.common < min(len(base.ids), len(ids))
        return Match(
            listing,
            self._first,
            hashes,
            ids,
            home,
            is_latest,
            continued=tuple(known.source for known in continued),
            superseded=np.union1d(superseded, np.setdiff1d(misread, ids)),
            grown=(base.common, int(base.ids[base.common])) if base and has_grown else None,
            by_text=np.flatnonzero(was_new & (ids[self._first :] != NO_DOCUMENT)),
            is_end_unproven=bool(
                base and len(hashes) < len(self._hashes) and self._words_of(base) is None
            ),
        )

    @property
    def _is_unread(self) -> bool:
        return self._record is not None and self._record.signature == UNREAD

    def _has_work(self, form: Form) -> bool:
        rows, details = self._documents.get(to_ids(form.ids)), self._change.details
        lacks_lines = bool(details) and bool(form.ids) and not form.packed_lines
        return lacks_lines or bool((is_due(rows) | details.are_due(rows)).any())

    def _found_by(self, sought: list[bytes]) -> list[Source]:
        ledger = self._change.ledger
        return list(filter(None, map(ledger.source, ledger.found_by(sought))))

    def _keep_stored_hashes(self, held: Longs) -> None:
        """An unchanged record stays its document, even if its hash has since become an alias."""
        texts = np.asarray(self._listing.text_hashes)[: len(held)]
        rows = self._documents.get(held[: len(texts)])
        same = np.flatnonzero(rows["text_hash"] == texts)
        self._hashes = self._hashes.copy()
        self._hashes[same] = rows["hash"][same]

    def _misread(self) -> Longs:
        """What the path held, if the same characters now give other documents.

        Its first lines may have been too few to tell the format by.
        """
        if self._own is None or not self._is_appended:
            return NO_IDS
        source, form = self._own
        ids = to_ids(form.ids)
        common = samples.common_start(self._hashes, self._documents.column(ids, "hash"))
        agrees = self._listing.is_whole_file or common >= len(ids) - form.open
        return NO_IDS if agrees and source.format == self._listing.format else ids

    def _knowns(self, with_own: bool) -> list[KnownText]:
        """The known texts to compare with. What the path last held comes first."""
        sources, knowns = {source.id: source for source in self._others}, []
        if own := self._own:
            sources.pop(own.source.id, None)
            # A short start of a longer text may be a new log that only begins as the last one did.
            knowns += [own] if with_own and (own.is_latest or own.form.length >= SHORT) else []
            knowns += (
                [KnownText(own.source, own.source.form)] if with_own and not own.is_latest else []
            )
        knowns += [KnownText(source, source.form) for source in sources.values()]
        return [known for known in knowns if known.form.ids]

    def _start(self, known: KnownText) -> _Start | None:
        text, form, hashes, ids = self._text, known.form, self._hashes, to_ids(known.form.ids)
        is_own = known.source is self._source
        common = samples.common_start(hashes, self._documents.column(ids, "hash"))
        is_cut = len(ids) - form.open <= common < len(ids) and form.length < text.length
        if common == len(ids) or (is_cut and text.starts_with(form.length, form.digest)):
            if is_own or form.length >= SHORT or (not form.open and self._has_left(known.source)):
                return _Start(known, ids, common, is_shorter=True)
        elif is_own or text.length >= SHORT:
            start = _Start(known, ids, common, is_shorter=False)
            if common == len(hashes) or (common == len(hashes) - 1 and self._ends_within(start)):
                return start
        return None

    def _is_whole(self, start: _Start) -> bool:
        """Whether the file has just the documents of that text, however they are written."""
        return start.common == len(start.ids) == len(self._hashes)

    def _ends_within(self, start: _Start) -> bool:
        """Whether the file breaks off inside the known text's next document."""
        text, listing, form = self._text, self._listing, start.known.form
        is_cut = listing.closed < len(listing.hashes) and listing.format in _CAN_BE_CUT
        if not is_cut or text.length >= form.length or (text.ends_line and listing.format == "csv"):
            return False
        if start.known.source is self._source and text.options.input_config.on_edit == "replace":
            return False  # its last line is being replaced by a shorter one
        if (words := self._words_of(start)) is None:
            return bool(text.head_digest) and text.head_digest == form.head_digest
        return is_start_of(listing.last, words, text.options.tokenizer)

    def _words_of(self, start: _Start) -> list[str] | None:
        """The words of the known text's next document, or None if only its hash is left."""
        (row,) = self._documents.get(start.ids[start.common : start.common + 1])
        if row["state"] != State.COUNTED or row["entry"] < 0:
            return None
        span = slice(row["start"], row["start"] + row["size"])
        return self._change.batch.words_at(int(row["entry"]), span)

    def _is_edit(self, starts: list[_Start]) -> bool:
        """Whether the file continues what its path held, though neither starts with the other."""
        if self._own is None or any(start.known.source is self._source for start in starts):
            return False
        if self._listing.is_whole_file:
            return True
        source, held = self._own
        for spans in (held.ids, source.form.ids, source.all_ids):
            theirs = self._documents.column(to_ids(spans), "hash")
            run = samples.run_at_own_path(self._hashes, theirs)
            if samples.share_in_runs(self._hashes, theirs, run) >= _MOST:
                return True
        last = self._documents.column(to_ids(held.ids), "hash")
        return held.length >= SHORT and samples.is_reordered(self._hashes, last)

    def _by_place(
        self, size: int, starts: list[_Start], base: _Start | None
    ) -> tuple[Longs, Longs]:
        """The ids of the documents in a common start, and those that the file supersedes."""
        ids, superseded = np.full(size, NO_DOCUMENT, np.int64), NO_IDS
        if base:
            ids[: base.common] = base.ids[: base.common]
        for start in (each for each in starts if each.is_shorter):
            kept, cut = np.split(start.ids, [start.common])
            superseded = np.append(superseded, cut)
            if start.known is self._own and start is not base:
                if start.known.form.length >= SHORT:
                    ids[np.isin(ids, kept)] = NO_DOCUMENT
                    ids[: start.common] = kept
                else:  # it was too short to be known for a copy
                    superseded = np.append(superseded, kept)
        return ids, np.setdiff1d(superseded, ids)

    def _by_hash(self, ids: Longs, continued: list[KnownText], base: _Start | None) -> None:
        """Fill in the ids that the continued texts have for the other documents."""
        lists = [_since_start(base)] if base else []
        for known in continued:
            if base is None or known.source is not base.known.source:
                lists += map(to_ids, _lists_of(known))
        forgotten = self._forgotten_ids()
        free = np.concatenate([*lists, forgotten[is_forgotten(self._documents.get(forgotten))]])
        if len(free := free[np.sort(np.unique(free, return_index=True)[1])]):
            free = free[~np.isin(free, ids)]
            free = free[self._documents.column(free, "state") != State.SUPERSEDED]
            new = np.flatnonzero(ids == NO_DOCUMENT)
            found, theirs = samples.matches(self._hashes[new], self._documents.column(free, "hash"))
            ids[new[found]] = free[theirs]

    def _by_text(self, ids: Longs, is_edit: bool, may_be_edit: bool) -> bool:
        """Match records whose text the path has held. Returns whether the file is an edit."""
        own, listing, first = self._own, self._listing, self._first
        matcher = TextMatcher(self._documents, listing, ids[first:], ids[:first])
        if own and not first and listing.has_records:
            held = to_ids(own.form.ids)
            if is_edit := is_edit or (may_be_edit and matcher.continues(held)):
                has_keys = bool(self._text.options.input_config.unique_by)
                matcher.match_counted(held, to_ids(own.source.all_ids), has_keys)
        matcher.match_forgotten(self._forgotten_ids())
        return is_edit

    def _forgotten_ids(self) -> Longs:
        return np.unique(to_ids([span for source in self._forgotten for span in source.all_ids]))

    def _shares_runs(self, known: KnownText) -> bool:
        if min(self._text.length, known.form.length) < SHORT:
            return False
        lists = (self._documents.column(to_ids(spans), "hash") for spans in _lists_of(known))
        return any(samples.share_in_runs(self._hashes, each, samples.RUN) > _MOST for each in lists)


def _lists_of(known: KnownText) -> Iterator[Spans]:
    yield known.form.ids
    if known.source.all_ids != known.form.ids:
        yield known.source.all_ids


def _since_start(start: _Start) -> Longs:
    """A source's ids from a start on. Lines trimmed off a log's front earlier never match again."""
    if start.known.source.all_ids == start.known.form.ids:
        return NO_IDS
    all_ids = to_ids(start.known.source.all_ids)
    return all_ids[np.isin(all_ids, start.ids).argmax() :]
