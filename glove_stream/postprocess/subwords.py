"""Turning rare words towards what their spelling predicts. `docs/design.md` gives the method."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from glove_stream.config import Training
from glove_stream.counts.editor import CountsEditor
from glove_stream.machine.arrays import Array, Floats, Ids, Longs, distinct, is_first, slices
from glove_stream.machine.tracking import Tracker
from glove_stream.machine.workers import Workers
from glove_stream.postprocess import subword_kernels as kernels
from glove_stream.postprocess.subword_kernels import Grams
from glove_stream.snapshots.files import Contents
from glove_stream.snapshots.grams import hashed_grams
from glove_stream.training.model import Model

_GRAM_SIZES = range(4, 7)
_HALVING_COUNT, _PHRASE_HALVING_COUNT = 1000, 50
"""The counts at which spelling has half its strength. A phrase often means more than its words."""
_MOST_SWEEPS = 12
_SETTLED_STEP = 0.01
_LEAST_MOVE = 0.06
"""A row is fitted again once its direction is this far from the one that it was fitted to."""
_REBUILDING_GROWTH = 1.1
_ROWS_AT_ONCE = 16384


class PhraseRows(NamedTuple):
    """The phrases' rows. They stay out of the regression, and lean on their words instead."""

    rows: Ids = np.empty(0, np.int32)
    parts: Ids = np.empty((0, 3), np.int32)
    """The rows of its words, or -1."""


class SubwordTransform:
    """Its saved state is the model's `residuals` and `spelled_revision`."""

    def __init__(self, counts: CountsEditor, tracker: Tracker) -> None:
        self._rows, self._store, self._tracker = counts.rows, counts.store, tracker
        self._fit: Subwords | None = None

    def apply(self, contents: Contents, model: Model, settings: Training) -> Contents:
        progress = model.progress
        if not settings.spelling:
            self._fit, progress.spelled_revision = None, ""
            model.residuals = np.zeros((0, model.dim), np.float32)
            return contents
        fit = self.fit_of(model)
        given = self._phrase_rows(model), contents.vectors, contents.counts
        if progress.spelled_revision != progress.revision:
            fit.refit(self._rows.words, *given)
            progress.spelled_revision = progress.revision
        return contents._replace(model_parts=fit.mix_into(*given, settings.spelling))

    def fit_of(self, model: Model) -> "Subwords":
        if self._fit is None or self._fit.model is not model:
            words, phrases = self._rows.words[: model.rows], self._phrase_rows(model)
            self._fit = Subwords(model, words, phrases, self._store.workers, self._tracker.beat)
        return self._fit

    def _phrase_rows(self, model: Model) -> PhraseRows:
        phrases = self._store.phrases
        rows, parts = self._rows.row_of[phrases.ids], self._rows.of_phrase_words(phrases.words)
        return PhraseRows(rows[rows < model.rows], parts[rows < model.rows])


