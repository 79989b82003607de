"""Counting documents that come from Python. They count whole or not at all."""

import time
from array import array
from collections.abc import Iterator
from functools import partial
from itertools import compress
from operator import length_hint

import numpy as np
from msgspec.structs import replace

from glove_stream.display import some_of
from glove_stream.documents.spans import to_ids
from glove_stream.documents.table import State, is_forgotten
from glove_stream.machine.arrays import Longs
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Mapper
from glove_stream.sources.change import Change
from glove_stream.sources.counting import Chunk, Defaults, NumberedBlock, chunks_of, count
from glove_stream.sources.files.pending import note_problems, warn_of_skipped
from glove_stream.sources.files.reading import tokenized
from glove_stream.sources.identity.keys import make_current
from glove_stream.sources.identity.source import PYTHON, Source
from glove_stream.sources.removal import cleanup
from glove_stream.text.cursor import START
from glove_stream.text.dates import day_of
from glove_stream.text.formats.listed import GivenDocuments, ListReader
from glove_stream.text.formats.reader import Block
from glove_stream.text.listing import advice_on
from glove_stream.text.rules import ReadOptions
from glove_stream.text.tokens.tokenizer import Tokenizer
from glove_stream.vocabulary.keys import hash_texts

_NAME = b"<python>"


class Update:
    def __init__(
        self, given: GivenDocuments, day: int | None, options: ReadOptions, mapper: Mapper
    ) -> None:
        """`day` holds for all the documents."""
        self._is_flat, blocks = options.is_flat, ListReader(options, given).blocks([], START)
        self._blocks = iter(mapper(partial(_prepared, tokenizer=options.tokenizer), blocks))
        self._chunks: Iterator[Chunk] = iter(())
        self._defaults = Defaults(day or day_of(time.time()), bool(day), replaces=False)
        self._done, self._expected = 0, length_hint(given.texts)
        self._keyed: list[tuple[Longs, Longs]] = []
        """Ids and their keys. They replace others only at the end, so that a failure loses none."""
        self._kept_out: list[str] = []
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
                self._end(change)
        note_problems(source, self._defaults.problems)
        change.ledger.put(source)
        if source.problems and not change.state.unfinished_update:
            warn_of_skipped(f"update {source.id}", source, source.problems[0])
        return not change.state.unfinished_update

    def _record(self, change: Change, source: Source, block: Block) -> Iterator[Chunk]:
        assert block.tokens
        span = change.documents.add(
            source.id, array("Q", block.hashes), array("Q", block.text_hashes)
        )
        source.all_ids = [*source.all_ids, span]
        self._defaults.problems += block.problems
        self._done += len(block.lines)
        self.warnings = [*dict.fromkeys([*self.warnings, *block.warnings])]
        if block.keys:
            self._take_keys(change, block, np.arange(*span))
        numbered = NumberedBlock(self._defaults, block, np.arange(*span))
        return chunks_of([numbered], block.tokens, self._is_flat, change.batch)

    def _take_keys(self, change: Change, block: Block, ids: Longs) -> None:
        keys, has_key = hash_texts(list(block.keys)), np.array([*map(bool, block.keys)])
        is_out = has_key & is_forgotten(change.documents.get(change.current.look_up(keys)))
        self._keyed.append((ids[has_key], keys[has_key]))
        self._kept_out += [key.replace("\x1f", "\t") for key in compress(block.keys, is_out)]
        block.bad = block.left_out = [*block.bad, *np.flatnonzero(is_out).tolist()]
        block.keys = ()

    def _end(self, change: Change) -> None:
        change.state.unfinished_update = None
        if self._keyed:
            ids, keys = np.hstack(self._keyed)
            is_counted = change.documents.column(ids, "state") == State.COUNTED
            make_current(change, ids[is_counted], keys[is_counted])
        if self._kept_out:
            self.warnings.append(
                f"these ids have been forgotten, and stay out: {some_of(self._kept_out)}"
            )


def _prepared(block: Block, tokenizer: Tokenizer) -> Block:
    warned = replace(block, warnings=[*block.warnings, *advice_on(block.documents, tokenizer)])
    return replace(tokenized(warned, tokenizer), text_hashes=block.text_hashes)


def drop_unfinished(change: Change) -> None:
    """Take out an update that was interrupted. Its documents were lost with their process."""
    if source := change.ledger.source(change.state.unfinished_update):
        change.take_out(to_ids(source.all_ids), State.WAITING)
        cleanup.remove(change, [source])
    change.state.unfinished_update = None
