"""Counting a backlog: bringing the pairs up to date with the change log, in one pass.

The text is counted a batch at a time into sorted pieces. Each shard then merges all of its pieces
at once. Shards go in the order of their majors (a pair's higher word id), and the header records
the progress.
"""

import shutil
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128

from glove_stream.counts.backlog.increments import PIECE_CELLS, Increments, PieceIndex, Text
from glove_stream.counts.bookkeeping import Bookkeeping
from glove_stream.counts.changelog import ChangeLog
from glove_stream.counts.merging import Merged, Merger
from glove_stream.counts.phrases.known import Phrases
from glove_stream.counts.store import CountStore
from glove_stream.machine.arrays import Longs
from glove_stream.machine.build import build_name
from glove_stream.machine.shuffle import MapJob, Shuffle
from glove_stream.machine.tracking import Tracker
from glove_stream.storage.database import SCRATCH_FOLDER, Database
from glove_stream.storage.header import Backlog, write_header
from glove_stream.storage.sparse.runs import EVERY_KEY, Run
from glove_stream.storage.sparse.shards import Shard
from glove_stream.storage.sparse.table import Stack
from glove_stream.storage.transaction import Transaction
from glove_stream.vocabulary.rows import Rows

_SPREADING_SHARE = 0.6
"""The share of the time that counting into pieces takes, for the progress bar."""
_SLOTS_A_BATCH = 32
_SLOTS_A_TASK = 8
_COMMITTED_BYTES_A_TOKEN = 4
_END = (1 << 31) - 1
"""Higher than any major."""


class Slot(NamedTuple):
    """A range of majors, `low` <= major < `high`, and the one shard that holds any of them."""

    low: int
    high: int
    stack: Stack


Task = list[tuple[Slot, list[bytes]]]
"""Neighbouring slots, each with a copy of its shard's runs."""


def scratch_folder(database: Database) -> Path:
    return database.folder / SCRATCH_FOLDER


def remove_scratch(database: Database) -> None:
    shutil.rmtree(scratch_folder(database), ignore_errors=True)


def texts_of(backlog: Backlog, store: CountStore, txn: Transaction) -> Iterator[tuple[Text, int]]:
    """The backlog in batches, each with its number of tokens."""
    phrases = _phrases_of(backlog, store)
    packed, weight, tokens = list[bytes](), 0, 0
    for passage, count in ChangeLog(txn, store.totals).packed_from(backlog.first_entry):
        own = store.weight_of_packed(passage, count)
        if packed and weight + own > store.batch_tokens:
            yield Text(packed, store.pairing, phrases, not backlog.phrases), tokens
            packed, weight, tokens = [], 0, 0
        packed.append(passage)
        weight, tokens = weight + own, tokens + count
    if packed:
        yield Text(packed, store.pairing, phrases, not backlog.phrases), tokens


