"""Tests whose unit of evidence is the document, and that allow for the number of words."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Array, Bools

USES, DOCUMENTS, SQUARES, BY_SIZE = range(4)
LEAST_DOCUMENTS = 3
_FALSE_ALARMS = 0.05
"""The chance that any word at all is reported where nothing has changed."""
_HALF_INTERVAL = NormalDist().inv_cdf(0.975) / 2


class Tally(NamedTuple):
    words: Array
    """A row for each word, with four sums over documents of its uses n: n, n > 0, n², n × size."""
    text: Array
    """The same for all tokens together."""

    @property
    def tokens(self) -> int:
        return int(self.text[USES])

    @property
    def documents(self) -> int:
        return int(self.text[DOCUMENTS])

    def burstiness(self) -> Array:
        """How many uses weigh as much as one independent use would. It is at least 1."""
        uses, rates = self.words[:, USES], self.words[:, USES] / max(1, self.tokens)
        if self.documents < 2:
            return np.maximum(1, uses)
        misses = self.words[:, SQUARES] - 2 * rates * self.words[:, BY_SIZE]
        misses += rates**2 * self.text[SQUARES]
        return np.maximum(1, misses * self.documents / (self.documents - 1) / np.maximum(1, uses))

    def intervals(self) -> tuple[Array, Array]:
        """The 95% confidence interval of each word's share of the tokens."""
        burstiness = self.burstiness()
        uses, scale = self.words[:, USES] / burstiness, burstiness / max(1, self.tokens)
        low = np.maximum(0, np.sqrt(uses) - _HALF_INTERVAL) ** 2
        return low * scale, np.minimum(1, (np.sqrt(uses + 1) + _HALF_INTERVAL) ** 2 * scale)


def growth(old: Tally, new: Tally) -> tuple[Array, Bools]:
    """The doublings of each word's frequency, and whether they are more than chance would give.

    It is a likelihood-ratio test on the uses over their burstiness, corrected by Bonferroni's rule.
    """
    both = Tally(old.words + new.words, old.text + new.text)
    uses = np.array([side.words[:, USES] for side in (old, new)]) / both.burstiness()
    shares = np.array([[old.tokens], [new.tokens]]) / both.tokens
    expected = np.maximum(shares * uses.sum(axis=0), 1e-30)
    surprise = 2 * (uses * np.log(np.maximum(uses, 1e-30) / expected)).sum(axis=0)
    before, after = uses / shares + 2  # so that a few uses after none make no great leap
    documents = np.where(after > before, new.words[:, DOCUMENTS], old.words[:, DOCUMENTS])
    is_backed = np.minimum(documents, np.where(after > before, *uses[::-1])) >= LEAST_DOCUMENTS
    tested = max(1, int(np.count_nonzero(both.words[:, DOCUMENTS] >= LEAST_DOCUMENTS)))
    least = NormalDist().inv_cdf(_FALSE_ALARMS / 2 / tested) ** 2
    return np.log2(after / before), is_backed & (surprise > least)
