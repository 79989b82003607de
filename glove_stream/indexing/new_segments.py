"""From the store's details to the content of new segments."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import PurePosixPath

import numpy as np
from msgspec.structs import replace

from glove_stream.counts.store import CountStore
from glove_stream.documents.details import PagedTable
from glove_stream.documents.opaque_ids import checks_of, opaque_id
from glove_stream.documents.table import Documents
from glove_stream.indexing.places import FilePlaces, PlaceFinder
from glove_stream.machine.arrays import Longs
from glove_stream.snapshots.search.building import content_of, places_of
from glove_stream.snapshots.search.bundle import Bundle
from glove_stream.snapshots.search.segment import NO_FILE, ShownDocument
from glove_stream.sources.files.reading import CHARS_A_TOKEN, tokenize
from glove_stream.text.formats.reader import Details
from glove_stream.text.tokens.numbered import BREAK, DocumentTokens, renumbering
from glove_stream.text.values import Document, size_of
from glove_stream.vocabulary.keys import Numbering

DOCUMENT_OVERHEAD = 16
"""A document's own objects weigh about as much as this many tokens."""
_CHARS_AT_ONCE = 1 << 20


def whole_documents(table: PagedTable[Details], ids: Longs | None) -> Iterator[tuple[int, Details]]:
    """Those of some documents that count, or all. A long one is joined from its stretches."""
    found = table.items() if ids is None else ((n, table.get(n)) for n in ids.tolist())
    for number, details in found:
        if details and not details.first:
            stretches = [last := details]
            while last.next and (following := table.get(last.next)) and following.first == number:
                stretches.append(last := following)
            if len(stretches) > 1:
                details = replace(details, text="".join(str(each.text) for each in stretches))
            yield number, details


class SegmentMaker:
    def __init__(self, store: CountStore, documents: Documents, places: PlaceFinder) -> None:
        self._store, self._documents, self._places = store, documents, places

    def make(
        self, found: Iterable[tuple[int, Details]], most_tokens: int
    ) -> Iterator[tuple[Bundle, Bundle]]:
        """The content and the places of each segment."""
        numbers, details, chars = list[int](), list[Details](), 0
        for number, each in found:
            numbers.append(number)
            details.append(each)
            chars += size_of(each.text) + CHARS_A_TOKEN * DOCUMENT_OVERHEAD
            if chars >= CHARS_A_TOKEN * most_tokens:
                yield self._segment(np.array(numbers), details)
                numbers, details, chars = [], [], 0
        if numbers:
            yield self._segment(np.array(numbers), details)

    def _segment(self, numbers: Longs, details: list[Details]) -> tuple[Bundle, Bundle]:
        rows, places = self._documents.get(numbers), self._places.of(numbers)
        checks, is_named = checks_of(rows), np.array([d.headings is not None for d in details])
        shown = [
            ShownDocument(d.id or opaque_id(number, check), _as_shown(d.text), d.tags, d.fields)
            for d, number, check in zip(details, numbers.tolist(), checks.tolist(), strict=True)
        ]
        texts = [each.text for each in details]
        for place, heading in self._headings(details, np.flatnonzero(is_named), places):
            texts[place] = f"{heading}\n{texts[place]}"
        columns = {"numbers": numbers, "checks": checks, "days": rows["day"], "is_named": is_named}
        content = content_of(shown, self._tokens_of(texts), columns)
        return content, places_of(np.ones(len(numbers), np.bool_), *places)

    def _headings(
        self, details: list[Details], named: Longs, places: FilePlaces
    ) -> Iterator[tuple[int, str]]:
        """What else finds a file or a section: the file's name, and the headings above it."""
        redactor = self._store.redactor()
        for place in named.tolist():
            file = places.files[place]
            name = "" if file == NO_FILE else PurePosixPath(places.paths[file]).stem
            name = re.sub("[._]", " ", redactor.text(name) if redactor else name)
            headings = details[place].headings or []
            yield place, " ".join([redactor.text(name) if redactor else name, *headings])

    def _tokens_of(self, texts: list[Document]) -> DocumentTokens:
        ends, tokenizer = np.cumsum(list(map(size_of, texts))), self._store.settings.tokenizer
        edges = [0, *np.flatnonzero(np.diff(ends // _CHARS_AT_ONCE)) + 1, len(texts)]
        parts = self._store.workers.map(
            lambda e: tokenize(texts[e[0] : e[1]], tokenizer), pairwise(edges)
        )
        numbering = Numbering()
        tokens = np.concatenate(
            [renumbering(numbering.numbers_of(p.words))[p.tokens] for p in parts]
        )
        tokens = tokens[tokens >= BREAK]
        sizes = np.diff(np.flatnonzero(tokens == BREAK), prepend=-1) - 1
        return DocumentTokens(
            numbering.spell(np.arange(numbering.size)), tokens[tokens >= 0], sizes
        )


def _as_shown(text: Document) -> str:
    return text if isinstance(text, str) else " ".join(text)
