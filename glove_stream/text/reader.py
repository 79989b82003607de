"""What every format's reader does: text in, pieces out, and a cursor from which to resume."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.piece import BREAK, Origin, Piece
from glove_stream.text.splitter import Parsed

Claim = Callable[[list[str]], list[bool]]
"""Given the keys of some records, says of each whether this is its first sight."""

Stretch = tuple[Parsed, Cursor | None]
"""Tokens, and where to resume after them. With no cursor, a later reading gives them again."""


class Part(NamedTuple):
    piece: Piece
    problems: list[Problem]
    looks_unsegmented: bool
    cursor: Cursor | None


def claim_all(keys: list[str]) -> list[bool]:
    return [True] * len(keys)


class Reader(ABC):
    def read(
        self, chunks: Iterable[str], cursor: Cursor, origin: Origin, claim: Claim = claim_all
    ) -> Iterator[Part]:
        """`chunks` is the text from the cursor's offset on."""
        in_document = cursor.in_document
        for parsed, resume in self.stretches(chunks, cursor, claim):
            piece = Piece(*parsed.scanned, origin, in_document)
            if len(piece.tokens):
                in_document = bool(piece.tokens[-1] != BREAK)
            if resume and in_document:
                resume = Cursor(resume.offset, resume.line, in_document)
            yield Part(piece, parsed.problems, parsed.looks_unsegmented, resume)

    @abstractmethod
    def stretches(self, chunks: Iterable[str], cursor: Cursor, claim: Claim) -> Iterator[Stretch]:
        """Each of bounded size."""

    def split_whole(self, text: str) -> Parsed | None:
        """Small files, joined, with one BREAK for each line. None if they cannot be read so."""
        return None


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
