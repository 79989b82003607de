"""The last step before publishing: centre the vectors and even out their strongest directions.

A few directions, those that tell function words apart, otherwise dominate every cosine. The map
is symmetric, so it never rotates the space, and it changes as slowly as the vectors do.
"""

from typing import NamedTuple

import numpy as np

from glove_stream.config import Training
from glove_stream.machine.arrays import Floats, Longs
from glove_stream.machine.workers import Workers
from glove_stream.snapshots.similarity import most_frequent

_SAMPLE_WORDS = 20_000
_CENTRE_POWER = 0.75
_VARIANCE_FLOOR = 0.05
_ROWS_PER_TASK = 1024


class Whitening(NamedTuple):
    centre: Floats
    matrix: Floats

    def apply(self, vectors: Floats, workers: Workers) -> Floats:
        whitened = np.empty_like(vectors)

        def whiten_rows(start: int) -> None:
            some = slice(start, start + _ROWS_PER_TASK)
            np.matmul(vectors[some] - self.centre, self.matrix, out=whitened[some])

        workers.map(whiten_rows, range(0, len(vectors), _ROWS_PER_TASK))
        return whitened

    def inverse(self) -> Floats:
        """The matrix that undoes `matrix`, with the centre as one more row."""
        return np.vstack((np.linalg.inv(self.matrix.astype(float)), self.centre), dtype=np.float32)


def fit_whitening(vectors: Floats, counts: Longs, settings: Training) -> Whitening:
    dim = vectors.shape[1]
    rows = most_frequent(counts, counts > 0, _SAMPLE_WORDS)
    if settings.is_papers_objective or not settings.whitening or len(rows) < 2:
        return Whitening(np.zeros(dim, np.float32), np.eye(dim, dtype=np.float32))

    trust = len(rows) / (len(rows) + dim)  # a few words say little about a covariance
    sample, weights = vectors[rows], counts[rows].astype(np.float32)
    softened = weights**_CENTRE_POWER
    centre = trust * (softened / softened.sum()) @ sample
    sample -= centre  # in place, since more copies would be a cycle's peak of memory
    sample *= np.sqrt(weights / weights.sum())[:, None]
    variances, axes = np.linalg.eigh((sample.T @ sample).astype(float))
    relative = variances / max(variances.mean(), 1e-30) + _VARIANCE_FLOOR
    matrix = axes * relative ** (-trust * settings.whitening) @ axes.T
    return Whitening(centre, matrix.astype(np.float32))
