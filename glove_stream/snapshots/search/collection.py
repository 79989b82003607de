"""The documents of one version: finding them by a query or an id, and filtering them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from glove_stream.errors import SnapshotError
from glove_stream.machine.arrays import Bools, Floats
from glove_stream.snapshots.mapped import MappedSnapshot, documents_of, tokenizer_of
from glove_stream.snapshots.search.files import SegmentFiles
from glove_stream.snapshots.search.hit import Hit
from glove_stream.snapshots.search.keys import id_key, tag_key
from glove_stream.snapshots.search.ranking import SearchQuery, rank
from glove_stream.snapshots.search.segment import Segment
from glove_stream.snapshots.similarity import unit_rows
from glove_stream.snapshots.words import find_rows
from glove_stream.text.periods import read_period
from glove_stream.text.rules import glob_matcher
from glove_stream.text.values import Document, as_token, read_tag

MOST_QUERY_TOKENS = 1024
"""Later ones still count in the query's vector."""


class SearchFilter(NamedTuple):
    where: Sequence[str] = ()
    """Each is TAG=VALUE. A document needs all the tags, with any of the values named for each."""
    period: str | None = None
    within: str | None = None
    """A glob for the path."""


class Collection:
    def __init__(self, segments: Iterable[SegmentFiles]) -> None:
        self._segments = list(map(Segment, segments))

    def __iter__(self) -> Iterator[Hit]:
        for segment in self._segments:
            yield from segment.hits(np.flatnonzero(segment.is_live))

    def document(self, id: Any) -> Hit:
        number, document = self._locate(id)
        return next(self._segments[number].hits(np.array([document])))

    def search(self, query: SearchQuery, topn: int, chosen: SearchFilter) -> list[Hit]:
        return self._best(query, topn, self._allowed(chosen))

    def like(self, id: Any, topn: int, chosen: SearchFilter) -> list[Hit]:
        number, document = self._locate(id)
        segment, allowed = self._segments[number], self._allowed(chosen)
        allowed[number][document] = False
        excerpts = segment.excerpts_of(np.array([document]))
        tokens = [
            segment.spelling(n) for n in segment.tokens_of(excerpts)[0][:MOST_QUERY_TOKENS].tolist()
        ]
        vector: Floats = unit_rows(segment.vectors[excerpts].sum(axis=0))
        return self._best(SearchQuery(tokens, vector, has_meaning=True), topn, allowed)

    def _best(self, query: SearchQuery, topn: int, allowed: list[Bools]) -> list[Hit]:
        if topn < 0:
            raise ValueError("topn must not be negative")
        query = query._replace(tokens=query.tokens[:MOST_QUERY_TOKENS])
        return [
            next(self._segments[number].hits(np.array([document]), score))
            for number, document, score in rank(self._segments, query, allowed, topn)
        ]

    def _locate(self, id: Any) -> tuple[int, int]:
        key = id_key(as_token(id))
        for number, segment in enumerate(self._segments):
            for document in segment.with_key("id", key).tolist():
                return number, document
        raise KeyError(id)

    def _allowed(self, chosen: SearchFilter) -> list[Bools]:
        keys_by_field = dict[int, list[int]]()
        for field, value in map(read_tag, chosen.where):
            keys_by_field.setdefault(tag_key(field, ""), []).append(tag_key(field, value))
        period = None if chosen.period is None else read_period(chosen.period)
        matches = None if chosen.within is None else glob_matcher(chosen.within)
        masks = [segment.is_live.copy() for segment in self._segments]
        for segment, is_allowed in zip(self._segments, masks, strict=True):
            for keys in keys_by_field.values():
                is_allowed &= _has_any_tag(segment, keys)
            if period:
                days = segment.content["days"]
                is_allowed &= (period.first <= days) & (days <= period.last)
            if matches:
                is_allowed &= _lies_within(segment, matches)
        return masks


def collection_of(snapshot: MappedSnapshot) -> Collection:
    if isinstance(documents := documents_of(snapshot), str):
        raise SnapshotError(documents)
    return Collection(documents.segments)


def query_of(snapshot: MappedSnapshot, text: Document, vector: Floats | None) -> SearchQuery:
    """With no `vector`, as in a snapshot that has no text vectors, only the terms count."""
    tokens = list(filter(None, tokenizer_of(snapshot).tokens_of(text)))
    if vector is None:
        return SearchQuery(tokens, np.empty(0, np.float32), has_meaning=False)
    return SearchQuery(tokens, vector, bool((find_rows(snapshot.words, tokens) >= 0).any()))


def _has_any_tag(segment: Segment, keys: list[int]) -> Bools:
    has_tag = np.zeros_like(segment.is_live)
    for key in keys:
        has_tag[segment.with_key("tag", key)] = True
    return has_tag


def _lies_within(segment: Segment, matches: Callable[[str], bool]) -> Bools:
    return np.array([*map(matches, segment.paths), False])[segment.files.places["files"]]
