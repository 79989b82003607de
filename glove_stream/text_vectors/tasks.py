"""The tasks that the table is trained on."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from glove_stream.machine.arrays import Bools, Floats, Longs
from glove_stream.machine.workers import Workers
from glove_stream.text_vectors.composition import Gradients, SpanSums, WeightedSums
from glove_stream.text_vectors.excerpts import Excerpts

LEAST_TOKENS = 16
"""A shorter excerpt has too little left once a span is cut out of it."""

SAME_COSINE_GAP = 1e-5
"""Two texts whose cosines to a query differ by less are taken for the same."""
_SPAN_TOKENS = 8, 48
_SPAN_BATCH, _TEACHER_BATCH = 512, 128
_TEACHER_PASSES, _TEACHER_RATE = 10, 0.3
_LEAST_SQUARE = 0.003
_TERMS_WORTH_A_THREAD = 8192
# Each pair is for short documents, then for long ones.
_TEMPERATURES = 0.3, 0.12
_RATES = 0.1, 0.3
_SHORT_AND_LONG = 16, 128


def strength_for(document_sizes: Longs) -> float:
    """How hard to train, from 0 to 1. What suits abstracts would harm titles and questions."""
    strengths = np.interp(np.log(document_sizes), np.log(_SHORT_AND_LONG), (0, 1))
    return float(strengths @ document_sizes / max(1, document_sizes.sum()))


def typical_size(strength: float) -> float:
    short, long = _SHORT_AND_LONG
    return short * (long / short) ** strength


class TableTrainer:
    """It changes `table` and `squares`, its rows' AdaGrad sums, in place.

    Each task is a generator that takes one step at a time, and yields its share that is done.
    """

    def __init__(
        self,
        table: Floats,
        squares: Floats,
        words: WeightedSums,
        random: np.random.Generator,
        workers: Workers,
    ) -> None:
        self._table, self._squares, self._words = table, squares, words
        self._random, self._workers = random, workers

    def on_spans(self, excerpts: Excerpts, passes: float, strength: float) -> Iterator[float]:
        """Cut a span out of each excerpt, and train it to pick its own rest out of a batch."""
        excerpts = excerpts.only(excerpts.sizes >= LEAST_TOKENS)
        temperature, rate = (a * (b / a) ** strength for a, b in (_TEMPERATURES, _RATES))

        def gradients(spans: Excerpts) -> Gradients:
            return span_gradients(SpanSums(self._table, self._words, spans), temperature)

        for batch, done in self._batches(len(excerpts.starts), passes, 2 * _SPAN_BATCH):
            # Two at a time whatever the number of threads, which so cannot change the result.
            halves = np.array_split(batch, 2 if len(batch) > _SPAN_BATCH else 1)
            spans = [self._with_cuts(excerpts.only(half)) for half in halves]
            self._descend(self._workers.map(gradients, spans), rate)
            yield done

    def on_targets(self, excerpts: Excerpts, targets: Floats) -> Iterator[float]:
        """Turn each excerpt's sum towards its target, which has length 1."""
        for batch, done in self._batches(len(targets), _TEACHER_PASSES, _TEACHER_BATCH):
            sums = SpanSums(self._table, self._words, excerpts.only(batch))
            self._descend([target_gradients(sums, targets[batch])], _TEACHER_RATE)
            yield done

    def _batches(self, size: int, passes: float, most: int) -> Iterator[tuple[Longs, float]]:
        done = 0.0
        while size and done < passes:
            order = self._random.permutation(size)[: int(np.ceil(size * (passes - done)))]
            for number, batch in enumerate(np.array_split(order, -(-len(order) // most))):
                yield batch, min(1.0, float((done + number * most / size) / passes))
            done += 1

    def _with_cuts(self, whole: Excerpts) -> Excerpts:
        """The spans, then what lies before each, and then what lies after."""
        sizes, (least, most) = whole.sizes, _SPAN_TOKENS
        lengths = self._random.integers(
            np.minimum(least, sizes // 4), np.minimum(most, sizes // 2) + 1
        )
        starts = whole.starts + self._random.integers(sizes - lengths + 1)
        stops = starts + lengths
        edges = (starts, whole.starts, stops), (stops, starts, whole.stops)
        return Excerpts(whole.tokens, *map(np.concatenate, edges))

    def _descend(self, steps: list[Gradients], rate: float) -> None:
        """Each thread takes all the steps, on rows of its own."""

        def descend(rows: tuple[int, int]) -> None:
            for each in steps:
                each.between(*rows).descend(self._table, self._squares, rate, _LEAST_SQUARE)

        rows, sums, _ = steps[0]
        parts = min(self._workers.size, len(sums.rows) // _TERMS_WORTH_A_THREAD + 1)
        middles = sums.starts.searchsorted(np.arange(1, parts) * len(sums.rows) // parts, "right")
        self._workers.map(descend, pairwise([0, *rows[middles - 1], len(self._table)]))


def span_gradients(spans: SpanSums, temperature: float) -> Gradients:
    """The gradients of a softmax over cosines, times the temperature. See `_with_cuts`."""
    cut_out, before, after = np.split(spans.sums, 3)
    queries, rests = _Units(cut_out), _Units(before + after)
    chances = queries.rows @ (rests.rows.T / np.float32(temperature))
    np.exp(chances, out=chances)
    chances /= chances.sum(axis=1, keepdims=True)
    chances[np.diag_indices_from(chances)] -= 1
    by_rest = rests.back(chances.T @ queries.rows)
    by_query = queries.back(chances @ rests.rows)
    return spans.back(np.vstack((by_query, by_rest, by_rest)))


def answer_gradients(
    texts: SpanSums, drawn: Longs, is_right: Bools, temperature: float
) -> Gradients:
    """Like `span_gradients`. The texts are queries, and then the candidates for their answers.

    Each query is to pick the one that was `drawn`. Its other right answers do not compete.
    """
    queries, candidates = map(_Units, np.split(texts.sums, [len(drawn)]))
    cosines, own = queries.rows @ candidates.rows.T, (np.arange(len(drawn)), drawn)
    is_masked = is_right | (np.abs(cosines - cosines[own][:, None]) < SAME_COSINE_GAP)
    is_masked[own] = False
    chances = np.exp(cosines / np.float32(temperature)) * ~is_masked
    chances /= chances.sum(axis=1, keepdims=True)
    chances[own] -= 1
    by_query, by_candidate = chances @ candidates.rows, chances.T @ queries.rows
    return texts.back(np.vstack((queries.back(by_query), candidates.back(by_candidate))))


def target_gradients(excerpts: SpanSums, targets: Floats) -> Gradients:
    """The gradients of the negative cosine to each target."""
    return excerpts.back(_Units(excerpts.sums).back(-targets))


class _Units:
    def __init__(self, sums: Floats) -> None:
        lengths = np.linalg.norm(sums, axis=1, keepdims=True)
        self._scales = np.divide(1, lengths, np.zeros_like(lengths), where=lengths > 1e-6)
        self.rows = sums * self._scales

    def back(self, by_unit: Floats) -> Floats:
        """Turn a gradient by the unit vectors into one by the sums."""
        along = np.einsum("ij,ij->i", by_unit, self.rows)[:, None]
        return (by_unit - along * self.rows) * self._scales
