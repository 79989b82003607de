"""Ranking excerpts by BM25 on their subwords, plus the cosine of their text vectors.

The postings are by word, which gives only an estimate of BM25. That and the cosines choose some
candidates, and these are scored exactly from their tokens.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from glove_stream.machine.arrays import Array, Bools, Floats, Ids, Longs, is_first, ranges
from glove_stream.snapshots.search.keys import terms_of
from glove_stream.snapshots.search.segment import Segment
from glove_stream.snapshots.search.typos import with_corrections

K1, B = 1.5, 0.75
WHOLE_WORD_WEIGHT = 0.5
"""Of a query's word itself. Each of its n subwords weighs 1/√n."""
MOST_IMPACT = 255
_LEAST_CANDIDATES, _CANDIDATES_A_HIT = 256, 4
_LEAST_POSTINGS, _POSTINGS_AN_EXCERPT = 1 << 15, 0.125


class SearchQuery(NamedTuple):
    tokens: list[str]
    vector: Floats
    has_meaning: bool
    """Whether the model knows a word of it. If not, only a document's own terms can match."""


class Ranked(NamedTuple):
    segment: int
    document: int
    score: float


class _TermMatches(NamedTuple):
    """Each word of a segment that has a term of the query, once for each such term."""

    words: Ids
    terms: Longs
    """Indexes into the query's terms."""


def saturated(uses: Array, relative_lengths: Array) -> Array:
    """BM25's weight for so many uses of a term, from 0 to 1."""
    return uses / (uses + K1 * (1 - B + B * relative_lengths))


def rank(
    segments: Sequence[Segment], query: SearchQuery, allowed: Sequence[Bools], topn: int
) -> list[Ranked]:
    """The best documents among the `allowed`, of which each segment has a mask."""
    if not topn or not any(each.any() for each in allowed):
        return []
    scorer = _Scorer(segments, query, allowed)
    if not (scorer.has_matches or query.has_meaning):
        return []
    size = max(_LEAST_CANDIDATES, _CANDIDATES_A_HIT * topn)
    while True:
        ranked = scorer.best_documents(candidates := scorer.candidates(size), topn)
        if len(ranked) == topn or len(candidates) < size:
            return ranked
        size *= _CANDIDATES_A_HIT  # long documents have taken several places each


