"""Which words changed their meaning between two snapshots."""

from dataclasses import dataclass

import numpy as np

from glove_stream.arrays import Array
from glove_stream.errors import GloveStreamError
from glove_stream.snapshots.reader import Snapshot
from glove_stream.snapshots.similarity import most_frequent, row_cosines
from glove_stream.snapshots.words import named_rows

MIN_COUNT = 20
_PEERS = 500
_NEIGHBOURS = 5
_ROWS_AT_ONCE = 16384


@dataclass(frozen=True)
class Mover:
    word: str
    score: float
    """How far it moved, in standard deviations above words of like frequency."""
    cosine: float
    old_count: int
    new_count: int
    old_neighbours: list[str]
    new_neighbours: list[str]


@dataclass(frozen=True)
class NewWord:
    word: str
    count: int
    neighbours: list[str]


@dataclass(frozen=True)
class Drift:
    old: int
    new: int
    compared: int
    movers: list[Mover]
    new_word_count: int
    new_words: list[NewWord]


def measure_drift(old: Snapshot, new: Snapshot, top: int, min_count: int = MIN_COUNT) -> Drift:
    if old.version > new.version:
        raise GloveStreamError(f"name the older version first: drift {new.version} {old.version}")
    added = new.changes_since(old).added
    shared = min(len(old.words), len(new.words))
    least_counts = np.minimum(old.counts[:shared], new.counts[:shared])
    rows = np.flatnonzero((least_counts >= min_count) & named_rows(new.words)[:shared])
    cosines = np.concatenate(
        [
            row_cosines(old.vectors[some], new.vectors[some])
            for some in np.array_split(rows, len(rows) // _ROWS_AT_ONCE + 1)
        ]
    )
    scores = _standard_scores(np.arccos(cosines.clip(-1, 1)), least_counts[rows])
    best = np.argsort(-scores, kind="stable")[:top]
    best = best[cosines[best] < 1 - 1e-6]
    words = [new.words[row] for row in rows[best]]
    movers = [
        Mover(word, round(float(scores[n]), 2), round(float(cosines[n]), 4), *counts, before, after)
        for word, n, before, after in zip(
            words, best, _neighbours(old, words), _neighbours(new, words), strict=True
        )
        for counts in [(int(old.counts[rows[n]]), int(new.counts[rows[n]]))]
    ]

    shown = added[most_frequent(new.counts[added], np.ones(len(added)), top)]
    words = [new.words[row] for row in shown]
    new_words = list(map(NewWord, words, new.counts[shown].tolist(), _neighbours(new, words)))
    return Drift(old.version, new.version, len(rows), movers, len(added), new_words)


def _standard_scores(angles: Array, counts: Array) -> Array:
    """Rare words move more by chance, so each is measured against its peers in frequency."""
    scores = np.zeros(len(angles))
    by_count = np.argsort(counts, kind="stable")
    for peers in np.array_split(by_count, max(1, len(angles) // _PEERS)):
        if len(peers):
            excess = angles[peers] - np.median(angles[peers])
            spread = 1.4826 * np.median(np.abs(excess))  # a normal's deviation from its MAD
            scores[peers] = excess / max(spread, 1e-3)
    return scores


def _neighbours(snapshot: Snapshot, words: list[str]) -> list[list[str]]:
    return [[word for word, _ in near] for near in snapshot.neighbours(words, _NEIGHBOURS)]
