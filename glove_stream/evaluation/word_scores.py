"""Word analogies and word similarity, scored as in the GloVe paper. Scores run to 100."""

import unicodedata
from collections.abc import Callable, Sequence
from itertools import compress
from typing import Any

import numpy as np

from glove_stream.evaluation.word_sets import ALTERNATIVES, NO_SECTION, Question, ScoredPair
from glove_stream.machine.arrays import Array, Floats, Longs
from glove_stream.snapshots.similarity import most_frequent, row_cosines, unit_rows

ANALOGY_VOCABULARY = 30_000
_SCORES_AT_ONCE = 1 << 23

Result = dict[str, Any]


class Evaluator:
    """Matches words whatever their case, and "_" with a space. The commoner spelling wins."""

    def __init__(
        self,
        words: Sequence[str],
        vectors: Floats,
        counts: Longs,
        beat: Callable[[], None] = lambda: None,
        guess: Callable[[list[str]], Floats] | None = None,
        has_phrases: bool = False,
        normalize: Callable[[str], str] = str,
    ) -> None:
        """`guess` gives unknown words their vectors, except in analogies. `normalize` is the
        model's token rule, which a set's words go through.

        Phrases rank after all words, so that they take no word's place among the most frequent.
        """
        words = list(words)
        self._vectors, self._beat, self._guess, self._normalize = vectors, beat, guess, normalize
        self._rows = most_frequent(counts, np.array([bool(word) for word in words]))
        if has_phrases:
            self._rows = self._rows[
                np.argsort([" " in words[r] for r in self._rows], kind="stable")
            ]
        self._ranks: dict[str, int] = {}
        self._standing_rank = np.array(
            [self._ranks.setdefault(_fold(words[row]), n) for n, row in enumerate(self._rows)], int
        )

    def vector(self, word: str) -> Floats | None:
        if (rank := self._rank(word)) < 0:
            return self._guess([self._normalize(word)])[0] if self._guess else None
        return self._vectors[self._rows[rank]]

    def similarity(self, pairs: list[ScoredPair]) -> Result:
        sides = [self.vector(a) for a, _, _ in pairs], [self.vector(b) for _, b, _ in pairs]
        covered = np.all([[vector is not None for vector in side] for side in sides], axis=0)
        width = self._vectors.shape[1]
        first, second = (np.array([*compress(side, covered)]).reshape(-1, width) for side in sides)
        judged = np.array([score for _, _, score in pairs])[covered]
        return scored(spearman(judged, row_cosines(first, second)), covered)

    def analogy(self, sections: dict[str, list[Question]], top: int = ANALOGY_VOCABULARY) -> Result:
        """3CosAdd among the `top` most frequent words. Questions beyond them are not covered."""
        names = np.array([name for name, questions in sections.items() for _ in questions])
        questions = [question for each in sections.values() for question in each]
        ranks = self._rank_table([question[:3] for question in questions])
        right = [
            {
                rank
                for rank in self._rank_table([d.split(ALTERNATIVES)])[0].tolist()
                if 0 <= rank < top
            }
            for *_, d in questions
        ]
        covered = (ranks.min(axis=1) >= 0) & (ranks.max(axis=1) < top) & list(map(bool, right))
        correct = np.zeros(len(ranks), np.bool_)
        answers = zip(
            self._answers(ranks[covered], top).tolist(), compress(right, covered), strict=True
        )
        correct[covered] = [answer in accepted for answer, accepted in answers]

        def accuracy(chosen: Array) -> Result:
            asked = covered[chosen]
            return scored(correct[chosen].sum() / asked.sum() if asked.any() else None, asked)

        syntactic = np.char.startswith(np.char.lower(names), "gram")  # as Mikolov's set names them
        return {
            **accuracy(np.ones(len(ranks), np.bool_)),
            "semantic": accuracy(~syntactic & (names != NO_SECTION)),
            "syntactic": accuracy(syntactic),
            "sections": {name: accuracy(names == name) for name in sections},
        }

    def _answers(self, questions: Longs, top: int) -> Longs:
        candidates = unit_rows(self._vectors[self._rows[:top]])
        standing = self._standing_rank[:top]
        variants = np.flatnonzero(standing != np.arange(len(standing)))
        answers = np.empty(len(questions), np.int64)
        step = max(1, _SCORES_AT_ONCE // max(1, len(candidates)))
        for start in range(0, len(questions), step):
            self._beat()
            a, b, c = questions[start : start + step].T
            scores = (candidates[b] - candidates[a] + candidates[c]) @ candidates.T
            for given in (a, b, c):
                scores[np.arange(len(given)), given] = -np.inf
                teacher_queries, variant = np.nonzero(standing[variants] == given[:, None])
                scores[teacher_queries, variants[variant]] = -np.inf
            answers[start : start + step] = standing[scores.argmax(axis=1)]
        return answers

    def _rank_table(self, rows: Sequence[Sequence[str]]) -> Longs:
        return np.array([[self._rank(word) for word in row] for row in rows])

    def _rank(self, word: str) -> int:
        """-1 for an unknown word. A ready token is known as it is written."""
        rank = self._ranks.get(_fold(word))
        return self._ranks.get(_fold(self._normalize(word)), -1) if rank is None else rank


def spearman(first: Array, second: Array) -> float | None:
    ranks = [_mean_ranks(values) for values in (first, second)]
    if len(first) < 2 or not all(np.ptp(each) for each in ranks):
        return None
    return float(np.corrcoef(ranks[0], ranks[1])[0, 1])


def _mean_ranks(values: Array) -> Array:
    _, places, ties = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(ties) - (ties - 1) / 2)[places]


def scored(share: float | None, covered: Array) -> Result:
    return {
        "score": None if share is None else round(100 * float(share), 4),
        "covered": int(covered.sum()),
        "total": len(covered),
    }


def _fold(word: str) -> str:
    return unicodedata.normalize("NFC", word.lower()).replace("_", " ")
