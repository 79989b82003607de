"""Telling terms from fragments and from runs of function words, with no list of words."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from glove_stream.counts.phrases import kernels
from glove_stream.counts.phrases.known import Phrases
from glove_stream.machine.arrays import Array, Bools, Ids, Longs
from glove_stream.machine.workers import Mapper

LEAST_SCORE = 0.39
# Between these shares of the text, a word comes to need more to begin or end a phrase.
_COMMON_SHARES = (0.0001, 0.0006)
LEAST_TOKENS = 500_000
"""Shares assume at least this much text, since in a tiny text every word looks common."""
_COMMON_SCORE = 0.6
_FUNCTION_SCORES = {2: 0.8, 3: 0.95}
"""The least score of a phrase with a function word, by size. Such phrases score high anyway."""
_LEAST_COMPANY = 0.5
FUNCTION_SHARE = 0.004
"""A commoner neighbour, such as an article, does not make a phrase a fragment."""
FRAGMENT_SHARE = 0.8

Text = Callable[[], Iterable[tuple[Ids, Bools]]]
"""Gives all the stored tokens, some at a time, and which of them are only context."""


class Neighbours(NamedTuple):
    """For each phrase, on its left and on its right, the word that stands there most often."""

    ids: Ids
    """The neighbour's id, or negative for none. It is exact only if that word has the majority."""
    counts: Longs


def score(together: Array, first: Array, second: Array, tokens: int) -> Array:
    """Normalised pointwise mutual information: 0 by chance, and 1 for two that never part."""
    return np.log(together / first * tokens / second) / np.log((tokens + 1) / together)


def company(frequencies: Longs, text: Text) -> Array:
    """By id, how much commoner than the average token its left and its right neighbours are.

    The unit is the natural logarithm. Content words stand beside common words, such as articles,
    and function words beside rarer ones.
    """
    logs, size = np.log(np.maximum(frequencies, 1)), len(frequencies)
    sums, uses = np.zeros((2, size)), np.zeros((2, size))
    for tokens, is_carried in text():
        is_pair = (tokens[:-1] >= 0) & (tokens[1:] >= 0) & ~is_carried[1:]
        left, right = tokens[:-1][is_pair], tokens[1:][is_pair]
        for side, (word, neighbour) in enumerate(((right, left), (left, right))):
            np.add.at(sums[side], word, logs[neighbour])
            np.add.at(uses[side], word, 1.0)
    return (sums / np.maximum(uses, 1) - sums.sum() / max(uses.sum(), 1)).T


def least_score(size: int, edges: Ids, shares: Array, companies: Array) -> Array:
    """The score that each phrase needs, given its first and last word. Common words need more."""
    commonness = np.interp(np.log(shares[edges]), np.log(_COMMON_SHARES), (0, 1))
    outer, inner = companies[edges, [0, 1]], companies[edges, [1, 0]]
    is_function = outer + np.minimum(inner, 0) < _LEAST_COMPANY
    for_function = (commonness * is_function).max(axis=1) * (_FUNCTION_SCORES[size] - LEAST_SCORE)
    for_common = commonness.min(axis=1) * (_COMMON_SCORE - LEAST_SCORE)
    return LEAST_SCORE + np.maximum(for_function, for_common)


def count_and_vote(phrases: Phrases, text: Text, mapper: Mapper) -> tuple[Longs, Ids]:
    """Count each phrase's uses, and find the only possible majority neighbour on either side."""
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
        numbers, lasts = phrases.find(tokens, mapper)
        is_own = ~is_carried[lasts]
        numbers, lasts = numbers[is_own], lasts[is_own]
        yield numbers, np.column_stack((tokens[lasts - phrases.sizes[numbers]], tokens[lasts + 1]))
