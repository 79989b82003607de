"""Counting documents that come from Python. They count whole or not at all."""

import time
from array import array
from collections.abc import Iterable, Iterator
from functools import partial
from operator import length_hint
from typing import Any

import numpy as np
from msgspec.structs import replace

from glove_stream.documents.spans import to_ids
from glove_stream.documents.table import State
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Mapper
from glove_stream.sources.change import Change
from glove_stream.sources.counting import Chunk, Defaults, NumberedBlock, chunks_of, count
from glove_stream.sources.files.pending import note_problems, warn_of_skipped
from glove_stream.sources.files.reading import tokenized
from glove_stream.sources.identity.source import PYTHON, Source
from glove_stream.sources.removal import cleanup
from glove_stream.text.cursor import START
from glove_stream.text.dates import day_of
from glove_stream.text.formats.listed import ListReader
from glove_stream.text.formats.reader import Block, Tags
from glove_stream.text.listing import advice_on
from glove_stream.text.rules import ReadOptions
from glove_stream.text.tokens.tokenizer import Tokenizer

_NAME = b"<python>"


class Update:
    def __init__(
        self,
        documents: Iterable[Any],
        day: int | None,
        tags: Tags,
        options: ReadOptions,
        mapper: Mapper,
    ) -> None:
        self._is_flat, blocks = options.is_flat, ListReader(options, documents).blocks([], START)
        self._blocks = iter(mapper(partial(_prepared, tokenizer=options.tokenizer), blocks))
        self._chunks: Iterator[Chunk] = iter(())
        self._defaults = Defaults(day or day_of(time.time()), bool(day), replaces=False, tags=tags)
        self._done, self._expected = 0, length_hint(documents)

        self.source_id: int | None = None
        self.warnings: list[str] = []

    def go_on(self, change: Change, tracker: Tracker) -> bool:
        """Count until the documents end or the batch is full, and say whether they have ended."""
        source = change.ledger.source(self.source_id) or change.ledger.new_source(PYTHON)
        source.names, source.time = [_NAME], time.time()
        self.source_id = change.state.unfinished_update = source.id
        while change.state.unfinished_update and not change.batch.is_full:
            tracker.report("reading", min(1, self._done / self._expected) if self._expected else 0)
            if chunk := next(self._chunks, None):
                count(change, chunk)
            elif block := next(self._blocks, None):
                self._chunks = self._record(change, source, block)
            else:
                change.state.unfinished_update = None
        note_problems(source, self._defaults.problems)
        change.ledger.put(source)
        if source.problems and not change.state.unfinished_update:
            warn_of_skipped(f"update {source.id}", source, source.problems[0])
        return not change.state.unfinished_update

    def _record(self, change: Change, source: Source, block: Block) -> Iterator[Chunk]:
        assert block.tokens
        span = change.documents.add(source.id, array("Q", block.hashes))
        source.all_ids = [*source.all_ids, span]
        self._defaults.problems += block.problems
        self._done += len(block.lines)
        self.warnings = [*dict.fromkeys([*self.warnings, *block.warnings])]
        numbered = NumberedBlock(self._defaults, block, np.arange(*span))
        return chunks_of([numbered], block.tokens, self._is_flat, change.batch)


def _prepared(block: Block, tokenizer: Tokenizer) -> Block:
    return tokenized(replace(block, warnings=advice_on(block.documents, tokenizer)), tokenizer)


def drop_unfinished(change: Change) -> None:
    """Take out an update that was interrupted. Its documents were lost with their process."""
    if source := change.ledger.source(change.state.unfinished_update):
        change.take_out(to_ids(source.all_ids), State.WAITING)
        cleanup.remove(change, [source])
    change.state.unfinished_update = None
