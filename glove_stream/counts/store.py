"""The tables of the co-occurrence store, and the ways to read them. `batch.py` writes."""

import math

import numpy as np

from glove_stream.counts.merging import Merger
from glove_stream.counts.pairs import PairCounter, Pairing
from glove_stream.counts.passages import Passage, unpack
from glove_stream.counts.phrases.known import NO_PHRASES, Phrases, load_phrases
from glove_stream.counts.word_counts import WordCounts, with_phrases, word_uses
from glove_stream.machine.arrays import Array, Longs
from glove_stream.machine.workers import Workers
from glove_stream.storage.header import read_header
from glove_stream.storage.sparse.cells import Cells, distance_weights, make_keys, pair_keys
from glove_stream.storage.sparse.runs import overlay
from glove_stream.storage.sparse.table import Table
from glove_stream.storage.transaction import Transaction
from glove_stream.text.tokens.numbered import BREAK, MAX_FLAT_TOKENS
from glove_stream.text.tokens.redaction import Redactor
from glove_stream.vocabulary.ids import Vocabulary
from glove_stream.vocabulary.rows import Rows

PASSAGE_OVERHEAD = 32
"""A passage's own objects and ledger records weigh about as much as this many tokens."""

_BYTES_PER_TOKEN = 64
_USUAL_WINDOW = 10
_FLAT_SQUARES_A_TOKEN = 3
_MAX_BATCH_TOKENS = 1 << 25
_LEAST_SHARD_CELLS = 1 << 15


class CountStore:
    def __init__(self, txn: Transaction, workers: Workers, memory_mb: int) -> None:
        self.workers = workers
        self.header = read_header(txn)
        self.settings, self.totals = settings, totals = self.header.settings, self.header.totals
        singles = distance_weights(1 if settings.is_flat else settings.window)
        self.weights = np.ones(MAX_FLAT_TOKENS, np.int64) if settings.is_flat else singles
        """The weight of a pair at each distance, as whole numbers."""
        self.unit = int(self.weights[1])
        self.batch_tokens = min(_MAX_BATCH_TOKENS, (memory_mb << 20) // _BYTES_PER_TOKEN)
        self.vocabulary = Vocabulary(txn, totals, workers)
        self.phrases = load_phrases(txn) if totals.phrases else NO_PHRASES

        ones = distance_weights(1)
        self.pairs = Table("pairs", singles, workers)
        self.frequencies = Table("frequencies", ones, workers)
        self.partners = Table("partners", ones, workers)
        self.mirrors = Table("mirrors", ones, workers)
        """For each word that has no row yet, the higher ids that it pairs with."""
        # Each shard costs a cycle some time. But a run needs free pages in a row, and if it is
        # large for its file, the file keeps growing.
        for table in self.tables:
            table.shard_cells = lambda: max(_LEAST_SHARD_CELLS, 24 * math.isqrt(totals.tokens))

    @property
    def tables(self) -> list[Table]:
        small = self.vocabulary.index, self.frequencies, self.partners
        return [*small, self.vocabulary.free_ids, self.mirrors, self.pairs]

    def redactor(self) -> Redactor | None:
        """For text that is kept. None while no word is blocked."""
        words = self.vocabulary
        return Redactor(self.settings.tokenizer, words.is_blocked) if words.has_blocked else None

    def load_rows(self, txn: Transaction) -> Rows:
        return Rows(txn, self.totals, self.frequencies, self.partners)

    def weights_of(self, sizes: Longs) -> Longs:
        """How much of `batch_tokens` each document takes, with room for its pairs."""
        if self.settings.is_flat:
            return sizes + sizes**2 // _FLAT_SQUARES_A_TOKEN
        return sizes * max(self.settings.window, _USUAL_WINDOW) // _USUAL_WINDOW

    def weight_of(self, passage: Passage) -> int:
        ends = np.append(np.flatnonzero(passage.tokens == BREAK), len(passage.tokens))
        return int(self.weights_of(np.diff(ends, prepend=0)).sum()) + PASSAGE_OVERHEAD

    def weight_of_packed(self, packed: bytes, tokens: int) -> int:
        if self.settings.is_flat:
            return self.weight_of(unpack(packed).without_gaps())
        return int(self.weights_of(np.array(tokens))) + PASSAGE_OVERHEAD

    def frequencies_of(self, txn: Transaction, ids: Array) -> Longs:
        return self.frequencies.look_up(txn, make_keys(ids, 0))

    def count_of(self, txn: Transaction, first: str, second: str) -> float:
        ids = self.vocabulary.ids_of(txn, [first, second])
        if ids.min() < 0:
            return 0.0
        return int(self.pairs.values_at(txn, pair_keys(ids[:1], ids[1:]))[0]) / self.unit

    def counts_with(self, txn: Transaction, word: int) -> Longs:
        """X[word, k] in whole units, for every id k."""
        return self.pairs.values_at(txn, pair_keys(word, np.arange(self.totals.word_ids)))

    def history(self, txn: Transaction, ids: Array) -> Cells:
        """Every cell that some words had before they got their rows. Some later ones come too."""
        majors = np.sort(ids).astype(np.int64)
        mirrored = self.mirrors.read_majors(txn, majors)
        keys = np.sort(make_keys(mirrored.minors, mirrored.majors))
        elsewhere = Cells(keys, self.pairs.values_at(txn, keys))
        return overlay(self.pairs.read_majors(txn, majors), elsewhere)

    @property
    def pairing(self) -> Pairing:
        is_flat = self.settings.is_flat
        return Pairing(self.weights, is_flat, self.totals.word_ids, self.vocabulary.purged)

    def counter(self, passages: list[Passage]) -> PairCounter:
        return PairCounter(passages, self.pairing, self.phrases)

    def word_counts(self, passages: list[Passage]) -> WordCounts:
        ids, uses, tokens = word_uses([each.own_tokens for each in passages], self.totals.word_ids)
        is_kept = ~np.isin(ids, self.vocabulary.purged)
        return with_phrases(ids[is_kept], uses[is_kept], tokens, passages, self.phrases)

    def merger(self, txn: Transaction, rows: Rows) -> Merger:
        return Merger(self.pairs.folding(txn, self.totals.batch), rows.row_of, len(rows))

    def set_phrases(self, txn: Transaction, records: Array) -> None:
        """Set the known phrases. The counts and the backlog must already include them."""
        self.phrases, self.totals.phrases = Phrases(records), len(records)
        self.phrases.save(txn)
