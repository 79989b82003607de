"""What every format's reader does: text in, pieces out, and a cursor from which to resume."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.piece import BREAK, HOLE, Origin, Piece
from glove_stream.text.scan import Scanned
from glove_stream.text.tokenizer import MAX_TOKEN_CHARS

_TOO_LONG = f"a token is longer than {MAX_TOKEN_CHARS} characters; it alone is skipped"


class Parsed(NamedTuple):
    scanned: Scanned
    problems: list[Problem]
    looks_unsegmented: bool = False


class Part(NamedTuple):
    piece: Piece
    problems: list[Problem]
    looks_unsegmented: bool
    cursor: Cursor | None
    """Where to resume after this part. With none it is open: a later reading gives it again."""


class Reader(ABC):
    def read(self, chunks: Iterable[str], cursor: Cursor, origin: Origin) -> Iterator[Part]:
        """`chunks` is the text from the cursor's offset on."""
        open_end, offset = "", cursor.offset
        for text in chunks:
            open_end += text
            offset += len(text)
            cut = self.settled_length(open_end)
            settled, open_end = open_end[:cut], open_end[cut:]
            if settled:
                cursor = yield from self._parts(settled, cursor, origin, offset - len(open_end))
            open_end = self.bounded(open_end)
        if open_end:
            yield from self._parts(open_end, cursor, origin, None)

    @abstractmethod
    def settled_length(self, text: str) -> int:
        """How much of `text` reads the same whatever follows it."""

    @abstractmethod
    def bounded(self, open_end: str) -> str:
        """Shorten an unfinished word or record that is already past its limit."""

    @abstractmethod
    def parse(self, text: str, first_line: int) -> Iterator[Parsed]:
        """Tokenize `text`, in one or more parts of bounded size."""

    def _parts(
        self, text: str, start: Cursor, origin: Origin, end: int | None
    ) -> Generator[Part, None, Cursor]:
        in_document, cursor = start.in_document, None
        for parsed, following in pairwise(chain(self.parse(text, start.line), [None])):
            assert parsed is not None
            piece = Piece(*parsed.scanned, origin, in_document)
            if len(piece.tokens):
                in_document = bool(piece.tokens[-1] != BREAK)
            if following is None and end is not None:
                cursor = Cursor(end, start.line + text.count("\n"), in_document)
            yield Part(piece, parsed.problems, parsed.looks_unsegmented, cursor)
        return cursor or start


def overlong_tokens(scanned: Scanned, first_line: int) -> list[Problem]:
    holes = (scanned.tokens == HOLE).nonzero()[0]
    if not len(holes):
        return []
    lines = first_line + np.searchsorted(np.flatnonzero(scanned.tokens == BREAK), holes)
    return [(line, _TOO_LONG) for line in lines.tolist()]
