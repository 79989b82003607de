"""Checking the store, the checkpoint and the snapshots. It only reads, so the daemon may run."""

import struct
from collections.abc import Iterator

import lmdb
import numpy as np

from glove_stream.config import Config
from glove_stream.counts.cells import Cells
from glove_stream.counts.database import Database, Transaction
from glove_stream.counts.journal import Journal
from glove_stream.counts.ledger import Ledger
from glove_stream.counts.pairs import PairCounter
from glove_stream.counts.store import CountStore
from glove_stream.errors import GloveStreamError, SnapshotError
from glove_stream.machine.workers import Workers
from glove_stream.snapshots.releases import Releases
from glove_stream.snapshots.writer import damaged_files
from glove_stream.training import checkpoint

_DAMAGE = (lmdb.Error, ValueError, IndexError, struct.error, GloveStreamError)


def verify(config: Config, workers: Workers) -> dict[str, list[str]]:
    """The faults found in each part."""
    faults: dict[str, list[str]] = {"store": [], "checkpoint": [], "snapshots": []}
    model = None
    try:
        model = checkpoint.load(config.state_dir / checkpoint.CHECKPOINT_FILE)
    except FileNotFoundError:
        pass
    except checkpoint.DamagedCheckpointError as error:
        faults["checkpoint"].append(f"{error}; the next start rebuilds it from the counts")
    try:
        with Database.for_reading(config.state_dir) as database, database.reading() as txn:
            store = CountStore(database, txn, workers, config.training.memory_mb)
            faults["store"] += _store_faults(store, txn)
            if model:
                checkpoint.check_fits(model, store.header, len(store.vocabulary.row_words))
    except checkpoint.DamagedCheckpointError as error:
        faults["checkpoint"].append(str(error))
    except _DAMAGE as error:
        faults["store"].append(f"it cannot be read: {error}")
    faults["snapshots"] += _snapshot_faults(Releases(config.snapshots_dir))
    return faults


def _store_faults(store: CountStore, txn: Transaction) -> Iterator[str]:
    """Count the journal again and compare. The sums are linear, so pieces just add up."""
    header, vocabulary = store.header, store.vocabulary
    for _ in store.mirrors.checked_shards(txn):
        pass
    stored = nonzeros = 0
    for shard in store.pairs.checked_shards(txn):
        cells = shard.read()
        stored += _linear_sum(cells)
        nonzeros += cells.size

    recounted = tokens = 0
    frequencies = np.zeros_like(vocabulary.frequencies)
    for piece in store.pieces(Journal(store.database, txn).passages_from(0)):
        store.workers.report("verifying", tokens / max(1, header.tokens))
        counter = PairCounter(piece, vocabulary.blocked)
        recounted += sum(map(_linear_sum, counter.slices(store.weights, store.workers)))
        frequencies += counter.frequencies
        tokens += counter.token_count

    in_ledger = sum(source.tokens for source in Ledger(store.database, txn, header).sources())
    checks = {
        "the counts differ from a recount of the journal": (stored - recounted) % 2**64 == 0,
        "the word frequencies differ from a recount": (frequencies == vocabulary.frequencies).all(),
        "the token totals disagree": header.tokens == tokens == in_ledger,
        "the number of nonzeros is wrong": header.nonzeros == nonzeros,
    }
    yield from (f"{fault}; restore a backup" for fault, holds in checks.items() if not holds)


def _linear_sum(cells: Cells) -> int:
    mixed = cells.keys.view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(31)) | np.uint64(1)
    return int((mixed * cells.values.view(np.uint64)).sum())


def _snapshot_faults(releases: Releases) -> Iterator[str]:
    for version in releases.versions:
        folder = releases.folder(version)
        try:
            faults = [f"{folder / name} fails its checksum" for name in damaged_files(folder)]
        except (OSError, KeyError, SnapshotError) as error:
            faults = [f"{folder}: {error}"]
        if folder.exists():  # else retention removed it meanwhile
            yield from faults
    if releases.versions and releases.open_released() is None:
        yield f"{releases.root}/latest does not lead to a readable snapshot"