class Subwords:
    """The fitted regression. It follows from the model's residuals, and is cached for speed."""

    def __init__(
        self,
        model: Model,
        words: list[str],
        phrases: PhraseRows,
        workers: Workers,
        beat: Callable[[], None] = lambda: None,
    ) -> None:
        self.model, self._workers, self._beat = model, workers, beat
        self._rebuild(words, phrases)

    def refit(self, words: list[str], phrases: PhraseRows, vectors: Floats, counts: Longs) -> None:
        """Follow the rows that have moved. A row of zeros drops out of the regression."""
        if len(words) > _REBUILDING_GROWTH * self._rows_at_rebuild:
            self._rebuild(words, phrases)
        self._add_rows(_distinct_grams(words, phrases, len(self._fits)), len(words))
        weights = _weights(vectors, counts, phrases)
        state, steps = (vectors, weights, self.model.residuals, self._fits), np.empty_like(weights)

        def measure(some: slice) -> None:
            arrays = *(each[some] for each in (*state, steps)), np.empty_like(vectors[0])
            kernels.measure_steps(*arrays)

        self._workers.map(measure, slices(len(words), _ROWS_AT_ONCE))
        steps[phrases.rows] = 0
        moved = np.flatnonzero(steps > _LEAST_MOVE * weights / (1 + weights) + 1e-20)
        random, step = np.random.default_rng(0), np.empty(self.model.dim, np.float32)
        for _ in range(_MOST_SWEEPS):
            random.shuffle(moved)
            stepped = 0.0
            for some in slices(len(moved), _ROWS_AT_ONCE):
                self._beat()
                stepped += kernels.refit(moved[some], self._grams, *state, step)
            if stepped <= _SETTLED_STEP * len(moved):
                break
        if len(phrases.rows):
            kernels.compose(*phrases, vectors, self.model.residuals)
        self.model.residuals[phrases.rows[weights[phrases.rows] == 0]] = 0

    def mix_into(
        self, phrases: PhraseRows, vectors: Floats, counts: Longs, strength: float
    ) -> dict[str, Array]:
        """Change the vectors in place. Returns the arrays by which a reader can undo that."""
        halving = np.full(len(counts), _HALVING_COUNT)
        halving[phrases.rows] = _PHRASE_HALVING_COUNT
        lean = strength * halving / (halving + counts)
        weights = _weights(vectors, counts, phrases)
        # A row's fit is its direction less residual / weight.
        pulls = np.divide(lean / (1 + lean), weights, np.zeros_like(weights), where=weights > 0)
        shifts, scales = np.empty(vectors.shape, np.int8), np.empty((len(vectors), 2), np.float32)
        arrays: tuple[Array, ...] = vectors, self.model.residuals, pulls, shifts, scales
        self._workers.map(
            lambda some: kernels.mix(*(a[some] for a in arrays)), slices(len(pulls), _ROWS_AT_ONCE)
        )
        return {"spelling_shifts": shifts, "spelling_scales": scales}

    def _rebuild(self, words: list[str], phrases: PhraseRows) -> None:
        """Give a vector to each n-gram that two words share. Any other is a word's own."""
        found, dim = _distinct_grams(words, phrases), self.model.dim
        hashes = np.sort(found[1])
        repeated = hashes[1:][hashes[1:] == hashes[:-1]]
        self._shared = repeated[is_first(repeated)]
        self._rows_at_rebuild, self._fits = len(words), np.empty((0, dim), np.float32)
        vectors = np.zeros((len(self._shared), dim), np.float32)
        self._grams = Grams(np.zeros(1, np.int64), np.empty(0, np.int32), vectors[:0, 0], vectors)
        was_fitted = bool(len(self.model.residuals))
        self._add_rows(found, len(words))
        self._beat()
        if was_fitted:
            kernels.restore(self._grams, self.model.residuals, self._fits)

    def _add_rows(self, found: tuple[Longs, Longs], rows: int) -> None:
        (places, hashes), old, added = found, self._grams, rows - len(self._fits)
        slots = _places_in(self._shared, hashes)
        sizes = np.bincount(places[slots >= 0], minlength=added)
        shares = np.maximum(1, np.bincount(places, minlength=added)) ** -0.5
        self._grams = old._replace(
            starts=np.concatenate((old.starts, old.starts[-1] + np.cumsum(sizes))),
            slots=np.concatenate((old.slots, slots[slots >= 0]), dtype=np.int32),
            shares=np.concatenate((old.shares, shares), dtype=np.float32),
        )
        self._fits = _lengthened(self._fits, rows)
        self.model.residuals = _lengthened(self.model.residuals, rows)


def _weights(vectors: Floats, counts: Longs, phrases: PhraseRows) -> Floats:
    """Frequent words teach the n-grams more, since their vectors are surer."""
    is_present = np.einsum("ij,ij->i", vectors, vectors) > 0
    logs = np.log1p(np.maximum(counts, 1)) * is_present
    logs[phrases.rows] = 0
    weights = np.square(logs * np.count_nonzero(logs) / max(logs.sum(), 1e-30), dtype=np.float32)
    weights[phrases.rows] = is_present[phrases.rows]
    return weights


def _distinct_grams(words: list[str], phrases: PhraseRows, first: int = 0) -> tuple[Longs, Longs]:
    """The distinct n-grams of the rows from `first` on: each one's row offset and hash, sorted."""
    # Its n-grams would make a possessive a double of its stem, and crowd out other neighbours.
    some = ["" if word.endswith("'s") else word for word in words[first:]]
    for row in phrases.rows[phrases.rows >= first].tolist():
        some[row - first] = ""
    places, hashes = hashed_grams(some, _GRAM_SIZES)
    both = distinct(places << 32 | hashes)
    return both >> 32, both & 0xFFFFFFFF


def _places_in(rising: Longs, hashes: Longs) -> Longs:
    """The index of each value in a sorted array, or -1. Sorted queries are much faster."""
    order = np.sort(hashes << 31 | np.arange(len(hashes)))
    wanted, places = order >> 31, np.empty_like(order)
    found = np.searchsorted(rising, wanted)
    places[order & 0x7FFFFFFF] = np.where(np.append(rising, -1)[found] == wanted, found, -1)
    return places


def _lengthened(array: Floats, rows: int) -> Floats:
    """Append rows of zeros. Spare room is kept behind them, so that most calls copy nothing."""
    room = array if array.base is None else array.base
    if len(room) < rows:
        room = np.zeros((rows + rows // 4, array.shape[1]), np.float32)
        room[: len(array)] = array
    return room[:rows]
