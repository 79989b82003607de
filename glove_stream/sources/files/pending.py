"""Files that have been identified, on their way to being counted."""

import logging
import time
from collections.abc import Iterator
from functools import partial

import numpy as np

from glove_stream.counts.batch import Batch
from glove_stream.documents.table import NO_DOCUMENT
from glove_stream.machine.arrays import Longs
from glove_stream.machine.workers import Mapper
from glove_stream.sources.counting import Part, Setting, Share, parts_of
from glove_stream.sources.files.reading import Reading, parcel_of, tokenized
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.sources.identity.matching import Match
from glove_stream.sources.identity.source import PathRecord, Source
from glove_stream.text.cursor import Problem
from glove_stream.text.dates import date_in_path, day_of
from glove_stream.text.listing import PROBLEMS_KEPT
from glove_stream.text.tokens.tokenizer import Tokenizer

log = logging.getLogger(__name__)


class PendingFile:
    def __init__(self, reading: Reading, match: Match, record: PathRecord, ids: Longs) -> None:
        self._reading, self._listing, self._record = reading, match.listing, record
        self._ids, self._done = ids, match.first
        self.name, self.size = reading.text.name, match.listing.size
        self.is_small = reading.is_small
        day, replaces = date_in_path(self.name), reading.text.options.input_config.on_edit == "replace"
        self._setting = Setting(day or day_of(time.time()), bool(day), replaces)
        self._first_problem = next(iter(self._listing.problems + self._listing.open_problems), None)

    @property
    def share_done(self) -> float:
        return self._done / max(1, len(self._ids))

    def shares(self) -> Iterator[Share]:
        # The last document has no id if it is only the start of a known one.
        first, ids = self._done, self._ids
        if len(ids) < first + len(self._listing.hashes):
            ids = np.append(ids, NO_DOCUMENT)
        for block, places in self._listing.in_baskets():
            if block.lines:
                previous, self._done = ids[self._done - 1], self._done + len(block.lines)
                yield Share(self._setting, block, ids[first:][places], previous)

    def note_problems(self, ledger: Ledger) -> None:
        if self._setting.problems and (source := ledger.source(self._record.source)):
            self._first_problem = self._first_problem or self._setting.problems[0]
            note_problems(source, self._setting.problems)
            ledger.put(source)

    def finish(self, ledger: Ledger) -> None:
        self._record.signature = self._reading.signature
        ledger.put_path(self._record)
        if self._first_problem and (source := ledger.source(self._record.source)):
            warn_of_skipped(self.name, source, self._first_problem)
        for warning in () if self._listing.start.offset else self._listing.warnings:
            log.warning("%s: %s", self.name, warning)


def parts_of_jobs(
    files: list[PendingFile], batch: Batch, tokenizer: Tokenizer, is_flat: bool, mapper: Mapper
) -> Iterator[Part]:
    """Either one large file, whose blocks threads tokenize, or small ones that go together."""
    cut = partial(parts_of, is_flat=is_flat, weigh=batch.weights_of, most=batch.capacity)

    def with_tokens(share: Share) -> Share:
        return share._replace(block=tokenized(share.block, tokenizer))

    if files and not files[0].is_small:
        for share in mapper(with_tokens, files[0].shares()):
            yield from cut([share], share.block.parcel)
    elif shares := [share for file in files for share in file.shares()]:
        keys = [key for share in shares for key in set(share.block.keys)]
        # Files that contest a key take turns, as they would if they were large.
        for some in [shares] if len(keys) == len(set(keys)) else ([each] for each in shares):
            documents = [document for share in some for document in share.block.documents]
            yield from cut(some, parcel_of(documents, tokenizer))


def note_problems(source: Source, problems: list[Problem]) -> None:
    """Move them to the source."""
    cursor = source.form.cursor
    first_open = cursor.line if source.form.open else float("inf")
    closed = [each for each in problems if each[0] < first_open]
    source.open_problems = source.open_problems + [p for p in problems if p[0] >= first_open]
    source.problems = sorted(source.problems + closed)[:PROBLEMS_KEPT]
    source.problem_count += len(closed)
    problems.clear()


def warn_of_skipped(name: str, source: Source, problem: Problem) -> None:
    if source.skipped_records:
        log.warning("%s: %d skipped; line %d: %s", name, source.skipped_records, *problem)
