"""Counting documents that come from Python. They count whole or not at all."""

import os
import time
from collections.abc import Iterable
from operator import length_hint
from typing import Any

from glove_stream.config import Input
from glove_stream.counts.batch import Batch
from glove_stream.sources.fingerprint import DIGEST_BYTES, Fingerprint
from glove_stream.sources.ledger import Ledger
from glove_stream.sources.reading import add_part, warn_of_trouble
from glove_stream.sources.source import PYTHON, Source
from glove_stream.text.cursor import Cursor
from glove_stream.text.dates import day_of
from glove_stream.text.formats.listed import ListReader
from glove_stream.text.piece import Origin
from glove_stream.text.tokens.splitter import Splitter

_NAME = b"<python>"


class Update:
    def __init__(
        self, documents: Iterable[Any], day: int | None, splitter: Splitter, recipe: Input
    ) -> None:
        self._reader = ListReader(splitter, recipe, documents)
        self._day, self._expected = day, length_hint(documents)
        self.source: Source | None = None

    @property
    def share_done(self) -> float:
        return (
            min(1, self.source.cursor.line / self._expected)
            if self.source and self._expected
            else 0
        )

    def go_on(self, batch: Batch, ledger: Ledger) -> bool:
        """Count until the documents end or the batch is full, and say whether they have ended."""
        if (source := self.source) is None:
            # A random digest, since each update counts, whatever it holds.
            source = ledger.new_source(PYTHON, Fingerprint(digest=os.urandom(DIGEST_BYTES)))
            source.names, source.time, self.source = [_NAME], time.time(), source
            origin = Origin(source.id, self._day or day_of(source.time))
            self._parts = self._reader.read([], Cursor(), origin)
        for part in self._parts:
            add_part(source, part, batch)
            batch.store.workers.report("reading", self.share_done)
            if batch.is_full:
                break
        else:
            source.is_finished = True
            warn_of_trouble(source, f"update {source.id}", 0, False)
        ledger.header.unfinished_update = None if source.is_finished else source.id
        ledger.put(source)
        return source.is_finished
