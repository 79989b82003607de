"""Which known text a file is. There is one rule:

    Of all the texts ever seen, each one that is not the start of another counts once,
    from the end of the longest forgotten text that it starts with.

A short text is not the start of another, except of what its own file has grown into.
"""

import os
import time
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from glove_stream.counts.batch import Batch
from glove_stream.sources import likeness
from glove_stream.sources.folder import look_at
from glove_stream.sources.ledger import Ledger
from glove_stream.sources.source import Source
from glove_stream.sources.survey import Survey
from glove_stream.text.cursor import Cursor
from glove_stream.text.piece import Origin
from glove_stream.text.tokens.splitter import Splitter

_SOURCES_TO_COMPARE = 16


class Verdict(NamedTuple):
    source: Source
    """The text that the file holds, or holds the start of."""
    is_new: bool
    superseded: list[Source]
    """Counted texts that have proved to be the start of that one."""


class Identifier:
    def __init__(self, root: Path, splitter: Splitter, batch: Batch, ledger: Ledger) -> None:
        self._root, self._splitter, self._batch, self._ledger = root, splitter, batch, ledger

    def identify(self, survey: Survey, replaced: Source | None) -> Verdict:
        """`replaced` is about to go, so the file cannot be a start of it."""
        own_id = survey.previous.id if survey.previous else None
        starts = [s for s in survey.starts if s.id == own_id or not s.fingerprint.is_short]
        same = self._ledger.with_digest(survey.fingerprint.digest)
        matches = chain([same], self._longer_texts(survey))
        source = next((known for known in matches if known and known != replaced), None)
        is_new = False
        if source is None:
            starts = starts or [*filter(self._has_moved, survey.starts)][-1:]
            # Its first lines may have been too few to tell the format by.
            if starts and not starts[-1].is_forgotten and starts[-1].format == survey.format:
                source = starts[-1]
                source.take_over(source)
                source.fingerprint, source.is_finished = survey.fingerprint, False
            else:
                source, is_new = self._new_source(survey, starts), True
            source.time = time.time()
        superseded = [known for known in starts if known is not source and not known.is_forgotten]
        if survey.recipe.unique_by:  # they hold records that the longer text has skipped
            superseded = [known for known in superseded if known.format != source.format]
        return Verdict(source, is_new, superseded)

    def words_in(self, survey: Survey, known: Source) -> Iterator[str]:
        """The file's words, read as a known text was."""
        parts = survey.read(
            known.format, self._splitter, Cursor(known.start, known.start_line), Origin()
        )
        return likeness.words_of(part.piece for part in parts)

    def _new_source(self, survey: Survey, starts: list[Source]) -> Source:
        source = self._ledger.new_source(survey.format, survey.fingerprint)
        if starts:
            last = starts[-1]
            source.start = last.length if last.is_forgotten else last.start
            source.follows = last.follows + [last.id] * last.is_forgotten
            source.start_line = survey.line_at(source.start)
            source.cursor = Cursor(source.start, source.start_line)
        return source

    def _has_moved(self, known: Source) -> bool:
        """Whether no path holds a text any more, as when its log has been rotated."""
        return not any(
            (sighting := self._ledger.sighting(name))
            and sighting.source == known.id
            and sighting.signature == look_at(self._root, os.fsdecode(name))
            for name in known.names
        )

    def _longer_texts(self, survey: Survey) -> Iterator[Source]:
        """Known texts of which this file is only the start, such as an older copy of a log."""
        fingerprint = survey.fingerprint
        if fingerprint.is_short:
            return
        others = islice(self._ledger.longer_sources(fingerprint), _SOURCES_TO_COMPARE)
        for known in chain(filter(None, [survey.previous]), others):
            if fingerprint.may_be_start_of(known.fingerprint) and self._words_agree(survey, known):
                yield known

    def _words_agree(self, survey: Survey, known: Source) -> bool:
        if survey.fingerprint.length <= known.start:
            return survey.fingerprint.length == known.start
        if self._ledger.expired_tokens(known.id) or (
            survey.recipe.date_field and known.problem_count
        ):
            return True  # the window or a future date has taken words, so only the hashes can tell
        words = self.words_in(survey, known)
        if known.is_forgotten:
            checks = self._ledger.checks(known.id) or b""
            return likeness.passes_checks(words, checks, known.is_finished)
        counted = likeness.words_of(self._batch.pieces_of(known.id))
        return likeness.is_start_of(words, counted, known.is_finished)


def replaced_by(survey: Survey, held_length: int | None) -> Source | None:
    """Under `on_edit = "replace"`, the text that the path held whole and no longer starts with."""
    old = survey.previous
    if survey.recipe.on_edit != "replace" or old is None or old.is_forgotten:
        return None
    is_kept = old.fingerprint.digest == survey.fingerprint.digest or old in survey.starts
    return None if is_kept or held_length not in (None, old.length) else old
