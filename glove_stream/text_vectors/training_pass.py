"""One training pass, which brings a table up to date. A pass cut short changes nothing."""

import itertools
from collections.abc import Iterator
from functools import partial
from itertools import compress

import numpy as np
from msgspec.structs import replace

from glove_stream.config import Training
from glove_stream.counts.view import CountsView
from glove_stream.machine.arrays import Floats, Ids, Longs, slices
from glove_stream.machine.workers import Workers
from glove_stream.snapshots.encoding import subwords
from glove_stream.snapshots.files import Contents
from glove_stream.snapshots.similarity import most_frequent
from glove_stream.text_vectors import tasks
from glove_stream.text_vectors.composition import SpanSums, SubwordCache, WeightedSums, compose
from glove_stream.text_vectors.drift import mean_drift
from glove_stream.text_vectors.queries import PairTask
from glove_stream.text_vectors.starts import first_squares, starts_of
from glove_stream.text_vectors.state import SQUARE, TextState
from glove_stream.text_vectors.teaching import projection
from glove_stream.text_vectors.training_sample import MOST_VISITS, TrainingSample
from glove_stream.text_vectors.uses import count_uses

_MOST_PASSES, _LEAST_PASSES = 12, 1
_MOST_UPDATE_PASSES = 4
"""More would gain little, and move the vectors of old texts further."""
_ROWS_AT_ONCE = 2048


