"""Which words changed their meaning between two snapshots."""

from dataclasses import dataclass

import numpy as np

from glove_stream.errors import GloveStreamError
from glove_stream.machine.arrays import Array, slices
from glove_stream.snapshots.reader import Snapshot
from glove_stream.snapshots.similarity import most_frequent, row_cosines
from glove_stream.snapshots.words import named_rows

MIN_COUNT = 20
_PEERS = 500
_PEERS_FOR_A_FIT = 200
_USUAL_GROWTH = (0.1, 0.9)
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
    in_both = named_rows(old.words)[:shared] & named_rows(new.words)[:shared]
    rows = np.flatnonzero((least_counts >= min_count) & in_both)
    cosines, distances = np.empty((2, len(rows)))
    for some in slices(len(rows), _ROWS_AT_ONCE):
        before, after = old.vectors[rows[some]], new.vectors[rows[some]]
        cosines[some] = row_cosines(before, after)
        distances[some] = np.linalg.norm(after - before, axis=1)
    log_counts = np.log1p([old.counts[rows], new.counts[rows]]).T
    angles = np.arccos(cosines.clip(-1, 1))
    scores = (_standard_scores(angles, log_counts) + _standard_scores(distances, log_counts)) / 2
    best = np.argsort(-scores, kind="stable")[:top]
    best = best[cosines[best] < 1 - 1e-6]
    words = [new.words[row] for row in rows[best]]
    old_near, new_near = _neighbours(old, words), _neighbours(new, words)
    movers = [
        Mover(
            word=words[place],
            score=round(float(scores[index]), 2),
            cosine=round(float(cosines[index]), 4),
            old_count=int(old.counts[rows[index]]),
            new_count=int(new.counts[rows[index]]),
            old_neighbours=old_near[place],
            new_neighbours=new_near[place],
        )
        for place, index in enumerate(best)
    ]

    shown = added[most_frequent(new.counts[added], np.ones(len(added)), top)]
    words = [new.words[row] for row in shown]
    new_words = list(map(NewWord, words, new.counts[shown].tolist(), _neighbours(new, words)))
    return Drift(old.version, new.version, len(rows), movers, len(added), new_words)


def _standard_scores(moves: Array, log_counts: Array) -> Array:
    """A word moves more if it was rare or has had much new text, whatever its meaning does.

    So each is measured against what its count and growth predict among its peers in frequency.
    Growth beyond the usual predicts no more, since a change of meaning often brings a surge.
    """
    scores = np.zeros(len(moves))
    by_count = np.argsort(log_counts[:, 0], kind="stable")
    for peers in np.array_split(by_count, max(1, len(moves) // _PEERS)):
        if len(peers):
            excess = moves[peers]
            if len(peers) >= _PEERS_FOR_A_FIT:
                old, new = log_counts[peers].T
                growth = np.clip(new - old, *np.quantile(new - old, _USUAL_GROWTH))
                predictors = np.column_stack((np.ones(len(peers)), old, growth))
                excess = excess - predictors @ np.linalg.lstsq(predictors, excess)[0]
            excess = excess - np.median(excess)
            spread = 1.4826 * np.median(np.abs(excess))  # a normal's deviation from its MAD
            scores[peers] = excess / max(spread, 1e-3)
    return scores


def _neighbours(snapshot: Snapshot, words: list[str]) -> list[list[str]]:
    return [[word for word, _ in near] for near in snapshot.neighbours(words, _NEIGHBOURS)]
