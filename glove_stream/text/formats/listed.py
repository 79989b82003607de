"""Documents that a caller hands over in Python."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from glove_stream.config import Input
from glove_stream.text.cursor import Cursor
from glove_stream.text.formats.blocks import Block, Records
from glove_stream.text.formats.records import RecordReader, size_of
from glove_stream.text.tokens.splitter import Splitter
from glove_stream.text.values import as_document

_CHARS_AT_ONCE = 1 << 20
_DOCUMENT_OVERHEAD = 16


class ListReader(RecordReader):
    def __init__(self, splitter: Splitter, recipe: Input, documents: Iterable[Any]) -> None:
        only_text = msgspec.structs.replace(
            recipe, fields=(), group_by="", unique_by=(), date_field=""
        )
        super().__init__(splitter, only_text)
        self._given = documents

    def blocks(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Block]:
        records, size = Records.empty(1), 0
        for number, value in enumerate(self._given, 1):
            try:
                document = as_document(value)
            except TypeError as error:
                raise TypeError(f"document {number - 1}: {error}") from None
            records.append(number, [document])
            size += size_of(document) + _DOCUMENT_OVERHEAD
            if size >= _CHARS_AT_ONCE:
                yield Block(records, cursor, Cursor(line=number + 1))
                records, size = Records.empty(1), 0
        yield Block(records, cursor, cursor)
