"""Keeping the vectors of texts comparable from table to table, and telling when they are not."""

import numpy as np

from glove_stream.counts.view import CountsView
from glove_stream.machine.arrays import Floats, Longs
from glove_stream.snapshots.encoding.encoder import encoder_of
from glove_stream.snapshots.files import TextVectors
from glove_stream.snapshots.mapped import tokenizer_of
from glove_stream.snapshots.reader import Snapshot
from glove_stream.snapshots.similarity import best_rotation, most_frequent, row_cosines
from glove_stream.text_vectors import excerpts

MOST_DRIFT = 0.05
"""Past this mean of 1 - cosine, old vectors of texts no longer match new ones."""
MOST_DRIFT_AT_ONCE = 0.03
"""For a new table. Under updates an index's vectors are of all ages, so most have moved less."""
_ALIGNED_WORDS = 10_000
_PROBES, _PROBED_TOKENS = 256, 1 << 18


def mean_drift(before: Floats, after: Floats) -> float:
    """The mean of 1 - cosine, over the texts that have a vector on both sides."""
    has_both = before.any(axis=1) & after.any(axis=1)
    cosines = row_cosines(before[has_both], after[has_both])
    return max(0.0, float(1 - cosines.mean())) if len(cosines) else 0.0


def rotation_onto(anchor: Snapshot, word_vectors: Floats, counts: Longs) -> Floats:
    shared = min(len(word_vectors), len(anchor.vectors))
    rows = most_frequent(counts, anchor.norms[:shared] > 0, _ALIGNED_WORDS)
    weights = np.sqrt(counts[rows, None] + 1)  # as the words weigh in texts
    return best_rotation(word_vectors[rows] * weights, anchor.text_vectors[rows] * weights)


def drift_from(anchor: Snapshot, words: list[str], text: TextVectors, counts: CountsView) -> float:
    """How far the vectors of some stored texts lie from those that a snapshot gives."""
    random, entries = np.random.default_rng(0), range(counts.position.next_entry)
    sample = excerpts.sample(counts, entries, _PROBED_TOKENS, random).excerpts
    sample = sample.only(random.permutation(len(sample.starts))[:_PROBES])
    spans = [sample.tokens[start:stop] for start, stop in zip(*sample[1:], strict=True)]
    joined = excerpts.joined([ids[ids >= 0] for ids in spans])
    tokens = counts.spellings(joined.tokens)
    texts = [tokens[start:stop] for start, stop in zip(*joined[1:], strict=True)]
    encode = encoder_of(words, text, tokenizer_of(anchor))
    return mean_drift(anchor.encode(texts), encode(texts))
