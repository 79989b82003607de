"""How a word's vector is made of rows of the table: its own, if it has one, and its subwords'."""

from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Array, Floats, Ids, Longs
from glove_stream.snapshots.encoding import subwords
from glove_stream.text_vectors import kernels
from glove_stream.text_vectors.excerpts import Excerpts


class WeightedSums(NamedTuple):
    """A sparse matrix. Each of its sums is a span of `rows`, each row times its weight."""

    rows: Ids
    starts: Longs
    stops: Longs
    weights: Floats

    @classmethod
    def of_excerpts(cls, excerpts: Excerpts) -> "WeightedSums":
        rows, stops = kernels.pack_spans(*excerpts), np.cumsum(excerpts.sizes)
        return cls(rows, stops - excerpts.sizes, stops, np.ones(len(rows), np.float32))

    def only(self, chosen: Array) -> "WeightedSums":
        """A copy that has just some of the sums."""
        starts, stops = self.starts[chosen], self.stops[chosen]
        rows, weights = (
            kernels.pack_spans(each.view(np.int32), starts, stops)
            for each in (self.rows, self.weights)
        )
        ends = np.cumsum(stops - starts)
        return WeightedSums(rows, ends - (stops - starts), ends, weights.view(np.float32))

    def of(self, table: Floats) -> Floats:
        return kernels.sum_spans(table, *self)

    def back(self, size: int, by_sum: Floats) -> Floats:
        """Turn a gradient by the sums into one by the rows, of which there are `size`."""
        return kernels.sum_by_row(size, *self, by_sum)


class SpanSums:
    """The sums of the words in some excerpts. Each distinct word is composed only once."""

    def __init__(self, table: Floats, words: WeightedSums, excerpts: Excerpts) -> None:
        self._size, self._spans = len(table), WeightedSums.of_excerpts(excerpts)
        self._words = words.only(kernels.renumber(len(words.starts), self._spans.rows))
        self.sums = self._spans.of(self._words.of(table))

    def back(self, by_sum: Floats) -> tuple[Longs, Floats]:
        """Turn a gradient by the sums into the table's rows that it reaches, and one by those."""
        by_word = self._spans.back(len(self._words.starts), by_sum)
        words = self._words._replace(rows=self._words.rows.copy())
        rows = kernels.renumber(self._size, words.rows)
        return rows, words.back(len(rows), by_word)


def compose(words: list[str], own_rows: Ids, subword_rows: Ids) -> WeightedSums:
    """`own_rows` has an item for each word, and `subword_rows` for each bucket; -1 is none."""
    buckets, sizes = subwords.buckets_of(words)
    weights, stops = subwords.weights_of(sizes, own_rows >= 0), np.cumsum(sizes + 1)
    firsts = np.cumsum(sizes) - sizes
    return WeightedSums(
        np.insert(subword_rows[buckets], firsts, own_rows),
        stops - sizes - 1,
        stops,
        np.insert(np.repeat(weights, sizes), firsts, 1),
    )
