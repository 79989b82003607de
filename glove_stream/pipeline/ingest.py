"""Deciding what part of a file is new, by the table in `docs/operating.md`, and counting it."""

import logging
import os
import time
from collections.abc import Iterator
from itertools import chain

import numpy as np

from glove_stream.config import Config
from glove_stream.counts.batch import Batch
from glove_stream.counts.ledger import Source
from glove_stream.counts.pairs import Passage
from glove_stream.errors import UnreadableInputError
from glove_stream.pipeline.survey import Survey
from glove_stream.text.decoding import TextFile
from glove_stream.text.documents import Parsed, Parser
from glove_stream.text.fingerprint import FIRST_MARK
from glove_stream.text.folder import Signature, look_at
from glove_stream.text.marks import BREAK, HOLE
from glove_stream.text.tokenizer import UNSEGMENTED_ADVICE, Tokenizer

log = logging.getLogger(__name__)

_ORIGINALS_TO_COMPARE = 4
_MARKS = np.array([HOLE, BREAK], np.int32)


class Ingester:
    def __init__(self, config: Config, batch: Batch) -> None:
        self._config = config
        self._batch = batch
        self._vocabulary = batch.store.vocabulary
        self._tokenizer = Tokenizer(config.tokens.mode, config.tokens.lowercase)

    def take(self, name: str) -> Signature:
        """Count what is new in a file, and return its signature as it was read."""
        with TextFile(self._config.input_dir / name, self._config.input.encoding) as file:
            survey = Survey(name, file, self._batch.ledger, self._batch.store.workers)
            source = self._absorb(name, survey) if survey.fingerprint.length else None
        self._batch.ledger.put_sighting(name, file.signature, source.id if source else None)
        if self._batch.is_full:
            self._batch.commit_and_go_on()
        return file.signature

    def _absorb(self, name: str, survey: Survey) -> Source:
        length = survey.fingerprint.length
        prefixes = [
            known
            for known in survey.prefixes
            if known.length == length or self._continues(known, name, survey)
        ]
        source = prefixes[-1] if prefixes else None
        is_same = source is not None and source.length == length
        original = None if is_same else self._longer_original(survey)
        source = original or source or self._batch.ledger.new_source(survey.is_json)

        for known in survey.prefixes:
            # A paused copy was counted as a text of its own; now it proves to be part of another.
            if known is not source and _is_only_at(known, name):
                self._batch.subtract_all(known)
                self._batch.ledger.remove(known.id)
        source.seen_at(name)
        if original or (is_same and source.finished):
            self._batch.ledger.put(source)
        else:
            self._count(name, source, survey)
        return source

    def _continues(self, known: Source, name: str, survey: Survey) -> bool:
        is_short = known.length < FIRST_MARK
        if known.is_json != survey.is_json and (is_short or _is_only_at(known, name)):
            return False  # its first lines were too few to tell the format by
        if not is_short or known.name == name:
            return True
        sighting = self._batch.ledger.sighting(known.name)
        is_still_there = (
            sighting is not None
            and sighting.source == known.id
            and sighting.signature == look_at(self._config.input_dir, known.name)
        )
        return not is_still_there

    def _longer_original(self, survey: Survey) -> Source | None:
        """A known text of which this file is only the start, such as an older copy of a log."""
        marks, length = survey.fingerprint.marks, survey.fingerprint.length
        if marks:
            for known in self._batch.ledger.longer_sources(
                marks[-1], length, _ORIGINALS_TO_COMPARE
            ):
                if self._starts_with(known, survey):
                    return known
        return None

    def _starts_with(self, known: Source, survey: Survey) -> bool:
        """Compare word by word with the journal, since the known text's file may be gone."""
        journal, spellings = self._batch.journal, self._vocabulary.words
        passages = map(journal.get, journal.entries_of(known.id))
        counted = (
            "" if token == HOLE else spellings[token]
            for tokens, carried in passages
            for token in tokens[carried:].tolist()
            if token != BREAK
        )
        parser, open_end = self._parser(known), ""
        for text, _ in survey.read_from(0):
            open_end += text
            cut = parser.settled_length(open_end)
            for word in _words_of(parser.parse(open_end[:cut], 1)):
                if next(counted, None) not in (word, ""):
                    return False
            open_end = parser.bounded(open_end[cut:])
        return all(
            next(counted, "").startswith(word) for word in _words_of(parser.parse(open_end, 1))
        )

    def _parser(self, source: Source) -> Parser:
        return Parser(self._tokenizer, self._config.input.json_field if source.is_json else None)

    def _count(self, name: str, source: Source, survey: Survey) -> None:
        batch, parser = self._batch, self._parser(source)
        is_new, skipped_before = not source.length, source.skipped_records
        was_unsegmented = source.looks_unsegmented
        open_end = ""
        try:
            for text, fingerprint in survey.read_from(source.resume):
                if source.open_entry is not None:
                    batch.subtract(source, source.open_entry)
                source.open_entry, source.open_problems, source.finished = None, [], False
                open_end += text
                if cut := parser.settled_length(open_end):
                    parsed = parser.parse(open_end[:cut], source.line)
                    source.note_problems(parsed.problems)
                    source.context = self._add(source, parsed)[1]
                    source.line += open_end.count("\n", 0, cut)
                    source.resume = fingerprint.length - (len(open_end) - cut)
                open_end = parser.bounded(open_end[cut:])
                if fingerprint.length > source.length:
                    source.length, source.digest = fingerprint.length, fingerprint.digest
                    source.marks, source.time = fingerprint.marks.copy(), time.time()
                if batch.is_full and source.tokens and source.length < survey.fingerprint.length:
                    batch.ledger.put(source)
                    batch.commit_and_go_on()
        except UnreadableInputError:
            if source.length:
                batch.ledger.put(source)
            raise

        parsed = parser.parse(open_end, source.line)
        source.open_entry, source.open_problems = self._add(source, parsed)[0], parsed.problems
        if survey.file.ends_inside_character:
            reason = "the file ends inside a character; if it is complete, check input.encoding"
            source.open_problems.append((source.line, reason))
        source.finished = True
        problems = source.problems + source.open_problems
        if is_new and source.is_json and problems and not source.tokens:
            raise UnreadableInputError("no record can be used; line {}: {}".format(*problems[0]))
        batch.ledger.put(source)

        if source.skipped_records > skipped_before:
            line, reason = problems[min(skipped_before, len(problems) - 1)]
            log.warning("%s: %d skipped; line %d: %s", name, source.skipped_records, line, reason)
        if source.looks_unsegmented and not was_unsegmented:
            log.warning("%s: %s", name, UNSEGMENTED_ADVICE)

    def _add(self, source: Source, parsed: Parsed) -> tuple[int | None, list[int]]:
        """Count parsed text after the source's context. Return its entry and the next context."""
        source.looks_unsegmented |= parsed.looks_unsegmented
        parts = [np.array(source.context, np.int32)]
        for words, places in parsed.scans:
            # The marks are -2 and -1, so they index these last two.
            parts.append(np.append(self._vocabulary.intern(words), _MARKS)[places])
        tokens = np.concatenate(parts, dtype=np.int32)
        passage = Passage(tokens, len(source.context))
        has_tokens = (tokens[passage.carried :] != BREAK).any()
        context = tokens[-self._batch.store.header.window :].tolist()
        while BREAK in context:
            del context[: context.index(BREAK) + 1]
        return self._batch.add(source, passage) if has_tokens else None, context


def _is_only_at(source: Source, name: str) -> bool:
    return source.names == [os.fsencode(name)] and not source.forgotten_length


def _words_of(parsed: Parsed) -> Iterator[str]:
    return chain.from_iterable(
        ("" if place == HOLE else words[place] for place in places.tolist() if place != BREAK)
        for words, places in parsed.scans
    )
