"""The known words that are spelled most like any string."""

from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Array, Floats, Longs
from glove_stream.snapshots.grams import code_points, sketch
from glove_stream.snapshots.words import Words

_CANDIDATES = 48
_COMPARED_CHARS = 48
_TIE_BREAK = 0.01


class Matches(NamedTuple):
    rows: Longs
    likeness: Floats
    """The cosine between the sketches."""
    edits: Array
    log_counts: Array

    def as_relatives(self) -> Array:
        """Weights for a guess. The string may be a slip or a rare form of any of them."""
        weights = self.likeness**4 * np.exp(0.3 * self.log_counts - self.edits)
        return weights / weights.sum()

    def as_corrections(self) -> Array:
        """The chance that each was meant. No difference in count outweighs an edit."""
        weights = np.exp(0.2 * self.log_counts - 5.0 * self.edits)
        return weights / weights.sum()


class Speller:
    """One pass over the sketches finds candidates, and only those are compared letter by letter."""

    def __init__(self, words: Words, counts: Longs, sketches: Array) -> None:
        self._words, self._counts, self._sketches = words, counts, sketches
        self._lengths = np.sqrt(np.bitwise_count(sketches).sum(axis=0, dtype=np.float32))
        favour = (1 + counts.astype(np.float32)) ** _TIE_BREAK
        self._scales = favour * (self._lengths > 0) / np.maximum(self._lengths, 1)

    def matches(self, text: str, least: int = 0) -> Matches:
        text = text[: 4 * _COMPARED_CHARS].replace("\n", " ")
        own = sketch([text])
        shared = np.full(len(self._scales), 0.1, np.float32)  # so that any word beats no word
        shared += np.bitwise_count(self._sketches & own).sum(axis=0, dtype=np.uint16)
        scores = shared * self._scales
        size = min(max(least, _CANDIDATES), len(scores))
        rows = np.sort(scores.argpartition(-size)[-size:])
        rows = rows[scores[rows] > 0]
        likeness = shared[rows] / self._lengths[rows] / max(1, np.bitwise_count(own).sum()) ** 0.5
        spellings = [self._words[row][:_COMPARED_CHARS] for row in rows.tolist()]
        edits = edit_distances(text[:_COMPARED_CHARS], spellings)
        return Matches(rows, likeness, edits, np.log1p(self._counts[rows]))

    def whole_edits(self, text: str, matches: Matches) -> Array:
        """The edit distances of the whole strings, where `matches` compared only their starts."""
        spellings = [self._words[row] for row in matches.rows.tolist()]
        longest = max(map(len, spellings), default=0)
        if max(len(text), longest) <= _COMPARED_CHARS:
            return matches.edits
        return edit_distances(text[: 2 * longest], spellings) + max(0, len(text) - 2 * longest)


def edit_distances(text: str, others: list[str]) -> Array:
    """The edit distance to each of the others. Insertion, deletion, change and swap each cost 1."""
    width = max(map(len, others), default=0)
    letters = code_points("".join(each.ljust(width) for each in others))
    is_same = code_points(text)[:, None, None] == letters.reshape(len(others), width).T
    is_swap = is_same[1:, :-1] & is_same[:-1, 1:]
    # Each line of the usual table is kept less its column's number, so that inserting is free.
    earlier = last = np.zeros((width + 1, len(others)), np.int32)
    for place in range(len(text)):
        line = last + 1
        np.minimum(line[1:], last[:-1] - is_same[place], out=line[1:])
        if place:
            np.minimum(line[2:], earlier[:-2] - 1, out=line[2:], where=is_swap[place - 1])
        earlier, last = last, np.minimum.accumulate(line)
    lengths = np.array([*map(len, others)], np.int64)
    return last[lengths, np.arange(len(others))] + lengths
