"""Counting what is new in one file. A large one takes several batches."""

import logging
import os

from msgspec.structs import replace

from glove_stream.counts.batch import Batch
from glove_stream.sources import likeness, record_keys
from glove_stream.sources.ahead import ReadFile
from glove_stream.sources.forgetting import discard
from glove_stream.sources.identity import Verdict
from glove_stream.sources.ledger import Ledger
from glove_stream.sources.source import Source, edit_advice
from glove_stream.sources.survey import Survey
from glove_stream.storage.days import note_expired
from glove_stream.text.dates import day_of_file
from glove_stream.text.formats.reader import Part
from glove_stream.text.piece import Origin, count_tokens
from glove_stream.text.tokens.splitter import Splitter
from glove_stream.text.tokens.tokenizer import UNSEGMENTED_ADVICE

log = logging.getLogger(__name__)


class Reading:
    def __init__(
        self, survey: Survey | ReadFile, verdict: Verdict, splitter: Splitter, batch: Batch
    ) -> None:
        self.survey, self._verdict, self._batch = survey, verdict, batch
        self.source = source = verdict.source
        source.seen_at(os.fsencode(survey.name))
        self._skipped_before = source.skipped_records
        self._was_unsegmented = source.looks_unsegmented
        self._has_met_keys = False
        has_more = not source.is_finished and survey.length >= source.cursor.offset
        self._parts = None
        if has_more and not source.is_forgotten:
            self._subtract_open_end()
            for start in verdict.superseded:
                record_keys.release(batch, start.id)
            origin = Origin(source.id, day_of_file(survey.name, source.time))
            self._parts = survey.read(source.format, splitter, source.cursor, origin, self._claim)

    def go_on(self, batch: Batch, ledger: Ledger) -> bool:
        """Count until the file ends or the batch is full, and say whether the file has ended."""
        source, self._batch = self.source, batch
        if self._parts is not None:
            for part in self._parts:
                add_part(source, part, batch)
                if batch.is_full:
                    ledger.put(source)
                    return False
            self._finish()
        for start in self._verdict.superseded:
            source.take_over(start)
            discard(start, batch, ledger)
        return True

    def abandon(self, ledger: Ledger) -> None:
        """A new text adds nothing. Of one that has grown, all that has settled stays."""
        if self._verdict.is_new:
            discard(self.source, self._batch, ledger)
        elif self._parts is not None:
            self._subtract_open_end()
            ledger.put(self.source)

    def _claim(self, keys: list[str]) -> list[bool]:
        source, entry = self.source, self._batch.reserve_entry()
        self._has_met_keys |= bool(keys)
        if source.open_entry is None:
            source.open_entry = entry
        return record_keys.claim(self._batch, source.id, entry, keys, source.replaces)

    def _subtract_open_end(self) -> None:
        source, batch = self.source, self._batch
        if source.open_entry is not None:
            for entry in batch.entries_of(source.id, source.open_entry):
                source.tokens -= batch.subtract(source.id, entry)
            record_keys.release(batch, source.id, source.open_entry)
        source.open_entry, source.open_problems = None, []

    def _finish(self) -> None:
        source, survey, is_new = self.source, self.survey, self._verdict.is_new
        if survey.file.ends_inside_character:
            reason = "the file ends inside a character; if it is complete, check input.encoding"
            source.open_problems.append((source.cursor.line, reason))
        source.is_finished = survey.length == source.length
        if is_new:
            has_text = bool(source.tokens or source.start or self._has_met_keys)
            survey.refuse_if_useless(source.problems + source.open_problems, has_text)
        if not source.tokens:  # such as an export with no new record, which must be swept too
            note_expired(self._batch.txn, source.id, 0)

        warn_of_trouble(source, survey.name, self._skipped_before, self._was_unsegmented)
        old = survey.previous
        stays = old and old.id != source.replaces and old not in self._verdict.superseded
        if is_new and old and stays and _is_edit(old, source, self._batch):
            source.edit_of = old.id
            log.warning("%s: %s", survey.name, edit_advice(old.id))


def add_part(source: Source, part: Part, batch: Batch) -> None:
    tokens = count_tokens(part.piece.tokens)
    if tokens or part.piece.continues:
        entry = batch.add(part.piece)
        source.tokens += tokens
        if source.open_entry is None:
            source.open_entry = entry
        if part.cursor is None and not source.cursor.day:
            source.cursor = replace(source.cursor, day=part.piece.origin.day)
    source.open_problems += part.problems
    source.looks_unsegmented |= part.looks_unsegmented
    if part.cursor is not None:
        source.settle(part.cursor)


def warn_of_trouble(source: Source, name: str, skipped_before: int, was_unsegmented: bool) -> None:
    if source.skipped_records > skipped_before:
        problems = source.problems + source.open_problems
        line, reason = problems[min(skipped_before, len(problems) - 1)]
        log.warning("%s: %d skipped; line %d: %s", name, source.skipped_records, line, reason)
    if source.looks_unsegmented and not was_unsegmented:
        log.warning("%s: %s", name, UNSEGMENTED_ADVICE)


def _is_edit(old: Source, new: Source, batch: Batch) -> bool:
    return likeness.looks_edited(*(likeness.words_of(batch.pieces_of(s.id)) for s in (old, new)))
