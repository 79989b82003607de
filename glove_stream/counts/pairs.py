"""Token ids to sorted cells: a pure function, in slices of bounded size."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from glove_stream.counts import pair_kernels
from glove_stream.counts.cells import Cells, concatenate, pair_keys, summed
from glove_stream.counts.phrases import NO_PHRASES, Phrases
from glove_stream.machine.arrays import Array, Bools, Ids, Longs
from glove_stream.machine.workers import Workers
from glove_stream.text.piece import BREAK, HOLE, count_tokens

# Fixed, not tied to the threads: slices shape the store, and the store shapes what is replayed.
_TASKS_PER_SLICE = 4
_TASK_CELLS = 1 << 21


class Passage(NamedTuple):
    """A piece in the store's word ids. Its first `carried` tokens are only context."""

    tokens: Ids
    carried: int = 0

    @property
    def own_tokens(self) -> Ids:
        return self.tokens[self.carried :]


def join(passages: Sequence[Passage]) -> tuple[Ids, Bools]:
    """Their tokens with a BREAK on both sides of each, and which of those are only context."""
    size = 1 + sum(len(passage.tokens) + 1 for passage in passages)
    joined, is_carried, start = np.full(size, BREAK, np.int32), np.zeros(size, np.bool_), 1
    for tokens, carried in passages:
        joined[start : start + len(tokens)] = tokens
        is_carried[start : start + carried] = True
        start += len(tokens) + 1
    return joined, is_carried


class PairCounter:
    """It counts word by word. A phrase counts as one more word, numbered after all the ids."""

    def __init__(self, passages: Sequence[Passage], word_ids: int, purged: Longs) -> None:
        """All ids are below `word_ids`. The `purged` ones form no pairs."""
        self._tokens, self._carried = join(passages)
        self.token_count = count_tokens(self._tokens) - int(np.count_nonzero(self._carried))
        if len(purged):
            self._tokens[np.isin(self._tokens, purged, kind="table")] = HOLE
        self.frequencies: Longs = np.zeros(word_ids, np.int64)
        self._occurrences = np.zeros(word_ids, np.int64)
        self._positions = np.empty(0, np.int32)
        self._phrases = NO_PHRASES

    def with_words(self, is_flat: bool) -> Self:
        """If `is_flat`, the repeats of a word within a document form no pairs."""
        word_ids, context = len(self.frequencies), self._tokens[self._carried]
        self._occurrences = _occurrences(self._tokens, word_ids)
        self.frequencies += self._occurrences
        np.subtract.at(self.frequencies, context[context >= 0], 1)
        if is_flat:
            pair_kernels.blank_repeats(self._tokens, np.full(word_ids, -1, np.int32))
            self._occurrences = _occurrences(self._tokens, word_ids)
        starts = np.cumsum(self._occurrences) - self._occurrences
        self._positions = np.empty(self._occurrences.sum(), np.int32)
        pair_kernels.group_positions(self._tokens, self._carried, starts, self._positions)
        return self

    def with_phrases(self, phrases: Phrases, workers: Workers) -> Self:
        """Each meets the words before its first and after its last. Call it after `with_words`."""
        if phrases:
            uses = np.sort(phrases.find(self._tokens, workers))
            numbers, ends = uses >> 32, uses.astype(np.int32)
            is_carried, size = self._carried[ends], len(phrases)
            self.frequencies[phrases.ids] += np.bincount(numbers[~is_carried], minlength=size)
            self._occurrences = np.append(self._occurrences, np.bincount(numbers, minlength=size))
            self._positions = np.append(self._positions, np.where(is_carried, -ends, ends))
            self._phrases = phrases
        return self

    def slices(self, weights: Longs, workers: Workers) -> Iterator[Cells]:
        """Every cell of the passages. Each slice is in key order, and so are those of the words."""
        starts = np.concatenate(([0], np.cumsum(self._occurrences)))
        word_ids, majors = len(self.frequencies), np.flatnonzero(self._occurrences)
        words, phrases = np.split(majors, [np.searchsorted(majors, word_ids)])
        sizes = np.concatenate((np.ones(word_ids, np.int8), self._phrases.sizes), dtype=np.int8)
        count = partial(self._count, starts, sizes, weights)
        yield from map(concatenate, workers.map_ahead(count, self._groups(words, weights)))
        groups = self._groups(phrases, weights)
        for parts in workers.map_ahead(lambda task: self._under_phrase_ids(count(task)), groups):
            yield summed(concatenate(parts))

    def _groups(self, majors: Longs, weights: Longs) -> Iterator[list[tuple[Longs, Longs]]]:
        """The tasks of each slice: some majors, and the most cells that each may have."""
        if len(majors):
            room = np.minimum(2 * (len(weights) - 1) * self._occurrences[majors], majors + 1)
            room_so_far = np.cumsum(room)
            step = min(_TASK_CELLS, max(1 << 16, int(room_so_far[-1]) // _TASKS_PER_SLICE + 1))
            cuts = np.flatnonzero(np.diff(room_so_far // step)) + 1
            tasks = list(zip(np.split(majors, cuts), np.split(room, cuts), strict=True))
            for first in range(0, len(tasks), _TASKS_PER_SLICE):
                yield tasks[first : first + _TASKS_PER_SLICE]

    def _under_phrase_ids(self, cells: Cells) -> Cells:
        keys = pair_keys(self._phrases.ids[cells.majors - len(self.frequencies)], cells.minors)
        return Cells(keys, cells.values)

    def _count(
        self, starts: Longs, sizes: Array, weights: Longs, task: tuple[Longs, Longs]
    ) -> Cells:
        majors, room_by_major = task
        minors, room = int(majors[-1]) + 2, int(room_by_major.sum())
        cells = Cells(np.empty(room, np.int64), np.empty(room, np.int64))
        size = pair_kernels.count_pairs(
            self._tokens,
            self._carried,
            starts,
            self._positions,
            sizes,
            majors,
            weights,
            np.zeros(minors, np.int64),
            np.empty(minors, np.int32),
            np.zeros((minors >> 6) + 1, np.int64),
            np.zeros((minors >> 12) + 1, np.int64),
            *cells,
        )
        return cells.part(slice(size))


def _occurrences(tokens: Ids, word_ids: int) -> Longs:
    occurrences = np.zeros(word_ids + 2, np.int64)  # HOLE and BREAK index the last two
    np.add.at(occurrences, tokens, 1)
    return occurrences[:-2]
