"""One training pass, which brings the table up to date. A pass cut short changes nothing."""

from functools import partial
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from glove_stream.config import Training
from glove_stream.counts.view import CountsView
from glove_stream.machine.arrays import Floats
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Workers
from glove_stream.snapshots.files import Contents
from glove_stream.snapshots.similarity import most_frequent
from glove_stream.text_vectors import projection, tasks
from glove_stream.text_vectors.training_sample import MOST_VISITS, TrainingSample
from glove_stream.training.model import TextProgress

SQUARE, COUNT = 0, 1
_MOST_PASSES, _LEAST_PASSES = 15, 2
_FORGETTING = 8
"""A word starts anew if one in so many of its uses are forgotten."""
_ROWS_AT_ONCE = 16384


class TextState(NamedTuple):
    """A row of the table is a start vector plus a learned offset.

    Without a teacher the start is the word's current vector, so a word that no pass reaches still
    gains from later text. A teacher's start never changes, and is stored as part of the offset.
    """

    progress: TextProgress
    offsets: Floats
    facts: Floats
    """For each row: its AdaGrad sum, and its word's count plus 1. Zeros if it has not started."""
    projection: Floats
    """The projection of the teacher's vectors. It is empty until it has been fitted."""


class TrainingPass:
    def __init__(
        self, state: TextState, contents: Contents, counts: CountsView, settings: Training
    ) -> None:
        self._state, self._contents, self._counts = state, contents, counts
        then = state.progress
        self._random = np.random.default_rng([settings.seed, then.position.next_entry, 2])
        self._is_used = counts.is_present & ~counts.is_phrase
        if then.teacher:
            self._is_used &= np.isin(counts.ids, counts.answers.word_ids())
        self._sample = TrainingSample(counts, then, self._is_used, settings.memory_mb, self._random)
        self._facts = np.pad(state.facts, ((0, len(contents.words) - len(state.facts)), (0, 0)))
        self._projection = state.projection
        if then.teacher and not len(state.projection):
            self._projection = self._fit_projection()

    def run(self, workers: Workers, tracker: Tracker) -> tuple[Floats, TextState]:
        """Returns the table, and the state to keep."""
        then, counts, sample = self._state.progress, self._counts, self._sample
        kept, weights = self._kept_shares(), self._weights()
        offsets = np.zeros_like(self._contents.vectors)
        old = len(self._state.offsets)
        np.multiply(self._state.offsets, kept[:old, None], out=offsets[:old])
        if then.teacher:
            self._add_teachers_starts(offsets, weights * (1 - kept))
            weights[:] = 0
        table = self._contents.vectors * weights[:, None]
        table += offsets

        squares = (squares_before := self._facts[:, SQUARE] * kept).copy()
        report = partial(tracker.report, "learning text vectors")
        training = tasks.TableTrainer(table, squares, self._random, workers, report)
        if then.teacher:
            documents, vectors = sample.answers(kept)
            training.on_targets(documents, projection.of_documents(vectors, self._projection))
        text = sample.text(kept)
        passes = np.clip(MOST_VISITS / max(1, counts.position.tokens), _LEAST_PASSES, _MOST_PASSES)
        training.on_spans(
            text, min(passes, MOST_VISITS / max(1, text.sizes.sum())), sample.strength
        )

        moved = np.flatnonzero(squares != squares_before)
        offsets[moved] = table[moved] - self._contents.vectors[moved] * weights[moved, None]
        facts = np.column_stack((squares, (self._contents.counts + 1) * self._is_used))
        progress = replace(then, position=counts.position, strength=sample.strength)
        return table, TextState(progress, offsets, facts.astype(np.float32), self._projection)

    def _kept_shares(self) -> Floats:
        """How much of what it has learned each row keeps: less, the more of its text has gone."""
        sample, counts_then = self._sample, self._facts[:, COUNT] - 1
        kept = (self._is_used & (counts_then >= 0)).astype(np.float32)
        if sample.removed:
            ever = counts_then + sample.added_by_row()
            gone = (ever - self._contents.counts) / np.maximum(1, ever)
            kept *= np.clip(1 - gone * (_FORGETTING if sample.has_forgotten else 1), 0, 1)
        return kept

    def _weights(self) -> Floats:
        """Rare words start longer, as far as the documents are long. The mean length is 1."""
        strength, vectors = self._sample.strength, self._contents.vectors
        documents = max(1, self._counts.position.tokens) / tasks.typical_size(strength)
        rarity = np.log1p(documents / np.maximum(1, self._contents.counts))
        if self._state.progress.teacher:
            weights = lengths = np.sqrt(rarity) * self._is_used
        else:
            weights = rarity**strength * self._is_used
            lengths = weights * np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
        return (weights * self._is_used.sum() / max(lengths.sum(), 1e-30)).astype(np.float32)

    def _add_teachers_starts(self, offsets: Floats, weights: Floats) -> None:
        rows = np.flatnonzero(weights)
        for some in (rows[n : n + _ROWS_AT_ONCE] for n in range(0, len(rows), _ROWS_AT_ONCE)):
            vectors = self._counts.answers.of_words(self._counts.ids[some])
            offsets[some] += projection.of_words(vectors, self._projection) * weights[some, None]

    def _fit_projection(self) -> Floats:
        counts, dim = self._counts, self._contents.vectors.shape[1]
        rows = most_frequent(self._contents.counts, self._is_used, projection.WORDS_FOR_AXES)
        documents = [each.vector for each in counts.answers.of_documents(counts.answers.places())]
        return projection.fit(documents, counts.answers.of_words(counts.ids[rows]), dim)