class BacklogCounter:
    def __init__(self, store: CountStore, rows: Rows, database: Database, tracker: Tracker) -> None:
        assert store.totals.backlog
        self._store, self._rows, self._database, self._tracker = store, rows, database, tracker
        self._backlog = store.totals.backlog
        self._slot_cells = store.batch_tokens // _SLOTS_A_BATCH + 1

    def run(self, shuffle: Shuffle) -> None:
        store = self._store
        index = PieceIndex(notes := self._spread(shuffle))
        with self._database.reading() as txn:
            merger = store.merger(txn, self._rows)
        # A task reads whole pieces, so with many texts it has to be larger to use most of each.
        cells = max(_SLOTS_A_TASK * self._slot_cells, 2 * len(notes) * PIECE_CELLS)
        groups = _grouped(self._slots(index), index, merger.folding.shard_cells, cells)
        picks = [index.picks(slots[0].low, slots[-1].high) for slots in groups]
        results = shuffle.gather(partial(_merge, merger), picks, map(self._task, groups))
        held, most_bytes = list[Merged](), _COMMITTED_BYTES_A_TOKEN * store.batch_tokens
        for done, (slots, merged) in enumerate(zip(groups, results, strict=True), 1):
            held.append(merged)
            if done == len(groups) or sum(each.bytes for each in held) >= most_bytes:
                self._commit(held, slots[-1].high)
            self._report(_SPREADING_SHARE + (1 - _SPREADING_SHARE) * done / len(groups))

    def _spread(self, shuffle: Shuffle) -> list[bytes]:
        store, shares, notes = self._store, list[float](), list[bytes]()

        def jobs(txn: Transaction) -> Iterator[MapJob]:
            for text, tokens in texts_of(self._backlog, store, txn):
                shares.append(max(1, tokens) / max(1, self._backlog.tokens))
                yield MapJob(_digest(text), shares[-1], partial(text.plan, store.pairs.singles))

        self._report(0)
        with self._database.reading() as txn:
            for each in shuffle.spread(jobs(txn)):
                notes.append(each)
                self._report(_SPREADING_SHARE * min(1, sum(shares[: len(notes)])))
        return notes

    def _slots(self, index: PieceIndex) -> list[Slot]:
        """Split the majors into slots, one a shard. A shard that gains too much is split first."""
        pairs, start = self._store.pairs, self._backlog.next_major
        cuts = index.cuts(self._slot_cells)
        with self._database.reading() as txn:
            firsts = np.array([first for first, _ in pairs.stacks(txn)[1:]], np.int64)
        owners = firsts.searchsorted(cuts, "right")
        is_kept = (np.bincount(owners)[owners] > 1) & (cuts > start)
        for owner in np.unique(owners[is_kept]).tolist():
            with self._database.writing() as txn:
                pairs.cut_at(txn, cuts[is_kept & (owners == owner)])
        with self._database.reading() as txn:
            stacks = [stack for stack in pairs.stacks(txn) if stack[0] >= start]
        edges = [start, *cuts[is_kept].tolist(), _END]
        return [*_slots_between(edges, stacks)]

    def _task(self, slots: list[Slot]) -> Task:
        with self._database.reading() as txn:
            stored = (self._store.pairs.packed_runs(txn, *slot.stack) for slot in slots)
            return [(slot, [*map(bytes, runs)]) for slot, runs in zip(slots, stored, strict=True)]

    def _commit(self, held: list[Merged], next_major: int) -> None:
        store, backlog, is_last = self._store, self._backlog, next_major == _END
        backlog.next_major, store.totals.backlog = next_major, None if is_last else backlog
        with self._database.writing() as txn:
            books = Bookkeeping(store, self._rows, txn, min_count=1)
            books.store_merged(held, 1)
            if is_last and backlog.phrases:  # only now, so that a history has all of their cells
                books.admit(_phrases_of(backlog, store).ids)
            books.finish()
            write_header(txn, store.header)
        if is_last:
            remove_scratch(self._database)

    def _report(self, done: float) -> None:
        self._tracker.report("counting", done)


def _phrases_of(backlog: Backlog, store: CountStore) -> Phrases:
    return Phrases(store.phrases.records[-backlog.phrases :]) if backlog.phrases else store.phrases


def _grouped(
    slots: list[Slot], index: PieceIndex, shard_cells: int, cells: int
) -> list[list[Slot]]:
    """Group neighbouring slots, so that each group has about the given number of cells."""
    sizes = index.cells_below(np.array([slot.low for slot in slots]))
    sizes += shard_cells * np.cumsum([0, *(bool(slot.stack[1]) for slot in slots[:-1])])
    firsts = np.flatnonzero(np.diff(sizes // cells, prepend=-1)).tolist()
    return [slots[first:stop] for first, stop in pairwise([*firsts, len(slots)])]


def _slots_between(edges: list[int], stacks: list[Stack]) -> Iterator[Slot]:
    """The slots between edges. No shard crosses an edge, and the slots leave no gaps."""
    firsts = np.array([first for first, _ in stacks], np.int64)
    places: Longs = firsts.searchsorted(edges)
    for (low, high), (first, stop) in zip(pairwise(edges), pairwise(places.tolist()), strict=True):
        own = stacks[first:stop] or [(low, 0)]
        bounds = pairwise([low, *(major for major, _ in own[1:]), high])
        yield from (Slot(*ends, stack) for ends, stack in zip(bounds, own, strict=True))


def _merge(merger: Merger, pieces: Iterable[memoryview], task: Task) -> Merged:
    singles = merger.folding.singles
    increments = Increments(pieces, singles)

    def shard_of(slot: Slot, packed: list[bytes]) -> Shard:
        # A shard is found by its first major, so one that may gain a lower one is written anew.
        whole = EVERY_KEY if slot.low < slot.stack[0] else None
        return Shard(slot.stack[0], [Run(each, singles) for each in packed], whole)

    return merger.merge(
        (shard_of(slot, packed), increments.between(slot.low, slot.high)) for slot, packed in task
    )


def _digest(text: Text) -> bytes:
    digest = xxh3_128(f"{build_name()} {text.counts_words}".encode())
    for part in (text.pairing.purged.tobytes(), text.phrases.records.tobytes(), *text.packed):
        digest.update(b"%d " % len(part))
        digest.update(part)
    return digest.digest()
