"""Documents that a caller hands over in Python."""

from collections.abc import Iterable, Iterator
from typing import Any

from glove_stream.config import Input
from glove_stream.text.cursor import Cursor
from glove_stream.text.formats.columns import Parsed, Records
from glove_stream.text.formats.records import RecordReader
from glove_stream.text.rules import ReadOptions
from glove_stream.text.values import as_document, size_of

_CHARS_AT_ONCE = 1 << 20
_DOCUMENT_OVERHEAD = 16
_NO_HASH = 0
"""Each update counts, whatever it holds, so its documents need never be known again."""


class ListReader(RecordReader):
    def __init__(self, options: ReadOptions, documents: Iterable[Any]) -> None:
        only_text = Input(html=options.input_config.html)
        super().__init__(options._replace(input_config=only_text))
        self._given = documents
        self.unseen.clear()

    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        records, size = Records.empty(1), 0
        for number, value in enumerate(self._given, 1):
            try:
                document = as_document(value)
            except TypeError as error:
                raise TypeError(f"document {number - 1}: {error}") from None
            records.append(number, _NO_HASH, [document])
            size += size_of(document) + _DOCUMENT_OVERHEAD
            if size >= _CHARS_AT_ONCE:
                yield Parsed(records, cursor)
                records, size = Records.empty(1), 0
        yield Parsed(records, cursor)
