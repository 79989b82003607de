"""Learning from pairs: a query picks a document that answers it. Each is judged before that."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from glove_stream.counts.view import CountsView
from glove_stream.machine.arrays import Floats, Ids, Longs, ranges
from glove_stream.snapshots.similarity import unit_rows
from glove_stream.text.tokens.numbered import DocumentTokens
from glove_stream.text_vectors import excerpts, tasks
from glove_stream.text_vectors.composition import SpanSums, WeightedSums
from glove_stream.text_vectors.drift import mean_drift
from glove_stream.text_vectors.excerpts import Excerpts
from glove_stream.training.model import PairProgress, TextProgress

MOST_PAIRS = 200_000
MOST_JUDGED = 2000
NO_RANKS = np.empty((0, 2), np.int64)
_OTHER_TOKENS = 1 << 19
"""Of stored text, which gives wrong answers to train against and to rank among."""
_PASSES, _MOST_VISITS = 20, 200_000
_BATCH, _OTHERS_A_BATCH = 256, 256
_TEMPERATURE, _RATE, _LEAST_SQUARE = 0.07, 0.1, 0.003
_DAMPING = 0.1
"""An update starts from this share of the text's AdaGrad sums, or it would move all texts."""
_REPLAY, _PROBES = 3, 256


class PairTask:
    """It reads the store only while it is being made. Its texts are the distinct queries, then
    the distinct answers, and then other excerpts.
    """

    def __init__(
        self,
        counts: CountsView,
        table_progress: TextProgress,
        ranks: Longs,
        compose: Callable[[list[str]], WeightedSums],
        replayed_share: float,
        random: np.random.Generator,
    ) -> None:
        """`ranks` has the id of each judged pair, and its answer's rank. `replayed_share` of the
        old pairs is learned again, since training on text wears them away.
        """
        stored, then, self._random = counts.documents, table_progress.pairs, random
        self._is_anew = table_progress.learned is None
        ids, queries, answers = stored.pairs(MOST_PAIRS)
        self.ranks = ranks[np.isin(ranks[:, 0], ids)]
        changes = stored.details.pair_changes
        self.progress = replace(then, changes=changes, next_document=stored.next_id, count=len(ids))
        if self._is_anew:
            self.progress = replace(self.progress, learned_changes=changes, learned_count=len(ids))
        is_new = np.maximum(ids, answers) >= then.next_document
        replayed = int(_REPLAY * is_new.sum() + replayed_share * len(ids))
        chosen = np.append(
            np.flatnonzero(is_new), random.permutation(np.flatnonzero(~is_new))[:replayed]
        )
        self._ids, self._is_new = ids[chosen], is_new[chosen]
        self._first_squares = np.empty(0, np.float32)
        self.drift = 0.0
        """Once it is done, how far it has moved the vectors of other texts."""
        if len(chosen):
            self._read(counts, [queries[n] for n in chosen.tolist()], answers[chosen], compose)

    def steps(self, table: Floats, squares: Floats) -> Iterator[float]:
        """Train the table in place. A new table first leaves out a tenth, to judge it.

        `squares` are the rows' AdaGrad sums from the text, which stay as they are.
        """
        self._first_squares = squares * np.float32(0 if self._is_anew else _DAMPING)
        if not len(self._ids):
            return
        everything = np.arange(len(self._ids))
        judged = np.flatnonzero(self._is_new & ~np.isin(self._ids, self.ranks[:, 0]))
        if self._is_anew:
            judged = self._random.permutation(judged)[: min(MOST_JUDGED, len(self._ids) // 10)]
            if len(judged):
                yield from self._train(trial := table.copy(), np.setdiff1d(everything, judged))
                self._judge(trial, judged)
        else:
            self._judge(table, judged[:MOST_JUDGED])
        probes = self._random.permutation(self._others)[:_PROBES]
        before = self._vectors(table, probes)
        yield from self._train(table, everything)
        self.drift = mean_drift(before, self._vectors(table, probes))

    def _read(
        self,
        counts: CountsView,
        queries: list[Any],
        answers: Longs,
        compose: Callable[[list[str]], WeightedSums],
    ) -> None:
        numbers, split = dict[Any, int](), counts.tokenizer.tokens_of
        keys = (each if isinstance(each, str) else tuple(each) for each in queries)
        self._queries = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        asked = DocumentTokens.of(
            [[*filter(None, split(key)[: excerpts.MOST_TOKENS])] for key in numbers]
        )
        distinct, places = np.unique(answers, return_inverse=True)
        self._answers = len(numbers) + places
        entries = range(counts.position.next_entry)
        tokens, *edges = excerpts.sample(counts, entries, _OTHER_TOKENS, self._random).excerpts
        others: list[Ids] = [tokens[start:stop] for start, stop in zip(*edges, strict=True)]
        found = counts.spelled(
            counts.documents.first_tokens(distinct, excerpts.MOST_TOKENS) + others
        )
        sizes = np.append(asked.sizes, found.sizes)
        joined = np.append(asked.tokens, found.tokens + len(asked.words)).astype(np.int32)
        self._texts = Excerpts(joined, np.cumsum(sizes) - sizes, np.cumsum(sizes))
        self._others = np.arange(len(numbers) + len(distinct), len(sizes))
        self._words = compose(asked.words + found.words)

    def _train(self, table: Floats, pairs: Longs) -> Iterator[float]:
        """Each pass draws one answer for each query, so a much-clicked one is drawn more often."""
        pairs, random = pairs[np.argsort(self._queries[pairs], kind="stable")], self._random
        queries, starts, sizes = np.unique(
            self._queries[pairs], return_index=True, return_counts=True
        )
        answers, squares = self._answers[pairs], self._first_squares.copy()
        passes = max(1, min(_PASSES, _MOST_VISITS // len(queries)))
        for done in range(passes):
            for own in np.array_split(random.permutation(len(queries)), -(-len(queries) // _BATCH)):
                drawn = answers[starts[own] + random.integers(sizes[own])]
                candidates = np.union1d(drawn, random.choice(self._others, _OTHERS_A_BATCH))
                is_right = np.zeros((len(own), len(candidates)), np.bool_)
                right = answers[ranges(starts[own], starts[own] + sizes[own])]
                columns = candidates.searchsorted(right) % len(candidates)
                found = candidates[columns] == right
                is_right[np.arange(len(own)).repeat(sizes[own])[found], columns[found]] = True
                sums = SpanSums(
                    table, self._words, self._texts.only(np.append(queries[own], candidates))
                )
                gradients = tasks.answer_gradients(
                    sums, candidates.searchsorted(drawn), is_right, _TEMPERATURE
                )
                gradients.descend(table, squares, _RATE, _LEAST_SQUARE)
                yield done / passes

    def _judge(self, table: Floats, pairs: Longs) -> None:
        if not len(pairs):
            return
        texts = self._queries[pairs], self._answers[pairs], self._others
        queries, answers, others = (self._vectors(table, each) for each in texts)
        to_beat = np.einsum("ij,ij->i", queries, answers) + tasks.SAME_COSINE_GAP
        beaten = [
            np.count_nonzero(others @ q > own) for q, own in zip(queries, to_beat, strict=True)
        ]
        ranks = np.where(queries.any(axis=1), np.add(beaten, 1), len(others))
        self.ranks = np.vstack((self.ranks, np.column_stack((self._ids[pairs], ranks))))[
            -MOST_JUDGED:
        ]
        self.progress = replace(self.progress, ranked_among=len(others))

    def _vectors(self, table: Floats, texts: Longs) -> Floats:
        return unit_rows(SpanSums(table, self._words, self._texts.only(texts)).sums)


def described(progress: PairProgress, ranks: Longs) -> dict[str, Any] | None:
    """For the manifest."""
    own = ranks[:, 1]
    return (
        {
            "count": progress.count,
            "judged": len(own),
            "among": progress.ranked_among,
            "median_rank": float(np.median(own)) if len(own) else None,
            "in_top_10": round(100 * float(np.mean(own <= 10)), 2) if len(own) else None,
        }
        if progress.count
        else None
    )
