"""Files that the ledger has recorded, while their documents are being counted."""

import logging
import time
from collections.abc import Iterator

import numpy as np

from glove_stream.counts.batch import Batch
from glove_stream.documents.table import NO_DOCUMENT
from glove_stream.machine.arrays import Longs
from glove_stream.machine.workers import Mapper
from glove_stream.sources.counting import Chunk, Defaults, NumberedBlock, chunks_of
from glove_stream.sources.files.reading import is_small, tokenize, tokenized
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.sources.identity.matching import Match
from glove_stream.sources.identity.source import PathRecord, Source
from glove_stream.text.cursor import Problem
from glove_stream.text.dates import date_in_path, day_of
from glove_stream.text.file_text import FileText
from glove_stream.text.listing import PROBLEMS_KEPT
from glove_stream.text.rules import ReadOptions

log = logging.getLogger(__name__)


class PendingFile:
    def __init__(self, text: FileText, match: Match, record: PathRecord, ids: Longs) -> None:
        self._text, self._listing, self._record = text, match.listing, record
        self._ids, self._done = ids, match.first
        self.name, self.size, self.is_small = text.name, match.listing.size, is_small(text)
        day, replaces = date_in_path(self.name), text.options.input_config.on_edit == "replace"
        self._defaults = Defaults(day or day_of(time.time()), bool(day), replaces)
        self._first_problem = next(iter(self._listing.problems + self._listing.open_problems), None)

    @property
    def share_done(self) -> float:
        return self._done / max(1, len(self._ids))

    def blocks(self) -> Iterator[NumberedBlock]:
        # The last document has no id if it is only the start of a known one.
        first, ids = self._done, self._ids
        if len(ids) < first + len(self._listing.hashes):
            ids = np.append(ids, NO_DOCUMENT)
        for block, places in self._text.listed_blocks(self._listing):
            if block.lines:
                previous, self._done = ids[self._done - 1], self._done + len(block.lines)
                yield NumberedBlock(self._defaults, block, ids[first:][places], previous)

    def note_problems(self, ledger: Ledger) -> None:
        if self._defaults.problems and (source := ledger.source(self._record.source)):
            self._first_problem = self._first_problem or self._defaults.problems[0]
            note_problems(source, self._defaults.problems)
            ledger.put(source)

    def finish(self, ledger: Ledger) -> None:
        self._record.signature = self._text.signature
        ledger.put_path(self._record)
        if self._first_problem and (source := ledger.source(self._record.source)):
            warn_of_skipped(self.name, source, self._first_problem)
        for warning in () if self._listing.start.offset else self._listing.warnings:
            log.warning("%s: %s", self.name, warning)


def chunks_of_files(
    files: list[PendingFile], batch: Batch, options: ReadOptions, mapper: Mapper
) -> Iterator[Chunk]:
    """Tokenize one large file, block by block in threads, or several small files together."""

    def with_tokens(each: NumberedBlock) -> NumberedBlock:
        return each._replace(block=tokenized(each.block, options.tokenizer))

    if files and not files[0].is_small:
        for each in mapper(with_tokens, files[0].blocks()):
            yield from chunks_of([each], each.block.tokens, options.is_flat, batch)
    elif blocks := [each for file in files for each in file.blocks()]:
        keys = [key for each in blocks for key in set(each.block.keys) - {""}]
        # Files that share a key are counted one after the other, as large files are.
        for some in [blocks] if len(keys) == len(set(keys)) else ([each] for each in blocks):
            documents = [document for each in some for document in each.block.documents]
            yield from chunks_of(
                some, tokenize(documents, options.tokenizer), options.is_flat, batch
            )


def note_problems(source: Source, problems: list[Problem]) -> None:
    """Move the problems found so far to the file's source."""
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
