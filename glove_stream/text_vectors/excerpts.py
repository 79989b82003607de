"""Samples of the stored documents, cut into excerpts of bounded length."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from glove_stream.counts.passages import GAP
from glove_stream.counts.view import CountsView
from glove_stream.machine.arrays import Array, Ids, Longs
from glove_stream.text.tokens.numbered import BREAK

MOST_TOKENS = 256
_RANGES = 1024
_MOST_ENTRIES_A_RANGE = 64


class Excerpts(NamedTuple):
    tokens: Ids
    """Word ids or rows. A negative one is no word."""
    starts: Longs
    stops: Longs

    @property
    def sizes(self) -> Longs:
        return self.stops - self.starts

    def only(self, chosen: Array) -> "Excerpts":
        return Excerpts(self.tokens, self.starts[chosen], self.stops[chosen])

    def first(self, order: Longs, tokens: int) -> "Excerpts":
        """The first excerpts in a given order, as many as it takes to reach a number of tokens."""
        sizes = self.sizes[order]
        return self.only(order[np.cumsum(sizes) - sizes < tokens])


class Sample(NamedTuple):
    excerpts: Excerpts
    places: Longs
    """For each excerpt, its entry in the change log and its start there."""
    document_sizes: Longs


def joined(documents: Sequence[Ids]) -> Excerpts:
    edges = np.cumsum([0, *map(len, documents)])
    return Excerpts(np.concatenate([np.empty(0, np.int32), *documents]), edges[:-1], edges[1:])


def concatenate(parts: Sequence[Excerpts]) -> Excerpts:
    if len(filled := [each for each in parts if len(each.starts)]) == 1:
        return filled[0]  # it may be large
    shifts = np.cumsum([0, *(len(each.tokens) for each in parts[:-1])])
    shifts = shifts.repeat([len(each.starts) for each in parts])
    tokens, starts, stops = map(np.concatenate, zip(*parts, strict=True))
    return Excerpts(tokens, starts + shifts, stops + shifts)


def sample(counts: CountsView, entries: range, tokens: int, random: np.random.Generator) -> Sample:
    """Sample whole entries from random places, until they hold so many tokens."""
    stored = counts.documents
    entries = entries[max(0, stored.first_entry - entries.start) :]
    width = min(_MOST_ENTRIES_A_RANGE, len(entries) // _RANGES + 1)
    found: dict[int, Ids] = {}
    for first in random.permutation(np.arange(0, len(entries), width)).tolist():
        for entry, passage in stored.passages(stored.entries_among(entries[first : first + width])):
            if tokens > 0:
                found[entry] = np.append(passage.own_tokens, np.int32(BREAK))
                tokens -= len(found[entry])
        if tokens <= 0:
            break
    return _cut(joined([*found.values()]), np.array([*found], np.int64))


def _cut(passages: Excerpts, entries: Longs) -> Sample:
    """A long document is cut into equal parts."""
    tokens = passages.tokens
    stops = np.flatnonzero(tokens == BREAK)
    starts = np.append(0, stops + 1)[:-1]
    is_kept = (starts < stops) & (tokens[starts] != GAP)
    starts, sizes = starts[is_kept], (stops - starts)[is_kept]
    parts = -(-sizes // MOST_TOKENS)
    owners = np.repeat(np.arange(len(sizes)), parts)
    numbers = np.arange(len(owners)) - (np.cumsum(parts) - parts)[owners]
    edges = [starts[owners] + sizes[owners] * (numbers + n) // parts[owners] for n in (0, 1)]
    within = passages.stops.searchsorted(edges[0], "right")
    places = np.column_stack((entries[within], edges[0] - passages.starts[within]))
    return Sample(Excerpts(tokens, *edges), places, sizes)
