"""Counting documents that come from Python. They count whole or not at all."""

import time
from array import array
from collections.abc import Iterable, Iterator
from operator import length_hint
from typing import Any

import numpy as np

from glove_stream.config import Input
from glove_stream.documents.spans import to_ids
from glove_stream.documents.table import State
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Mapper
from glove_stream.sources.change import Change
from glove_stream.sources.counting import Part, Setting, Share, count, parts_of
from glove_stream.sources.files.pending import note_problems, warn_of_skipped
from glove_stream.sources.files.reading import tokenized
from glove_stream.sources.identity.source import PYTHON, Source
from glove_stream.sources.removal import cleanup
from glove_stream.storage.header import StoreSettings
from glove_stream.text.cursor import START
from glove_stream.text.dates import day_of
from glove_stream.text.formats.listed import ListReader
from glove_stream.text.formats.reader import Block, Tags

_NAME = b"<python>"


class Update:
    def __init__(
        self,
        documents: Iterable[Any],
        day: int | None,
        tags: Tags,
        settings: StoreSettings,
        input_config: Input,
        mapper: Mapper,
    ) -> None:
        tokenizer, self._is_flat = settings.tokenizer, settings.is_flat
        blocks = ListReader(tokenizer, input_config, documents).blocks([], START)
        self._blocks = iter(mapper(lambda block: tokenized(block, tokenizer), blocks))
        self._parts: Iterator[Part] = iter(())
        self._setting = Setting(day or day_of(time.time()), bool(day), replaces=False, tags=tags)
        self._done, self._expected = 0, length_hint(documents)
        self.source_id: int | None = None

    def go_on(self, change: Change, tracker: Tracker) -> bool:
        """Count until the documents end or the batch is full, and say whether they have ended."""
        source = change.ledger.source(self.source_id) or change.ledger.new_source(PYTHON)
        source.names, source.time = [_NAME], time.time()
        self.source_id = change.state.unfinished_update = source.id
        while change.state.unfinished_update and not change.batch.is_full:
            tracker.report("reading", min(1, self._done / self._expected) if self._expected else 0)
            if part := next(self._parts, None):
                count(change, part)
            elif block := next(self._blocks, None):
                self._parts = self._enrol(change, source, block)
            else:
                change.state.unfinished_update = None
        note_problems(source, self._setting.problems)
        change.ledger.put(source)
        if source.problems and not change.state.unfinished_update:
            warn_of_skipped(f"update {source.id}", source, source.problems[0])
        return not change.state.unfinished_update

    def _enrol(self, change: Change, source: Source, block: Block) -> Iterator[Part]:
        assert block.parcel
        source.all_ids = [*source.all_ids, change.documents.add(array("Q", block.hashes), source.id)]
        self._setting.problems += block.problems
        self._done += len(block.lines)
        share, batch = Share(self._setting, block, np.arange(*source.all_ids[-1])), change.batch
        return parts_of([share], block.parcel, self._is_flat, batch.weights_of, batch.capacity)


def drop_unfinished(change: Change) -> None:
    """Its documents went with the process that had them, so it cannot be carried on."""
    if source := change.ledger.source(change.state.unfinished_update):
        change.take_out(to_ids(source.all_ids), State.WAITING)
        cleanup.remove(change, [source])
    change.state.unfinished_update = None
