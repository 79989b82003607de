"""Where a row of the table starts, before any training.

A random direction of its own lets a rare word or subword match itself. The word vectors of the
words that hold it bring like words together. Rarer rows start longer, as in TF-IDF.
"""

import numpy as np

from glove_stream.machine.arrays import Array, Floats
from glove_stream.text_vectors import tasks

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_TYPICAL_USES = 5
# Each pair is for short documents, then for long ones. Short ones train little, and often tell
# their subject by a common word, so they lean on the word vectors.
_RANDOM_LENGTHS, _MEANING_LENGTHS = (0.45, 0.6), (1.0, 0.3)
_RANDOM_UNDER_A_TEACHER, _TEACHERS_LENGTH = 0.45, 1.5
_DAMPING = 100


def starts_of(
    keys: Array, uses: Array, meanings: Floats, tokens: int, strength: float, has_teacher: bool
) -> Floats:
    """`keys` choose the random directions, and `meanings` are the rows' mean word vectors."""
    documents = max(1, tokens) / tasks.typical_size(strength)
    rarity = np.log1p(documents / np.maximum(1, uses)) / np.log1p(documents / _TYPICAL_USES)
    own = np.interp(strength, (0, 1), _RANDOM_LENGTHS) * rarity
    shared = np.interp(strength, (0, 1), _MEANING_LENGTHS) * rarity**strength
    if has_teacher:
        own, shared = own * _RANDOM_UNDER_A_TEACHER, _TEACHERS_LENGTH * np.sqrt(rarity)
    starts = _directions(keys, meanings.shape[1])
    starts *= own[:, None]
    starts += meanings * shared[:, None].astype(np.float32)
    return starts


def first_squares(uses: Array, tokens: int, strength: float) -> Array:
    """Rows that most texts use start with an AdaGrad sum, or each step would swing all texts."""
    return _DAMPING * (uses * tasks.typical_size(strength) / max(1, tokens)) ** 2


def _directions(keys: Array, dim: int) -> Floats:
    """Vectors of length 1 with random signs, each of which depends only on its key."""
    words = -(-dim // 64)
    state = keys.astype(np.uint64)[:, None] * np.uint64(words) + np.arange(words, dtype=np.uint64)
    for _ in range(3):
        state = (state + np.uint64(1)) * _MIXER
        state ^= state >> np.uint64(32)
    signs = np.unpackbits(state.astype("<u8").view(np.uint8), axis=1, count=dim)
    return (np.array([-1, 1], np.float32) / np.float32(np.sqrt(dim)))[signs]
