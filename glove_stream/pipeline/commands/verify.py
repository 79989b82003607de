"""Checking the store, the checkpoint and the snapshots. It only reads, so the daemon may run."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from glove_stream.config import Config
from glove_stream.counts import pair_kernels
from glove_stream.counts.backlog.counter import texts_of
from glove_stream.counts.changelog import ChangeLog
from glove_stream.counts.passages import Passage, in_batches
from glove_stream.counts.store import CountStore
from glove_stream.counts.view import position_of
from glove_stream.documents.table import Documents, State
from glove_stream.errors import GloveStreamError, SnapshotError
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Workers
from glove_stream.pipeline.opening import open_for_reading
from glove_stream.snapshots.reader import open_snapshot
from glove_stream.snapshots.versions import Versions
from glove_stream.sources.identity.ledger import Ledger
from glove_stream.storage.sparse.cells import Cells, make_keys
from glove_stream.storage.transaction import Transaction
from glove_stream.text.tokens.numbered import Origin, count_tokens
from glove_stream.training import checkpoint
from glove_stream.vocabulary.rows import Rows

_REBUILT = "the next run rebuilds it from the counts"


def verify(config: Config, workers: Workers, tracker: Tracker) -> dict[str, list[str]]:
    """The faults found in each part."""
    faults: dict[str, list[str]] = {"store": [], "checkpoint": [], "snapshots": []}
    head = None
    try:
        head = checkpoint.check(config.checkpoint_file)
    except FileNotFoundError:
        pass
    except GloveStreamError as error:
        faults["checkpoint"].append(_checkpoint_fault(error))
    try:
        with open_for_reading(config) as database:
            for done in database.check_through():
                tracker.report("checking", done)
            with database.reading() as txn:
                store = CountStore(txn, workers, config.training.memory_mb)
                rows = store.load_rows(txn)
                faults["store"] += _recount(store, rows, txn, tracker)
        if head:
            checkpoint.check_fits(
                head, store.header.publishing.space, position_of(store.totals, len(rows))
            )
    except checkpoint.DamagedCheckpointError as error:
        faults["checkpoint"].append(_checkpoint_fault(error))
    except GloveStreamError as error:
        faults["store"].append(str(error))
    versions = Versions(config.snapshots_dir)
    faults["snapshots"] += [*versions.link_faults, *_snapshot_faults(versions, versions.kept)]
    return faults


def checksum_faults(config: Config, versions: Versions, needs_checkpoint: bool) -> Iterator[str]:
    """The quick part of `verify` that needs no store: the checkpoint, and versions in use."""
    try:
        checkpoint.check(config.checkpoint_file)
    except FileNotFoundError:
        if needs_checkpoint:
            yield f"{config.checkpoint_file} is missing; {_REBUILT}"
    except PermissionError:
        pass  # it is its owner's alone
    except GloveStreamError as error:
        yield _checkpoint_fault(error)
    in_use = {versions.latest, *versions.control.pinned}.intersection(versions.kept)
    yield from _snapshot_faults(versions, sorted(filter(None, in_use)))


def _checkpoint_fault(error: GloveStreamError) -> str:
    is_damaged = isinstance(error, checkpoint.DamagedCheckpointError)
    return f"{error}; {_REBUILT}" if is_damaged else str(error)


def _recount(store: CountStore, rows: Rows, txn: Transaction, tracker: Tracker) -> Iterator[str]:
    """Count the change log again and compare. The sums are linear, so batches just add up."""
    totals, stored, nonzeros = store.totals, 0, 0
    partners = np.zeros_like(rows.partners)
    for shard in store.pairs.shards(txn):
        cells = shard.read()
        stored += _linear_sum(cells)
        scratch = np.empty_like(cells.keys)
        nonzeros += pair_kernels.tally_changes(
            *cells, cells.values, rows.row_of, partners, scratch
        )[0]

    log, found = ChangeLog(txn, totals), dict[int, tuple[Origin, int]]()

    def passages() -> Iterator[Passage]:
        done = 0
        for entry, origin, passage in log.all_added():
            found[entry] = origin, count_tokens(passage.own_tokens)
            tracker.report("verifying", (done := done + found[entry][1]) / max(1, totals.tokens))
            yield passage

    recounted, frequencies = -_still_to_count(store, txn), np.zeros(totals.word_ids, np.int64)
    for batch in in_batches(passages(), store.batch_tokens):
        recounted += _sum_from(0, store.counter(batch).counts(), store.workers)
        counted = store.word_counts(batch).frequencies
        frequencies[counted.majors] += counted.values

    by_source = sorted((origin.source, entry, size) for entry, (origin, size) in found.items())
    by_day = sorted((origin.day, entry, size) for entry, (origin, size) in found.items())
    stored_frequencies = store.frequencies_of(txn, np.arange(totals.word_ids))
    checks = {
        "the counts differ from a recount of the text": (stored - recounted) % 2**64 == 0,
        "the word frequencies differ from a recount": (frequencies == stored_frequencies).all(),
        "the token totals disagree": totals.tokens == sum(size for _, _, size in by_day),
        "the inputs disagree with the text": _do_documents_agree(store, txn, by_source),
        "the index of inputs is wrong": by_source == list(log.by_source()),
        "the index of dates is wrong": by_day == list(log.between(0, sys.maxsize)),
        "the number of nonzeros is wrong": totals.nonzeros == nonzeros,
        "the words' partners are miscounted": (partners == rows.partners).all(),
    }
    yield from (f"{fault}; restore a backup" for fault, holds in checks.items() if not holds)


def _still_to_count(store: CountStore, txn: Transaction) -> int:
    """Sum the backlog's cells that have not been stored yet."""
    if (backlog := store.totals.backlog) is None:
        return 0
    texts = texts_of(backlog, store, txn)
    return sum(_sum_from(backlog.next_major, text.counts(), store.workers) for text, _ in texts)


def _sum_from(major: int, counts: list[Callable[[], Cells]], workers: Workers) -> int:
    def sum_of(count: Callable[[], Cells]) -> int:
        cells = count()
        return _linear_sum(cells.part(slice(cells.keys.searchsorted(make_keys(major, 0)), None)))

    return sum(workers.map(sum_of, counts))


def _do_documents_agree(
    store: CountStore, txn: Transaction, entries: list[tuple[int, int, int]]
) -> bool:
    """Whether each entry of the change log has just the tokens that the ledger places there."""
    state, placed = store.header.sources, Counter[int]()
    for _, rows in Documents(txn, state).pages():
        rows = rows[rows["state"] == State.COUNTED]
        distinct, places = np.unique(rows["entry"], return_inverse=True)
        placed.update(dict(zip(distinct.tolist(), np.bincount(places, rows["size"]), strict=True)))
    leaving, sources = {*ChangeLog(txn, store.totals).leaving()}, {*Ledger(txn, state).source_ids()}
    return all(
        source in sources if entry < state.first_listed_entry else placed[entry] == tokens
        for source, entry, tokens in entries
        if entry not in leaving
    )


def _linear_sum(cells: Cells) -> int:
    mixed = cells.keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(31)) | np.uint64(1)
    return int((mixed * cells.values.view(np.uint64)).sum())


def _snapshot_faults(versions: Versions, numbers: Iterable[int]) -> Iterator[str]:
    for version in numbers:
        try:
            open_snapshot(versions.root, version, verify=True)
        except SnapshotError as error:
            if versions.folder(version).exists():  # else retention removed it meanwhile
                yield str(error)