class TrainingPass:
    """It reads the store only while it is being made, so its steps may be spread over cycles."""

    def __init__(
        self,
        state: TextState,
        contents: Contents,
        counts: CountsView,
        settings: Training,
        workers: Workers,
        cache: SubwordCache,
    ) -> None:
        self._then = then = state.progress
        self.position, self.teacher = counts.position, then.teacher
        self._workers, self._word_rows = workers, len(contents.words)
        self._random = np.random.default_rng([settings.seed, then.position.next_entry, 2])
        self._sample = sample = TrainingSample(counts, then, settings.memory_mb, self._random)
        self._is_used = counts.is_present & ~counts.is_phrase
        self._projection = state.projection
        if then.teacher:
            self._is_used &= np.isin(counts.ids, counts.answers.word_ids())
            if not len(state.projection):
                self._projection = self._fit_projection(contents, counts)
        self._rows = count_uses(counts, state, contents.counts, self._is_used, sample.has_forgotten)
        self._words = self._compose(contents, counts, cache)

        size = len(self._rows.uses)
        has_steps = sample.is_due or then.teacher or counts.documents.details.pair_changes
        self._restarted = np.flatnonzero((self._rows.uses >= 0) & (self._rows.kept < 1))
        self._table = state.table  # it is copied unless no row in use will change
        if has_steps or len(self._restarted) or size > len(state.table):
            self._table = self._extended(state.table, state.word_rows, size)
        self._squares = self._extended(state.facts[:, SQUARE], state.word_rows, size)
        self._squares *= self._rows.kept
        # A teacher knows a word better than its subwords do.
        uses_subwords = bool(len(state.buckets)) and not then.teacher
        new_rows = np.flatnonzero(self._is_used & ~state.is_used(self._word_rows) & uses_subwords)
        self._probes = sample.probes()
        self._start_from_subwords(new_rows)
        self._probes_before = SpanSums(self._table, self._words, self._probes).sums
        self._restart_rows(contents, counts, settings.seed)
        self._start_from_subwords(new_rows)
        self._pairs: PairTask | None = None
        if counts.documents.details.pair_changes:
            compose_words = partial(self._compose_words, contents.words)
            share = sample.replayed_share
            self._pairs = PairTask(counts, then, state.ranks, compose_words, share, self._random)
        self.steps = self._steps()
        """Each takes one step of training, and gives the share that is done."""

    def result(self) -> tuple[Floats, TextState]:
        """Once all steps are taken: each word's whole vector, and the state to keep."""
        then, sample = self._then, self._sample
        probes = SpanSums(self._table, self._words, self._probes).sums
        moved = mean_drift(self._probes_before, probes)
        if self._pairs and then.learned and not len(probes):  # only pairs are new
            moved = self._pairs.drift
        progress = replace(
            then,
            position=self.position,
            calls=sample.last_call,
            learned=then.learned or self.position,
            trained=self.position if sample.is_due else then.trained,
            strength=sample.strength,
            drift=then.drift + moved,
        )
        facts = np.column_stack((self._squares, self._rows.uses + 1)).astype(np.float32)

        state = TextState(progress, self._table, facts, self._rows.buckets, self._projection)
        if self._pairs:
            state = state._replace(
                progress=replace(progress, pairs=self._pairs.progress), ranks=self._pairs.ranks
            )
        return self._words.part(slice(self._word_rows)).of(self._table, self._workers.map), state

    def _steps(self) -> Iterator[float]:
        sample, tokens = self._sample, max(1, self.position.tokens)
        trainer = tasks.TableTrainer(
            self._table, self._squares, self._words, self._random, self._workers
        )
        lost = None
        if sample.has_forgotten:
            by_row = np.where(self._rows.uses < 0, 0, 1 - self._rows.kept).astype(np.float32)
            lost = self._words.of(by_row[:, None])
        if self._then.teacher:
            documents, vectors = sample.answers(lost)
            targets = projection.of_documents(vectors, self._projection)
            yield from trainer.on_targets(documents, targets)
        text = sample.text(lost)
        most = _MOST_UPDATE_PASSES if self._then.learned else _MOST_PASSES
        passes = np.clip(MOST_VISITS / tokens, _LEAST_PASSES, most)
        passes = min(passes, MOST_VISITS / max(1, text.sizes.sum()))
        yield from trainer.on_spans(text, passes, sample.strength)
        if self._pairs:
            yield from self._pairs.steps(self._table, self._squares)

    def _compose(self, contents: Contents, counts: CountsView, cache: SubwordCache) -> WeightedSums:
        """The words that have rows, and then the sample's other words, which it is numbered by."""
        ids, rows = self._sample.ids, np.arange(self._word_rows, dtype=np.int32)
        numbers = counts.row_of[ids]
        others = np.flatnonzero(~np.append(self._is_used, False)[numbers])
        numbers[others] = self._word_rows + np.arange(len(others))
        self._sample.renumber(numbers)
        words = contents.words.copy()
        for row in np.flatnonzero(~self._is_used).tolist():
            words[row] = ""
        own_rows = np.append(np.where(self._is_used, rows, -1), np.full(len(others), -1, np.int32))
        found = cache.of(words, counts.spellings(ids[others]))
        return compose(found, own_rows, self._subword_rows())

    def _compose_words(self, row_words: list[str], words: list[str]) -> WeightedSums:
        """Any words, also those of queries, which have no id. They add no row."""
        row_of = dict(compress(zip(row_words, itertools.count()), self._is_used))
        own_rows = np.array([row_of.get(word, -1) for word in words], np.int32)
        return compose(subwords.buckets_of(words), own_rows, self._subword_rows())

    def _subword_rows(self) -> Ids:
        rows = subwords.rows_by_bucket(self._rows.buckets)
        rows[rows >= 0] += self._word_rows
        return rows

    def _extended(self, old: Floats, old_word_rows: int, size: int) -> Floats:
        """With zeros for the new words and the new subwords."""
        new, old_subwords = np.zeros((size, *old.shape[1:]), np.float32), old[old_word_rows:]
        parts = (new, old[:old_word_rows]), (new[self._word_rows :], old_subwords)
        self._workers.map(lambda part: np.copyto(part[0][: len(part[1])], part[1]), parts)
        return new

    def _start_from_subwords(self, rows: Longs) -> None:
        """A word that has just got a row keeps the vector that its subwords gave it."""
        self._table[rows] = 0
        self._table[rows] = self._words.only(rows).of(self._table) * (subwords.WITHOUT_ROW - 1)

    def _restart_rows(self, contents: Contents, counts: CountsView, seed: int) -> None:
        """Move each row to its start, by the share of its learning that it does not keep."""
        buckets, uses, kept = self._rows
        self._table[uses < 0] = 0
        if not len(rows := self._restarted):
            return
        keys = np.append(subwords.BUCKETS + np.arange(self._word_rows), buckets) + (seed << 32)
        meanings = self._meanings(rows, contents, counts)
        tokens, strength, is_taught = (
            self.position.tokens,
            self._sample.strength,
            bool(self.teacher),
        )

        def restart(part: slice) -> None:
            some = rows[part]
            starts = starts_of(keys[some], uses[some], meanings[part], tokens, strength, is_taught)
            self._table[some] += (starts - self._table[some]) * (1 - kept[some, None])
            self._squares[some] += first_squares(uses[some], tokens, strength) * (1 - kept[some])

        self._workers.map(restart, slices(len(rows), _ROWS_AT_ONCE))

    def _meanings(self, rows: Longs, contents: Contents, counts: CountsView) -> Floats:
        """For some rows, the mean vector of the words that hold them: ours, or the teacher's."""
        numbers = np.full(len(self._table) + 1, -1, np.int32)
        numbers[rows] = np.arange(len(rows))
        words = self._words._replace(rows=numbers[self._words.rows])
        holds_any = np.maximum.reduceat(words.rows, words.starts)[: self._word_rows] >= 0
        words = words.only(holders := np.flatnonzero(holds_any & self._is_used))
        uses = np.bincount(words.rows[words.rows >= 0], minlength=len(rows))
        shares = np.append(1 / np.maximum(1, uses), 0).astype(np.float32)[words.rows]

        vectors = self._vectors_of(holders, contents, counts)
        return words._replace(weights=shares).back(len(rows), vectors)

    def _vectors_of(self, rows: Longs, contents: Contents, counts: CountsView) -> Floats:
        if not self._then.teacher:
            vectors = contents.vectors
            lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[self._is_used]
            return vectors[rows] / np.float32(max(1e-30, lengths.sum()) / max(1, len(lengths)))
        vectors = np.empty((len(rows), contents.vectors.shape[1]), np.float32)
        for some in slices(len(rows), _ROWS_AT_ONCE):
            answers = counts.answers.of_words(counts.ids[rows[some]])
            vectors[some] = projection.of_words(answers, self._projection)
        return vectors

    def _fit_projection(self, contents: Contents, counts: CountsView) -> Floats:
        rows = most_frequent(contents.counts, self._is_used, projection.WORDS_FOR_AXES)
        documents = [each.vector for each in counts.answers.of_documents(counts.answers.places())]
        words = counts.answers.of_words(counts.ids[rows])
        return projection.fit(documents, words, contents.vectors.shape[1])
