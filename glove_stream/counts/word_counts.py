"""How often the words and phrases of some text are used."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glove_stream.counts import pair_kernels
from glove_stream.counts.passages import Passage, join
from glove_stream.counts.phrases.known import Phrases
from glove_stream.machine.arrays import Ids, Longs
from glove_stream.storage.sparse.cells import Cells, concatenate, make_keys, summed


class WordCounts(NamedTuple):
    tokens: int
    frequencies: Cells
    """The frequencies, with the same keys as the store's table."""


def word_uses(texts: Sequence[Ids], words: int) -> tuple[Ids, Longs, int]:
    """The distinct words in rising order, how often each is used, and the number of tokens."""
    uses = np.zeros(words, np.int32)  # only the pages that are touched cost anything
    found = np.empty(min(words, sum(map(len, texts))) + 1, np.int32)
    size = tokens = 0
    for text in texts:
        size, count = pair_kernels.tally_words(text, uses, found, size)
        tokens += count
    distinct = np.sort(found[:size])
    return distinct, uses[distinct].astype(np.int64), tokens


def with_phrases(
    ids: Ids, uses: Longs, tokens: int, passages: Sequence[Passage], phrases: Phrases
) -> WordCounts:
    """Add the phrases' frequencies to those of the passages' words."""
    frequencies = [Cells(make_keys(ids, 0), uses)]
    if phrases:
        joined, is_carried = join(passages)
        numbers, lasts = phrases.find(joined)
        times = np.bincount(numbers[~is_carried[lasts]], minlength=len(phrases))
        frequencies.append(Cells(make_keys(phrases.ids, 0), times).part(times > 0))
    return WordCounts(tokens, summed(concatenate(frequencies)))