class _Scorer:
    """Its excerpts are numbered through all segments."""

    def __init__(
        self, segments: Sequence[Segment], query: SearchQuery, allowed: Sequence[Bools]
    ) -> None:
        self._segments = segments
        terms, weights = _weighted_terms(with_corrections(segments, query.tokens))
        self._edges = np.cumsum([0, *(len(each.vectors) for each in segments)])
        self._matches = [_TermMatches(*each.words_with(terms)) for each in segments]
        total = int(self._edges[-1]) - sum(len(each.dead_excerpts) for each in segments)
        self._mean_size = max(1, sum(each.live_tokens for each in segments) / total)
        # An excerpt counts once for each of its words that has the term.
        holders = np.zeros(len(terms))
        for segment, (words, own_terms) in zip(segments, self._matches, strict=True):
            holders += np.bincount(own_terms, segment.live_excerpts_with(words), len(terms))
        self.has_matches, holders = bool(holders.any()), np.minimum(holders, total)
        self._weights = weights * np.log1p((total - holders + 0.5) / (holders + 0.5))

        self._cosines, self._estimates = np.zeros((2, self._edges[-1]), np.float32)
        for number, (first, stop) in enumerate(pairwise(self._edges.tolist())):
            segment, is_allowed = segments[number], allowed[number]
            if is_allowed.any():
                cosines, estimates = self._cosines[first:stop], self._estimates[first:stop]
                np.dot(segment.vectors, query.vector, out=cosines)
                self._estimate(segment, self._matches[number], estimates)
                left_out = segment.excerpts_of(np.flatnonzero(~is_allowed))
                cosines[left_out] = estimates[left_out] = 0
        np.maximum(self._cosines, 0, out=self._cosines)

    def candidates(self, size: int) -> Longs:
        """The best by the estimated score, and by BM25 alone, whose best scales all scores."""
        best = max(self._estimates.max(), np.float32(1e-30))
        rough = self._estimates / best
        rough += self._cosines
        return np.union1d(_largest(rough, size), _largest(self._estimates, size // 4))

    def best_documents(self, candidates: Longs, topn: int) -> list[Ranked]:
        parts = list(self._scored(candidates))
        if not parts:
            return []
        segments, documents, numbers, bm25 = map(np.concatenate, zip(*parts, strict=True))
        scores = self._cosines[candidates] + bm25 / max(bm25.max(), 1e-30)
        order = np.lexsort((numbers, -scores.round(6)))  # of equals, the one that came first
        order = order[np.sort(np.unique(numbers[order], return_index=True)[1])][:topn]
        found = (each[order].tolist() for each in (segments, documents, scores))
        return [Ranked(*each) for each in zip(*found, strict=True)]

    def _scored(self, candidates: Longs) -> Iterator[tuple[Array, ...]]:
        """By segment: its number, and each candidate's document, that one's number, and BM25."""
        for number, (first, stop) in enumerate(pairwise(candidates.searchsorted(self._edges))):
            if first < stop:
                segment = self._segments[number]
                excerpts = candidates[first:stop] - self._edges[number]
                documents = segment.documents_of(excerpts)
                bm25 = self._bm25(segment, self._matches[number], excerpts)
                yield (
                    np.full_like(documents, number),
                    documents,
                    segment.content["numbers"][documents],
                    bm25,
                )

    def _estimate(self, segment: Segment, matches: _TermMatches, into: Floats) -> None:
        """Add up the postings of the most telling words. The rest are many, and add little."""
        weights = np.bincount(matches.words, self._weights[matches.terms])
        words = np.flatnonzero(weights > 0)
        words = words[np.argsort(-weights[words])]
        starts, stops = segment.posting_offsets[words], segment.posting_offsets[words + 1]
        most = _LEAST_POSTINGS + int(_POSTINGS_AN_EXCERPT * len(into))
        kept = slice(np.cumsum(stops - starts).searchsorted(most) + 1)
        places = ranges(starts[kept], stops[kept])
        scores = weights[words[kept]].astype(np.float32).repeat((stops - starts)[kept])
        scores *= segment.content["impacts"][places]
        np.add.at(into, segment.content["postings"][places], scores)

    def _bm25(self, segment: Segment, matches: _TermMatches, excerpts: Longs) -> Array:
        tokens, owners = segment.tokens_of(excerpts)
        places, terms = _terms_among(tokens, matches, len(segment.posting_offsets))
        pairs = np.sort(owners[places] << 32 | terms)
        firsts = np.flatnonzero(is_first(pairs))
        owners, terms = pairs[firsts] >> 32, pairs[firsts].astype(np.int32)
        lengths = segment.sizes_of(excerpts)[owners] / self._mean_size
        scores = self._weights[terms] * saturated(np.diff(firsts, append=len(pairs)), lengths)
        return np.bincount(owners, scores, len(excerpts))


def _weighted_terms(counts: dict[str, float]) -> tuple[Ids, Array]:
    terms, words = terms_of([*counts])
    subwords = np.bincount(words[terms >= 0], minlength=len(counts)).clip(1)
    weights = np.where(terms < 0, WHOLE_WORD_WEIGHT, subwords[words] ** -0.5)
    distinct, places = np.unique(terms, return_inverse=True)
    return distinct, np.bincount(places, weights * np.array([*counts.values()])[words])


def _terms_among(tokens: Array, matches: _TermMatches, words: int) -> tuple[Longs, Longs]:
    """For each use of a term of the query: the index of its token, and which term it is."""
    is_present = np.zeros(words, np.bool_)
    is_present[tokens] = True
    order = np.flatnonzero(is_present[matches.words])
    order = order[np.argsort(matches.words[order])]
    edges = np.append(np.flatnonzero(is_first(matches.words[order])), len(order))
    slots = np.zeros(words, np.int32)  # from 1, for the words that have a term
    slots[matches.words[order[edges[:-1]]]] = np.arange(1, len(edges))
    places = np.flatnonzero((own := slots[tokens]) > 0)
    starts, stops = edges[own[places] - 1], edges[own[places]]
    return places.repeat(stops - starts), matches.terms[order[ranges(starts, stops)]]


def _largest(scores: Floats, size: int) -> Longs:
    """The indexes of the largest scores above 0. A sample's best spare a look at most others."""
    sample = np.sort(scores[:: max(1, len(scores) // (64 * size))])
    least = sample[-size] if len(sample) > size else 0
    places = np.flatnonzero(scores >= least if least else scores > 0)
    return places[np.argpartition(scores[places], -size)[-size:]] if len(places) > size else places
