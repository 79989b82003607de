"""Centring the vectors and evening out their strongest directions.

A few directions, those that tell function words apart, otherwise dominate every cosine. The map
is symmetric, so it never rotates the space, and it changes as slowly as the vectors do.
"""

from typing import NamedTuple

import numpy as np

from glove_stream.config import Training
from glove_stream.counts.editor import CountsEditor
from glove_stream.machine.arrays import Floats, Longs, slices
from glove_stream.machine.workers import Workers
from glove_stream.snapshots.files import Contents
from glove_stream.snapshots.similarity import most_frequent
from glove_stream.training.model import Model

_SAMPLE_WORDS = 20_000
_CENTRE_POWER = 0.75
_VARIANCE_FLOOR = 0.05
_ROWS_PER_TASK = 1024


class Whitening(NamedTuple):
    centre: Floats
    matrix: Floats

    def apply(self, vectors: Floats, workers: Workers) -> Floats:
        whitened = np.empty_like(vectors)

        def whiten_rows(some: slice) -> None:
            np.matmul(vectors[some] - self.centre, self.matrix, out=whitened[some])

        workers.map(whiten_rows, slices(len(vectors), _ROWS_PER_TASK))
        return whitened

    def inverse(self) -> Floats:
        """The matrix that undoes `matrix`, with the centre as one more row."""
        return np.vstack((np.linalg.inv(self.matrix.astype(float)), self.centre), dtype=np.float32)


def fit_whitening(vectors: Floats, counts: Longs, strength: float) -> Whitening:
    dim = vectors.shape[1]
    rows = most_frequent(counts, counts > 0, _SAMPLE_WORDS)
    if not strength or len(rows) < 2:
        return Whitening(np.zeros(dim, np.float32), np.eye(dim, dtype=np.float32))

    trust = len(rows) / (len(rows) + dim)  # a few words say little about a covariance
    sample, weights = vectors[rows], counts[rows].astype(np.float32)
    softened = weights**_CENTRE_POWER
    centre = trust * (softened / softened.sum()) @ sample
    sample -= centre  # in place, since more copies would be a cycle's peak of memory
    sample *= np.sqrt(weights / weights.sum())[:, None]
    variances, axes = np.linalg.eigh((sample.T @ sample).astype(float))
    relative = variances / max(variances.mean(), 1e-30) + _VARIANCE_FLOOR
    matrix = axes * relative ** (-trust * strength) @ axes.T
    return Whitening(centre, matrix.astype(np.float32))


class WhiteningTransform:
    """Whitening is fitted anew each time, so it has no saved state."""

    def __init__(self, counts: CountsEditor) -> None:
        self._rows, self._store = counts.rows, counts.store

    def apply(self, contents: Contents, model: Model, settings: Training) -> Contents:
        word_counts = contents.counts * ~self._rows.are_among(self._store.phrases.ids)
        whitening = fit_whitening(contents.vectors, word_counts, settings.whitening or 0.0)
        vectors = whitening.apply(contents.vectors, self._store.workers)
        vectors[~self._rows.is_present] = 0
        return contents._replace(vectors=vectors, unwhitening=whitening.inverse())
