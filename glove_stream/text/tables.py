"""CSV and TSV, as spreadsheets and programs save them."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

from glove_stream.config import Input
from glove_stream.errors import UnreadableInputError
from glove_stream.text.cursor import Cursor
from glove_stream.text.decoding import BAD_BYTE, UNDECODABLE
from glove_stream.text.records import MAX_RECORD_CHARS, Block, RecordReader, Records
from glove_stream.text.splitter import Splitter

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_ROWS_TO_SEARCH = 30

Row = tuple[int, list[str]]
"""The number of its last line, and its cells."""


class _Header(NamedTuple):
    last_line: int
    separator: str
    cells: list[str]


class TableReader(RecordReader):
    def __init__(self, splitter: Splitter, recipe: Input, head: str) -> None:
        super().__init__(splitter, recipe)
        self._header = self._find_header(head)
        self._places = [find_column(self._header.cells, name) for name in self.columns]

    def blocks(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Block]:
        text, start = "", Cursor(cursor.offset, cursor.line)
        for chunk in chunks:
            text += chunk
            rows, used = _whole_rows(text[: text.rfind("\n") + 1], self._header.separator)
            if rows:
                end = Cursor(start.offset + used, start.line + rows[-1][0])
                yield Block(self._records(rows, start.line, BAD_BYTE in text), start, end)
                text, start = text[used:], end
            if len(text) > MAX_RECORD_CHARS:
                raise UnreadableInputError(
                    f"the row at line {start.line} is longer than {MAX_RECORD_CHARS} characters; "
                    "is a quote never closed?"
                )
        if text:
            rows, _ = _whole_rows(text + "\n", self._header.separator)
            records = self._records(rows, start.line, BAD_BYTE in text)
            if not rows:
                reason = "a quote is never closed, so the rest of the file is not read"
                records.problems.append((start.line, reason))
            yield Block(records, start, None)

    def _records(self, rows: list[Row], first_line: int, has_bad_bytes: bool) -> Records:
        records, header, places = Records(), self._header, self._places
        width, line = len(header.cells), first_line
        for last_line, cells in rows:
            if line <= header.last_line or cells == header.cells:  # files may have been joined
                pass
            elif has_bad_bytes and BAD_BYTE in "".join(cells):
                records.problems.append((line, UNDECODABLE))
            elif len(cells) > width and "".join(cells[width:]).strip():
                reason = f"the row has {len(cells)} cells and the header {width}; check its quotes"
                records.problems.append((line, reason))
            else:
                if len(cells) < width:
                    cells += [""] * width
                records.lines.append(line)
                records.values.append([cells[place] for place in places])
            line = first_line + last_line
        return records

    def _find_header(self, head: str) -> _Header:
        """The first row that names every column we need, under any separator."""
        found, widest = [], ["nothing"]
        for separator in _SEPARATORS:
            for last_line, cells in _whole_rows(head + "\n", separator, _ROWS_TO_SEARCH)[0]:
                widest = cells if len(cells) > len(widest) or widest == ["nothing"] else widest
                with suppress(KeyError):
                    for name in self.columns:
                        find_column(cells, name)
                    found.append(_Header(last_line, separator, cells))
        if not found:
            raise UnreadableInputError(no_such_columns(self, widest))
        # A title may be just the name of a column. The header is then the fuller row after it.
        first = min(header.last_line for header in found)
        full = [h for h in found if h.last_line <= first + 3 and sum(map(bool, h.cells)) > 1]
        header = min(full or found, key=lambda h: (h.last_line, -len(h.cells)))
        # With one column there is no telling the separator, and no need to.
        return header if len(header.cells) > 1 else header._replace(separator=_NO_SEPARATOR)


def find_column(names: Sequence[str], wanted: str) -> int:
    """Letter case and outer spaces do not matter, unless they alone tell two columns apart."""
    loose = [n for n, name in enumerate(names) if name.strip().casefold() == wanted.casefold()]
    exact = [n for n in loose if names[n] == wanted]
    if len(exact or loose) > 1 and len(set(names)) > 1:
        raise UnreadableInputError(f'it has several columns named "{wanted}"')
    if not loose:
        raise KeyError(wanted)
    return (exact or loose)[0]


def no_such_columns(reader: RecordReader, present: Sequence[str]) -> str:
    wanted = " and ".join(f'"{name}"' for name in dict.fromkeys(reader.columns))
    keys = "input.fields" + ", date_field" * bool(reader.recipe.date_field)
    has = ", ".join(name[:40] for name in present[:20])
    return f"it has no column {wanted} ({keys}); its columns seem to be: {has}"


def _whole_rows(text: str, separator: str, most: int | None = None) -> tuple[list[Row], int]:
    """The rows of some whole lines, short of one whose quote is open, and their length."""
    lines = io.StringIO(text, "\n").readlines()
    reader = csv.reader(chain(lines, ["end"]), delimiter=separator, skipinitialspace=True)
    limit = csv.field_size_limit(2 * MAX_RECORD_CHARS)
    try:
        rows = [(reader.line_num, cells) for cells in islice(reader, most)]
    finally:
        csv.field_size_limit(limit)  # it is the whole process's
    if rows[-1][0] > len(lines):
        del rows[-1]  # "end", by itself or at the end of an open quote
    return rows, len(text) - sum(map(len, lines[rows[-1][0] if rows else 0 :]))
