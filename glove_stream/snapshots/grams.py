"""The character n-grams of words, hashed. Published sketches depend on every step of this."""

from collections.abc import Sequence

import numpy as np

from glove_stream.machine.arrays import Array, Longs

SKETCH_BITS = 256
_SKETCH_SIZES = range(2, 4)
_EDGE = "\n"
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_WORDS_AT_ONCE = 65536


def hashed_grams(words: Sequence[str], sizes: range) -> tuple[Longs, Longs]:
    """For each n-gram, the place of its word and a 32-bit hash. A word's two ends are characters.

    No word may hold a line break.
    """
    codes = code_points(_EDGE.join(["", *words, ""])).astype(np.uint64)
    is_edge = codes == ord(_EDGE)
    owners, state = np.cumsum(is_edge) - 1, codes * _MULTIPLIER
    is_gram = np.append(~(is_edge[:-1] & is_edge[1:]), False)  # an empty word has none
    places, hashes = [], []
    for size in range(2, sizes.stop):
        state = (state[:-1] ^ state[:-1] >> 29 ^ codes[size - 1 :]) * _MULTIPLIER
        is_gram = is_gram[:-1] & (~is_edge[size - 2 : -1] if size > 2 else True)
        if size in sizes:
            places.append(owners[: len(is_gram)][is_gram])
            hashes.append(state[is_gram] >> 32)
    return np.concatenate(places), np.concatenate(hashes).astype(np.int64)


def sketch(words: Sequence[str]) -> Array:
    """A column of uint64 for each word, with a bit set for each of its 2- and 3-grams."""
    sketches = np.empty((SKETCH_BITS // 64, len(words)), np.uint64)
    for start in range(0, len(words), _WORDS_AT_ONCE):
        some = words[start : start + _WORDS_AT_ONCE]
        places, hashes = hashed_grams(some, _SKETCH_SIZES)
        bits = np.zeros((len(some), SKETCH_BITS), np.bool_)
        bits[places, hashes * SKETCH_BITS >> 32] = True
        sketches[:, start : start + len(some)] = np.packbits(bits, axis=1).view("<u8").T
    return sketches


def code_points(text: str) -> Array:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")
