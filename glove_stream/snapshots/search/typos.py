"""For a query's word that no document holds, the words one edit away that some do.

Subwords alone find a long word despite a typo. In a short one, a typo spoils most of them.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cache

import numpy as np

from glove_stream.snapshots.search.keys import whole_word_terms
from glove_stream.snapshots.search.segment import Segment

LETTERS = range(5, 25)
"""A shorter word has too many neighbours."""
_MOST_WORDS_CORRECTED = 8
_BLOCK = 128


def with_corrections(segments: Sequence[Segment], tokens: list[str]) -> dict[str, float]:
    """The weight of each word of the query. A word's corrections together weigh as a word."""
    weights = dict[str, float](Counter(tokens))
    words = [word for word in weights if len(word) in LETTERS and word.isalpha()]
    known = _holders(segments, words)
    for word in [word for word in words if word not in known][:_MOST_WORDS_CORRECTED]:
        shares = {near: count**0.25 for near, count in _holders(segments, _edits(word)).items()}
        for near, share in shares.items():
            weights[near] = weights.get(near, 0) + share / sum(shares.values())
    return weights


def _holders(segments: Sequence[Segment], words: list[str]) -> Counter[str]:
    """How many live excerpts hold each of some words."""
    terms, wanted, counts = whole_word_terms(words), set(words), Counter[str]()
    for segment in segments:
        found = np.unique(segment.words_with(terms)[0])
        for word, count in zip(
            found.tolist(), segment.live_excerpts_with(found).tolist(), strict=True
        ):
            if count and (spelling := segment.spelling(word)) in wanted:  # hashes may collide
                counts[spelling] += count
    return counts


def _edits(word: str) -> list[str]:
    letters = {letter for each in set(word) for letter in _alphabet(ord(each) // _BLOCK)}
    edits = set[str]()
    for start, end in ((word[:place], word[place:]) for place in range(len(word) + 1)):
        edits.update((start + end[1:], start + end[1:2] + end[:1] + end[2:]))
        edits.update(start + letter + rest for letter in letters for rest in (end, end[1:]))
    return sorted(edits)


@cache
def _alphabet(block: int) -> str:
    """The small letters among some neighbouring codes, which are mostly of one script."""
    codes = map(chr, range(block * _BLOCK, (block + 1) * _BLOCK))
    return "".join(each for each in codes if each.isalpha() and not each.isupper())
