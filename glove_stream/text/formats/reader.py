"""What every format's reader does: text in, pieces out, and a cursor from which to resume."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from glove_stream.machine.arrays import Ids
from glove_stream.machine.workers import Mapper
from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.piece import BREAK, Origin, Piece
from glove_stream.text.tokens.splitter import Parsed

Claim = Callable[[list[str]], list[bool]]
"""Given the keys of some records, says of each whether this is its first sight."""

Split = Callable[[], Parsed]
"""Tokenizes a bounded amount of text, in any thread."""

Stretch = tuple[Split, Cursor | None]
"""Some text, and where to resume after it. With no cursor, a later reading gives it again."""


class Part(NamedTuple):
    piece: Piece
    problems: list[Problem]
    looks_unsegmented: bool
    cursor: Cursor | None


def claim_all(keys: list[str]) -> list[bool]:
    return [True] * len(keys)


class Reader(ABC):
    def __init__(self, mapper: Mapper) -> None:
        self._map = mapper

    def read(
        self, chunks: Iterable[str], cursor: Cursor, origin: Origin, claim: Claim = claim_all
    ) -> Iterator[Part]:
        """`chunks` is the text from the cursor's offset on."""
        in_document, begun_day = cursor.in_document, cursor.day
        stretches = self.stretches(chunks, cursor, claim)
        for parsed, resume in self._map(lambda each: (each[0](), each[1]), stretches):
            pieces, days = [], parsed.days or (begun_day or origin.day, origin.day)
            for tokens, day in _cut_by_day(parsed.scanned.tokens, days):
                words, dated = parsed.scanned.words, Origin(origin.source, day)
                pieces.append(Piece(words, tokens, dated, in_document, parsed.ready_share))
                if len(tokens):
                    in_document = bool(tokens[-1] != BREAK)
                    begun_day = day if in_document else 0
            if resume and (in_document or begun_day):
                resume = replace(resume, in_document=in_document, day=begun_day)
            yield from (Part(piece, [], False, None) for piece in pieces[:-1])
            yield Part(pieces[-1], parsed.problems, parsed.looks_unsegmented, resume)

    @abstractmethod
    def stretches(self, chunks: Iterable[str], cursor: Cursor, claim: Claim) -> Iterator[Stretch]:
        """In their order."""

    def split_whole(self, text: str) -> Parsed | None:
        """Small files, joined, with one BREAK for each line. None if they cannot be read so."""
        return None


def _cut_by_day(tokens: Ids, days: Sequence[int]) -> list[tuple[Ids, int]]:
    """Runs of documents of one day, in their order. Documents past the last day given have it."""
    firsts = [place for place in range(1, len(days)) if days[place] != days[place - 1]]
    if not firsts:
        return [(tokens, days[0])]
    starts = [0, *(np.flatnonzero(tokens == BREAK) + 1).tolist()]
    firsts = [0, *(place for place in firsts if place < len(starts))]
    stops = [*(starts[place] for place in firsts[1:]), len(tokens)]
    return [(tokens[starts[n] : stop], days[n]) for n, stop in zip(firsts, stops, strict=True)]


def settled_spans(
    chunks: Iterable[str],
    cursor: Cursor,
    settled_length: Callable[[str], int],
    bounded: Callable[[str], str],
) -> Iterator[tuple[str, Cursor, Cursor | None]]:
    """Cut text where what follows cannot change it, and give each span with its start and end.

    The last has no end if it is open. `bounded` shortens an open end that is past its limit.
    """
    open_end, offset, start = "", cursor.offset, Cursor(cursor.offset, cursor.line)
    for text in chunks:
        open_end += text
        offset += len(text)
        cut = settled_length(open_end)
        settled, open_end = open_end[:cut], open_end[cut:]
        if settled:
            end = Cursor(offset - len(open_end), start.line + settled.count("\n"))
            yield settled, start, end
            start = end
        open_end = bounded(open_end)
    if open_end:
        yield open_end, start, None
