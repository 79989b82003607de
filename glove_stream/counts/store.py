"""The tables of the co-occurrence store, and the ways to read them. `batch.py` writes."""

import math

import numpy as np

from glove_stream.counts.pairs import PairCounter, Pairing, Passage
from glove_stream.counts.phrases.known import NO_PHRASES, Phrases, load_phrases
from glove_stream.machine.arrays import Array, Longs
from glove_stream.machine.workers import Crew, Workers
from glove_stream.storage.header import read_header
from glove_stream.storage.sparse.cells import Cells, distance_weights, make_keys, pair_keys
from glove_stream.storage.sparse.runs import overlay
from glove_stream.storage.sparse.table import Table
from glove_stream.storage.transaction import Transaction
from glove_stream.text.piece import MAX_FLAT_TOKENS
from glove_stream.vocabulary.ids import Vocabulary

_BYTES_PER_TOKEN = 64
_MAX_BATCH_TOKENS = 1 << 25
_LEAST_SHARD_CELLS = 1 << 15


class CountStore:
    def __init__(self, txn: Transaction, workers: Workers, memory_mb: int) -> None:
        self.workers = workers
        self.crew: Crew = workers
        """Who reads files ahead, and counts and merges pairs."""
        self.header = read_header(txn)
        self.is_flat = self.header.weighting == "flat"
        singles = distance_weights(1 if self.is_flat else self.header.window)
        self.weights = np.ones(MAX_FLAT_TOKENS, np.int64) if self.is_flat else singles
        """By distance, in whole units."""
        self.unit = int(self.weights[1])
        self.batch_tokens = min(_MAX_BATCH_TOKENS, (memory_mb << 20) // _BYTES_PER_TOKEN)
        self.vocabulary = Vocabulary(txn, self.header, workers)
        self.phrases = load_phrases(txn) if self.header.phrases else NO_PHRASES

        self.last_addition: tuple[int, list[Cells]] | None = None
        """If the change log ends in one small addition: its first entry, and its cells' totals."""

        ones = distance_weights(1)
        self.pairs = Table("pairs", singles, workers)
        self.frequencies = Table("frequencies", ones, workers)
        self.partners = Table("partners", ones, workers)
        self.mirrors = Table("mirrors", ones, workers)
        """For a word with no row yet, the higher ids that it pairs with."""
        self.records = Table("records", ones, workers)
        """From the key of a record (`input.unique_by`) to the source that holds it."""
        # Each shard costs a cycle some time. But a run needs free pages in a row, and if it is
        # large for its file, the file keeps growing.
        header = self.header
        for table in self.tables:
            table.shard_cells = lambda: max(_LEAST_SHARD_CELLS, 24 * math.isqrt(header.tokens))

    @property
    def tables(self) -> list[Table]:
        small = self.vocabulary.index, self.frequencies, self.partners, self.records
        return [*small, self.vocabulary.free_ids, self.mirrors, self.pairs]

    def frequencies_of(self, txn: Transaction, ids: Array) -> Longs:
        return self.frequencies.look_up(txn, make_keys(ids, 0))

    def counts_with(self, txn: Transaction, word: int) -> Longs:
        """X[word, k] in whole units, for every id k."""
        return self.pairs.values_at(txn, pair_keys(word, np.arange(self.header.word_ids)))

    def history(self, txn: Transaction, ids: Array) -> Cells:
        """Every cell that some words had before they got their rows, and some later ones."""
        majors = np.sort(ids).astype(np.int64)
        mirrored = self.mirrors.read_majors(txn, majors)
        keys = np.sort(make_keys(mirrored.minors, mirrored.majors))
        elsewhere = Cells(keys, self.pairs.values_at(txn, keys))
        return overlay(self.pairs.read_majors(txn, majors), elsewhere)

    @property
    def pairing(self) -> Pairing:
        return Pairing(self.weights, self.is_flat, self.header.word_ids, self.vocabulary.purged)

    def counter(self, passages: list[Passage]) -> PairCounter:
        return PairCounter(passages, self.pairing, self.phrases, self.workers)

    def set_phrases(self, txn: Transaction, records: Array) -> None:
        """The counts must already be those of these phrases."""
        self.phrases, self.header.phrases = Phrases(records), len(records)
        self.phrases.save(txn)
