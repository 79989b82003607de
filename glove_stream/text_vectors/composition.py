"""How a word's vector is made of rows of the table: its own, if it has one, and its subwords'."""

from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Array, Floats, Ids, Longs, is_first, ranges, slices
from glove_stream.machine.workers import Mapper
from glove_stream.snapshots.encoding import subwords
from glove_stream.snapshots.encoding.subwords import WordBuckets
from glove_stream.text_vectors import kernels
from glove_stream.text_vectors.excerpts import Excerpts

_SUMS_A_TASK = 16384


class WeightedSums(NamedTuple):
    """A sparse matrix. Each of its sums is a span of `rows`, each row times its weight."""

    rows: Ids
    starts: Longs
    stops: Longs
    weights: Floats

    @classmethod
    def of_excerpts(cls, excerpts: Excerpts) -> "WeightedSums":
        rows, stops = excerpts.tokens[ranges(*excerpts[1:])], np.cumsum(excerpts.sizes)
        return cls(rows, stops - excerpts.sizes, stops, np.ones(len(rows), np.float32))

    @classmethod
    def identity(cls, size: int) -> "WeightedSums":
        rows = np.arange(size)
        return cls(rows.astype(np.int32), rows, rows + 1, np.ones(size, np.float32))

    def only(self, chosen: Array) -> "WeightedSums":
        """A copy that has just some of the sums."""
        starts, stops = self.starts[chosen], self.stops[chosen]
        places, ends = ranges(starts, stops), np.cumsum(stops - starts)
        return WeightedSums(self.rows[places], ends - (stops - starts), ends, self.weights[places])

    def part(self, some: slice) -> "WeightedSums":
        return self._replace(starts=self.starts[some], stops=self.stops[some])

    def transposed(self) -> tuple[Longs, "WeightedSums"]:
        """The rows in use, and for each the sums that it goes into. Spans must leave no gaps."""
        keys = np.empty((len(self.rows), 2), "<i4")  # as one int64, they sort by row and then place
        keys[:, 0], keys[:, 1] = np.arange(len(keys), dtype=np.int32), self.rows
        (ordered := keys.view("<i8")[:, 0]).sort()
        places, rows = keys[ordered.searchsorted(0) :].T
        edges = np.append(np.flatnonzero(is_first(rows)), len(rows))
        owners = np.arange(len(self.starts), dtype=np.int32).repeat(self.stops - self.starts)
        places = places.astype(np.intp)
        uses = WeightedSums(owners.take(places), edges[:-1], edges[1:], self.weights.take(places))
        return rows[edges[:-1]].astype(np.int64), uses

    def of(self, table: Floats, mapper: Mapper = map) -> Floats:
        sums = np.empty((len(self.starts), table.shape[1]), np.float32)
        parts = slices(len(sums), _SUMS_A_TASK)
        list(mapper(lambda some: kernels.sum_spans(table, *self.part(some), sums[some]), parts))
        return sums

    def back(self, size: int, by_sum: Floats) -> Floats:
        """The product of its transpose, for a table of `size` rows."""
        sums = np.zeros((size, by_sum.shape[1]), np.float32)
        kernels.add_by_row(by_sum, *self, sums)
        return sums


class Gradients(NamedTuple):
    """The gradient by each of some `rows` of a table is one of the `sums` of `terms`."""

    rows: Longs
    sums: WeightedSums
    terms: Floats

    @classmethod
    def through(cls, sums: WeightedSums, by_sum: Floats) -> "Gradients":
        return cls(*sums.transposed(), by_sum)

    def between(self, first_row: int, stop_row: int) -> "Gradients":
        some = slice(*self.rows.searchsorted([first_row, stop_row]))
        return Gradients(self.rows[some], self.sums.part(some), self.terms)

    def descend(self, table: Floats, squares: Floats, rate: float, least_square: float) -> None:
        """Take one AdaGrad step. `squares` has each row's sum of squared gradients."""
        room = np.empty((1, table.shape[1]), np.float32)
        kernels.descend(table, squares, self.rows, self.terms, *self.sums, rate, least_square, room)


class SpanSums:
    """The sums of the words in some excerpts.

    Each distinct word is composed only once. The work goes word by word, so that only the
    excerpts' sums are reached at random, and those fit in the CPU's cache.
    """

    def __init__(self, table: Floats, words: WeightedSums, excerpts: Excerpts) -> None:
        used, self._uses = WeightedSums.of_excerpts(excerpts).transposed()
        self._words = words.only(used)
        self.sums = self._uses.back(len(excerpts.starts), self._words.of(table))

    def back(self, by_sum: Floats) -> Gradients:
        """Turn a gradient by the sums into one by the table."""
        return Gradients.through(self._words, self._uses.of(by_sum))


class SubwordCache:
    """The subwords of the words that have rows. From pass to pass, words are mostly only added."""

    def __init__(self) -> None:
        self._words, self._found = list[str](), subwords.buckets_of([])

    def of(self, row_words: list[str], others: list[str]) -> WordBuckets:
        if row_words[: len(self._words)] != self._words:
            self._words, self._found = [], subwords.buckets_of([])
        self._words, self._found = row_words, self._and(row_words[len(self._words) :])
        return self._and(others)

    def _and(self, words: list[str]) -> WordBuckets:
        (buckets, sizes), added = self._found, subwords.buckets_of(words)
        return WordBuckets(np.append(buckets, added.buckets), np.append(sizes, added.sizes))


def compose(words: WordBuckets, own_rows: Ids, subword_rows: Ids) -> WeightedSums:
    """`own_rows` has an item for each word, and `subword_rows` for each bucket; -1 is none."""
    buckets, sizes = words
    weights = subwords.weights_of(sizes, own_rows >= 0).repeat(sizes + 1)
    starts = (stops := np.cumsum(sizes + 1)) - sizes - 1
    rows, is_subword = np.empty(len(weights), np.int32), np.ones(len(weights), np.bool_)
    rows[starts], weights[starts], is_subword[starts] = own_rows, 1, False
    rows[is_subword] = subword_rows[buckets]
    return WeightedSums(rows, starts, stops, weights)
