"""Telling terms from fragments and from runs of function words, with no list of words."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from glove_stream.counts.phrases import kernels
from glove_stream.counts.phrases.known import Phrases
from glove_stream.machine.arrays import Array, Bools, Ids, Longs
from glove_stream.machine.workers import Mapper

LEAST_SCORE = 0.39
# A word that is this large a share of the text needs this score to begin or end a phrase.
_EDGE_SHARES, _EDGE_SCORES = (0.0005, 0.005), (LEAST_SCORE, 0.66)
FUNCTION_SHARE = 0.004
"""A commoner neighbour, such as an article, does not make a phrase a fragment."""
FRAGMENT_SHARE = 0.8

Text = Callable[[], Iterable[tuple[Ids, Bools]]]
"""Gives all the stored tokens, some at a time, and which of them are only context."""


class Neighbours(NamedTuple):
    """For each phrase, on its left and on its right, the word that stands there most often."""

    ids: Ids
    """Negative for none. It is sure to be that word only if that has the majority."""
    counts: Longs


def score(together: Array, first: Array, second: Array, tokens: int) -> Array:
    """Normalised pointwise mutual information: 0 by chance, and 1 for two that never part."""
    return np.log(together / first * tokens / second) / np.log((tokens + 1) / together)


def least_score(edge_share: Array) -> Array:
    """Function words are common, and stand beside many words by habit."""
    return np.interp(np.log(edge_share), np.log(_EDGE_SHARES), _EDGE_SCORES)


def count_and_vote(phrases: Phrases, text: Text, mapper: Mapper) -> tuple[Longs, Ids]:
    """Each phrase's uses, and for either side the only neighbour that can have the majority."""
    counts = np.zeros(len(phrases), np.int64)
    leaders, leads = np.zeros((len(phrases), 2), np.int32), np.zeros((len(phrases), 2), np.int64)
    for numbers, beside in _uses(phrases, text, mapper):
        counts += np.bincount(numbers, minlength=len(counts))
        kernels.vote(numbers, beside, leaders, leads)
    return counts, leaders


def count_neighbours(phrases: Phrases, leaders: Ids, text: Text, mapper: Mapper) -> Neighbours:
    counts = np.zeros((len(phrases), 2), np.int64)
    for numbers, beside in _uses(phrases, text, mapper):
        is_leader = (beside == leaders[numbers]) & (beside >= 0)
        for side in range(2):
            counts[:, side] += np.bincount(numbers[is_leader[:, side]], minlength=len(counts))
    return Neighbours(leaders, counts)


def _uses(phrases: Phrases, text: Text, mapper: Mapper) -> Iterable[tuple[Longs, Ids]]:
    for tokens, is_carried in text() if phrases else ():
        uses = phrases.find(tokens, mapper)
        uses = uses[~is_carried[uses & 0xFFFFFFFF]]
        numbers, lasts = uses >> 32, uses & 0xFFFFFFFF
        yield numbers, np.column_stack((tokens[lasts - phrases.sizes[numbers]], tokens[lasts + 1]))
