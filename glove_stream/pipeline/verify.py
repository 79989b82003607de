"""Checking the store, the checkpoint and the snapshots. It only reads, so the daemon may run."""

from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from glove_stream.config import Config
from glove_stream.counts import pair_kernels
from glove_stream.counts.changelog import ChangeLog, in_batches
from glove_stream.counts.pairs import Passage
from glove_stream.counts.store import CountStore
from glove_stream.counts.view import position_of
from glove_stream.errors import GloveStreamError, SnapshotError
from glove_stream.machine.workers import Workers
from glove_stream.pipeline.opening import open_for_reading
from glove_stream.snapshots.checking import open_checked
from glove_stream.snapshots.versions import Versions
from glove_stream.sources.ledger import Ledger
from glove_stream.storage.sparse.cells import Cells
from glove_stream.storage.transaction import Transaction
from glove_stream.text.piece import count_tokens
from glove_stream.training import checkpoint
from glove_stream.vocabulary.rows import Rows

_REBUILT = "the next run rebuilds it from the counts"


def verify(config: Config, workers: Workers) -> dict[str, list[str]]:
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
                workers.report("checking", done)
            with database.reading() as txn:
                store = CountStore(txn, workers, config.training.memory_mb)
                rows = Rows(store, txn)
                faults["store"] += _recount(store, rows, txn)
        if head:
            checkpoint.check_fits(head, store.header.space, position_of(store.header, len(rows)))
    except checkpoint.DamagedCheckpointError as error:
        faults["checkpoint"].append(_checkpoint_fault(error))
    except GloveStreamError as error:
        faults["store"].append(str(error))
    releases = Versions(config.snapshots_dir)
    faults["snapshots"] += [*releases.link_faults, *_snapshot_faults(releases, releases.versions)]
    return faults


def checksum_faults(config: Config, releases: Versions, owes_checkpoint: bool) -> Iterator[str]:
    """The quick part of `verify` that needs no store: the checkpoint, and versions in use."""
    try:
        checkpoint.check(config.checkpoint_file)
    except FileNotFoundError:
        if owes_checkpoint:
            yield f"{config.checkpoint_file} is missing; {_REBUILT}"
    except PermissionError:
        pass  # it is its owner's alone
    except GloveStreamError as error:
        yield _checkpoint_fault(error)
    in_use = {releases.latest, *releases.control.pinned}.intersection(releases.versions)
    yield from _snapshot_faults(releases, sorted(filter(None, in_use)))


def _checkpoint_fault(error: GloveStreamError) -> str:
    is_damaged = isinstance(error, checkpoint.DamagedCheckpointError)
    return f"{error}; {_REBUILT}" if is_damaged else str(error)


def _recount(store: CountStore, rows: Rows, txn: Transaction) -> Iterator[str]:
    """Count the change log again and compare. The sums are linear, so batches just add up."""
    header, stored, nonzeros = store.header, 0, 0
    partners = np.zeros_like(rows.partners)
    for shard in store.pairs.shards(txn):
        cells = shard.read()
        stored += _linear_sum(cells)
        scratch = np.empty_like(cells.keys)
        nonzeros += pair_kernels.tally_changes(
            *cells, cells.values, rows.row_of, partners, scratch
        )[0]

    log = ChangeLog(txn, header)
    by_source, by_day, passages_by_source = Counter[int](), Counter[int](), Counter[int]()

    def passages() -> Iterator[Passage]:
        for origin, passage in log.all_added():
            tokens = count_tokens(passage.own_tokens)
            by_source[origin.source] += tokens
            by_day[origin.day] += tokens
            passages_by_source[origin.source] += 1
            yield passage

    recounted, frequencies = 0, np.zeros(header.word_ids, np.int64)
    for batch in in_batches(passages(), store.batch_tokens):
        store.workers.report("verifying", by_source.total() / max(1, header.tokens))
        counter = store.counter(batch)
        recounted += sum(map(_linear_sum, counter.slices()))
        counted = counter.census.frequencies
        frequencies[counted.majors] += counted.values

    ledger = Ledger(txn, header)
    in_ledger = Counter({source.id: ledger.tokens_left(source) for source in ledger.sources()})
    leaving = Counter({source: by_source[source] for source in header.leaving})
    stored_frequencies = store.frequencies_of(txn, np.arange(header.word_ids))
    checks = {
        "the counts differ from a recount of the text": (stored - recounted) % 2**64 == 0,
        "the word frequencies differ from a recount": (frequencies == stored_frequencies).all(),
        "the token totals disagree": header.tokens == by_source.total(),
        "the inputs disagree with the text": by_source == in_ledger + leaving,
        "the index of inputs is wrong": passages_by_source == log.indexed_passages_by_source(),
        "the index of dates is wrong": by_day == log.indexed_tokens_by_day(),
        "the number of nonzeros is wrong": header.nonzeros == nonzeros,
        "the words' partners are miscounted": (partners == rows.partners).all(),
    }
    yield from (f"{fault}; restore a backup" for fault, holds in checks.items() if not holds)


def _linear_sum(cells: Cells) -> int:
    mixed = cells.keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(31)) | np.uint64(1)
    return int((mixed * cells.values.view(np.uint64)).sum())


def _snapshot_faults(releases: Versions, versions: Iterable[int]) -> Iterator[str]:
    for version in versions:
        try:
            open_checked(releases.root, version)
        except SnapshotError as error:
            if releases.folder(version).exists():  # else retention removed it meanwhile
                yield str(error)
