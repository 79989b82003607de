"""What every format's reader gives: documents with their hashes, and a cursor to resume from."""

from collections.abc import Callable, Iterable, Iterator, MutableSequence, Sequence
from typing import Protocol

import msgspec
from xxhash import xxh3_64_intdigest

from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.tokens.numbered import Tokenized
from glove_stream.text.values import Document

MAX_RECORD_CHARS = 32 << 20
PADDING = " \t\n\f\v\0\x1e\ufeff"
"""Around a line, these mean nothing. A log that is truncated under its writer starts with zeros."""

Tags = tuple[tuple[str, str], ...]
"""Fields and their values."""


class Details(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """What the store keeps of a searchable document besides its tokens."""

    text: Document
    id: str = ""
    """Empty unless it has a key."""
    tags: Tags = ()
    fields: dict[str, str | list[str]] = {}
    headings: list[str] | None = None
    """Those above it. None unless it is a file or a section, which its file's name also finds."""
    first: int = 0
    """For a later stretch of a long document, the first one."""
    next: int = 0


class Block(msgspec.Struct, gc=False):
    """A bounded number of documents, by column. A column that does not apply is empty."""

    hashes: MutableSequence[int]
    """Of each line, or of each record's named values. No setting changes them."""
    lines: MutableSequence[int]
    documents: list[Document]
    problems: list[Problem]
    end: Cursor | None
    """Where reading can resume. None if appended text could change these documents."""
    text_hashes: Sequence[int] = ()
    """Of each record's text alone."""
    raw_hashes: Sequence[int] = ()
    """Of each record as it is written, which is how store format 3 knew it."""
    days: Sequence[int] = ()
    keys: Sequence[str] = ()
    groups: Sequence[str] = ()
    tags: Sequence[Tags] = ()
    details: Sequence[Details] = ()
    labels: Sequence[str] = ()
    pairs: Sequence[tuple[Document, str, str] | None] = ()
    """A query, and its answer's id and key. Its document is empty, so that nothing is counted."""
    bad: Sequence[int] = ()
    """The places of those that cannot be counted under the present settings."""
    left_out: Sequence[int] = ()
    """The bad documents that a filter left out or that have no text. They are not reported."""
    continuing: Sequence[int] = ()
    """The places of those that are a later stretch of a long document."""
    warnings: Sequence[str] = ()
    tokens: Tokenized | None = None
    """Replaces `documents` once they are tokenized."""


class Reader(Protocol):
    def blocks(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Block]:
        """`chunks` is the text from the cursor's offset on."""


def hash_of(text: str, chain: int = 0) -> int:
    return xxh3_64_intdigest(text.encode("utf-8", "surrogatepass"), chain)


def complete_spans(
    chunks: Iterable[str],
    cursor: Cursor,
    complete_length: Callable[[str], int],
    bounded: Callable[[str], str],
) -> Iterator[tuple[str, Cursor, Cursor | None]]:
    """Cut text where what follows cannot change it, and give each span with its start and end.

    The last has no end if it is open. `bounded` shortens an open end that is past its limit.
    """
    open_end, offset, start = "", cursor.offset, Cursor(cursor.offset, cursor.line)
    for text in chunks:
        open_end += text
        offset += len(text)
        cut = complete_length(open_end)
        complete, open_end = open_end[:cut], open_end[cut:]
        if complete:
            end = Cursor(offset - len(open_end), start.line + complete.count("\n"))
            yield complete, start, end
            start = end
        open_end = bounded(open_end)
    if open_end:
        yield open_end, start, None
