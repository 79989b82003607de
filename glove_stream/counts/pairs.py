"""Token ids to sorted cells: a pure function, in slices of bounded size."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from glove_stream.counts import pair_kernels
from glove_stream.counts.passages import Passage, join
from glove_stream.counts.phrases.known import Phrases
from glove_stream.machine.arrays import Bools, Ids, Longs
from glove_stream.machine.workers import Executor
from glove_stream.storage.sparse.cells import Cells, concatenate, make_keys, pair_keys, summed
from glove_stream.text.tokens.numbered import HOLE, count_tokens

# Fixed, not tied to the threads: slices shape the store, and the store shapes what is replayed.
_TASKS_PER_SLICE = 4
MOST_CELLS = 1 << 21
"""That one thread counts at once."""


class Pairing(NamedTuple):
    """What a store's tokens are, and how they pair."""

    weights: Longs
    is_flat: bool
    """Whether the repeats of a word within a document form no pairs."""
    word_ids: int
    """All ids are below it."""
    purged: Longs
    """These form no pairs."""


class Census(NamedTuple):
    """What some text holds. Its numbers are for its words in id order, and then its phrases."""

    tokens: int
    frequencies: Cells
    """Keyed as the store's are."""
    phrase_frequencies: Cells
    word_ids: Ids
    room: Longs
    """For each number and the end, the most cells that all those before it can have."""

    def cut(self, span: slice, most_cells: int) -> list[slice]:
        """Spans of numbers with room for about so many cells each."""
        low, high = self.room[span.start], self.room[span.stop]
        if high - low <= most_cells:
            return [span] if span.start < span.stop else []
        cuts = self.room.searchsorted(np.arange(low + most_cells, high, most_cells)).tolist()
        return [slice(*ends) for ends in pairwise(sorted({span.start, *cuts, span.stop}))]


class PairCounter:
    """Text that an executor holds, ready to count."""

    def __init__(
        self, passages: Any, pairing: Pairing, phrases: Phrases, executor: Executor
    ) -> None:
        """`passages` is a list that the executor has shared."""
        self.executor = executor
        self.text = executor.share(partial(NumberedText, pairing, phrases), passages)
        self.census: Census = executor.map_with(getattr, self.text, ["census"])[0]

    def slices(self) -> Iterator[Cells]:
        """Every cell of the passages. Each slice is in key order, and so are those of the words."""
        yield from self._slices(slice(0, len(self.census.word_ids)))
        yield from self.phrase_slices()

    def phrase_slices(self) -> Iterator[Cells]:
        for cells in self._slices(slice(len(self.census.word_ids), len(self.census.room) - 1)):
            yield summed(Cells(pair_keys(cells.majors, cells.minors), cells.values))

    def _slices(self, span: slice) -> Iterator[Cells]:
        room = int(self.census.room[span.stop] - self.census.room[span.start])
        tasks = self.census.cut(span, min(MOST_CELLS, max(1 << 16, room // _TASKS_PER_SLICE + 1)))
        for first in range(0, len(tasks), _TASKS_PER_SLICE):
            some = tasks[first : first + _TASKS_PER_SLICE]
            yield concatenate(self.executor.map_with(_count, self.text, some))


class NumberedText:
    """It counts word by word, in numbers of its own, so that its cost follows its own size."""

    def __init__(self, pairing: Pairing, phrases: Phrases, passages: Sequence[Passage]) -> None:
        self._weights = pairing.weights
        tokens, carried = join(passages)
        self._tokens, self._carried_places = tokens, np.flatnonzero(carried)
        if len(pairing.purged):
            tokens[np.isin(tokens, pairing.purged)] = HOLE
        # A phrase meets the words before its first and after its last.
        uses = np.sort(phrases.find(tokens)) if phrases else np.empty(0, np.int64)
        used, numbers, times = np.unique(uses >> 32, return_inverse=True, return_counts=True)
        ends = uses.astype(np.int32)
        new_uses = np.bincount(numbers[~carried[ends]], minlength=len(used))
        of_phrases = summed(Cells(make_keys(phrases.ids[used], 0), new_uses))

        word_ids, occurrences = _number_afresh(tokens, pairing.word_ids)
        context, words = tokens[self._carried_places], len(word_ids)
        fresh = occurrences - np.bincount(context[context >= 0], minlength=words)
        frequencies = summed(concatenate([Cells(make_keys(word_ids, 0), fresh), of_phrases]))
        if pairing.is_flat:
            pair_kernels.blank_repeats(tokens, np.full(words, -1, np.int32), occurrences)

        self._ids = np.concatenate((word_ids, phrases.ids[used]), dtype=np.int32)
        self._sizes = np.concatenate((np.ones(words, np.int8), phrases.sizes[used]), dtype=np.int8)
        occurrences = np.concatenate((occurrences, times))
        self._starts = np.append(0, np.cumsum(occurrences))
        self._phrase_positions = np.where(carried[ends], -ends, ends)
        reach, lower = 2 * (len(self._weights) - 1), np.arange(1, len(occurrences) + 1)
        room = np.append(0, np.cumsum(np.minimum(reach * occurrences, lower)))
        own_tokens = count_tokens(tokens) - len(context)
        self.census = Census(own_tokens, frequencies, of_phrases, word_ids, room)
        self._index = self._make_index()

    def __getstate__(self) -> dict[str, Any]:
        """The index is quicker to make again than to send."""
        return {**vars(self), "_index": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._index = self._make_index()

    def cells_of(self, spans: list[slice]) -> Iterator[Cells]:
        """The cells of each span of numbers, in one buffer that the next span writes over."""
        minors = max(span.stop for span in spans) + 1
        room = max(self.census.room[span.stop] - self.census.room[span.start] for span in spans)
        cells = Cells(np.empty(room, np.int64), np.empty(room, np.int64))
        text = self._tokens, *self._index, self._starts, self._sizes, self._ids
        sums, touched = np.zeros(minors, np.int64), np.empty(minors, np.int32)
        bitmaps = np.zeros((minors >> 6) + 1, np.int64), np.zeros((minors >> 12) + 1, np.int64)
        for span in spans:
            size = pair_kernels.count_pairs(
                *text, span.start, span.stop, self._weights, sums, touched, *bitmaps, *cells
            )
            yield cells.part(slice(size))

    def _make_index(self) -> tuple[Bools, Ids]:
        carried, positions = np.zeros(len(self._tokens), np.bool_), np.empty(self._starts[-1], "i4")
        carried[self._carried_places] = True
        pair_kernels.group_positions(self._tokens, carried, self._starts.copy(), positions)
        positions[self._starts[len(self.census.word_ids)] :] = self._phrase_positions
        return carried, positions


def _count(text: NumberedText, span: slice) -> Cells:
    return next(text.cells_of([span]))


def _number_afresh(tokens: Ids, word_ids: int) -> tuple[Ids, Longs]:
    """Turn ids into places among the distinct ones. Returns those, and how often each occurs."""
    by_id = np.zeros(word_ids, np.int32)  # only the pages that are touched cost anything
    found = np.empty(min(word_ids, len(tokens)) + 1, np.int32)
    ids = np.sort(found[: pair_kernels.tally_words(tokens, by_id, found)])
    occurrences, by_id[ids] = by_id[ids].astype(np.int64), np.arange(len(ids))
    pair_kernels.renumber(tokens, by_id)
    return ids, occurrences
