"""From a teacher's vectors to ours, which have fewer dimensions.

A projection's rows are the centre of the documents, that of the words, and then its axes.
"""

import numpy as np

from glove_stream.machine.arrays import Array, Floats
from glove_stream.snapshots.similarity import unit_rows

WORDS_FOR_AXES = 4096
_LEAST_VECTORS_AN_AXIS = 4


def fit(documents: list[Array], words: Floats, dim: int) -> Floats:
    """Fit a projection onto the documents' principal axes. Words fill in while those are few."""
    filling = words[: max(0, _LEAST_VECTORS_AN_AXIS * dim - len(documents))]
    sample = np.vstack((*documents, filling), dtype=np.float32)
    centred = sample - sample.mean(axis=0)
    axes = np.linalg.eigh((centred.T @ centred).astype(float))[1].T[::-1][:dim]
    padding = np.zeros((dim - len(axes), axes.shape[1]))
    return np.vstack((sample.mean(axis=0), words.mean(axis=0), axes, padding), dtype=np.float32)


def of_documents(vectors: Array, projection: Floats) -> Floats:
    return _project(vectors.reshape(-1, projection.shape[1]) - projection[0], projection)


def of_words(vectors: Floats, projection: Floats) -> Floats:
    return _project(vectors - projection[1], projection)


def rotated(projection: Floats, rotation: Floats) -> Floats:
    return np.vstack((projection[:2], rotation.T @ projection[2:]))


def _project(centred: Array, projection: Floats) -> Floats:
    return unit_rows(centred.astype(np.float32) @ projection[2:].T)
