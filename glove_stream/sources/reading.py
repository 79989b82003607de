"""Counting what is new in one file. A large one takes several batches."""

import logging
import os

from glove_stream.counts.batch import Batch
from glove_stream.errors import UnreadableInputError
from glove_stream.sources import likeness
from glove_stream.sources.forgetting import discard
from glove_stream.sources.identity import Verdict
from glove_stream.sources.ledger import Ledger
from glove_stream.sources.source import Source, edit_advice
from glove_stream.sources.survey import Survey
from glove_stream.text.piece import Origin, count_tokens, day_of
from glove_stream.text.reader import Part, Reader
from glove_stream.text.tokenizer import UNSEGMENTED_ADVICE

log = logging.getLogger(__name__)


class Reading:
    def __init__(self, survey: Survey, verdict: Verdict, reader: Reader, batch: Batch) -> None:
        self.survey, self._verdict = survey, verdict
        self.source = source = verdict.source
        source.seen_at(os.fsencode(survey.name))
        self._skipped_before = source.skipped_records
        self._was_unsegmented = source.looks_unsegmented
        has_more = not source.is_finished and survey.fingerprint.length >= source.cursor.offset
        self._parts = None
        if has_more and not source.is_forgotten:
            self._subtract_open_end(batch)
            origin = Origin(source.id, day_of(source.time))
            self._parts = reader.read(survey.read_from(source.cursor.offset), source.cursor, origin)

    def go_on(self, batch: Batch, ledger: Ledger) -> bool:
        """Count until the file ends or the batch is full, and say whether the file has ended."""
        source = self.source
        if self._parts is not None:
            for part in self._parts:
                self._add(batch, part)
                if batch.is_full:
                    ledger.put(source)
                    return False
            self._finish(batch)
        for start in self._verdict.superseded:
            source.take_over(start)
            discard(start, batch, ledger)
        ledger.put(source)
        return True

    def abandon(self, batch: Batch, ledger: Ledger) -> None:
        """A new text adds nothing. Of one that has grown, all that has settled stays."""
        if self._verdict.is_new:
            discard(self.source, batch, ledger)
        elif self._parts is not None:
            self._subtract_open_end(batch)
            ledger.put(self.source)

    def _add(self, batch: Batch, part: Part) -> None:
        source, tokens = self.source, count_tokens(part.piece.tokens)
        if tokens or part.piece.continues:
            entry = batch.add(part.piece)
            source.tokens += tokens
            if source.open_entry is None:
                source.open_entry = entry
        source.open_problems += part.problems
        source.looks_unsegmented |= part.looks_unsegmented
        if part.cursor is not None:
            source.settle(part.cursor)

    def _subtract_open_end(self, batch: Batch) -> None:
        source = self.source
        if source.open_entry is not None:
            for entry in batch.entries_of(source.id, source.open_entry):
                source.tokens -= batch.subtract(source.id, entry)
        source.open_entry, source.open_problems = None, []

    def _finish(self, batch: Batch) -> None:
        source, survey, is_new = self.source, self.survey, self._verdict.is_new
        if survey.file.ends_inside_character:
            reason = "the file ends inside a character; if it is complete, check input.encoding"
            source.open_problems.append((source.cursor.line, reason))
        source.is_finished = survey.fingerprint.length == source.length
        problems = source.problems + source.open_problems
        if is_new and source.format != "text" and problems and not (source.tokens or source.start):
            raise UnreadableInputError("no record can be used; line {}: {}".format(*problems[0]))

        if (skipped := source.skipped_records) > self._skipped_before:
            line, reason = problems[min(self._skipped_before, len(problems) - 1)]
            log.warning("%s: %d skipped; line %d: %s", survey.name, skipped, line, reason)
        if source.looks_unsegmented and not self._was_unsegmented:
            log.warning("%s: %s", survey.name, UNSEGMENTED_ADVICE)
        old = survey.previous
        if is_new and old and old not in self._verdict.superseded and _is_edit(old, source, batch):
            source.edit_of = old.id
            log.warning("%s: %s", survey.name, edit_advice(old.id))


def _is_edit(old: Source, new: Source, batch: Batch) -> bool:
    return likeness.looks_edited(*(likeness.words_of(batch.pieces_of(s.id)) for s in (old, new)))
