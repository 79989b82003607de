"""CSV and TSV, as spreadsheets and programs save them."""

import csv
import io
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain, compress, islice
from operator import itemgetter
from typing import NamedTuple

from glove_stream.config import Input
from glove_stream.errors import UnreadableInputError
from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.decoding import BAD_BYTE, UNDECODABLE
from glove_stream.text.formats.columns import Parsed, Records
from glove_stream.text.formats.reader import hash_of
from glove_stream.text.formats.records import MAX_RECORD_CHARS, RecordReader
from glove_stream.text.tokens.tokenizer import Tokenizer

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_ROWS_TO_SEARCH = 30
_FIELD_LIMIT_LOCK = threading.Lock()


class _Rows(NamedTuple):
    cells: list[list[str]]
    lines: list[int]
    """On which each begins."""
    next_line: int
    open_lines: int
    """How many more follow in a row whose quote is open."""


class _Header(NamedTuple):
    line: int
    separator: str
    cells: list[str]


class TableReader(RecordReader):
    def __init__(self, tokenizer: Tokenizer, recipe: Input, head: str) -> None:
        super().__init__(tokenizer, recipe)
        self._header = self._find_header(head)
        self._places = [find_column(self._header.cells, name) for name in self.columns]

    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        text, start, separator = "", Cursor(cursor.offset, cursor.line), self._header.separator
        for chunk in chunks:
            text += chunk
            rows = _whole_rows(text[: text.rfind("\n") + 1], separator, start.line)
            if rows.cells:
                rest = "\n".join(text.rsplit("\n", rows.open_lines + 1)[1:])
                end = Cursor(start.offset + len(text) - len(rest), rows.next_line)
                yield Parsed(self._records(rows, BAD_BYTE in text), start, end)
                text, start = rest, end
            if len(text) > MAX_RECORD_CHARS:
                raise UnreadableInputError(
                    f"the row at line {start.line} is longer than {MAX_RECORD_CHARS} characters; "
                    "is a quote never closed?"
                )
        if text:
            rows = _whole_rows(text + "\n", separator, start.line)
            records = self._records(rows, BAD_BYTE in text)
            if not rows.cells:
                reason = "a quote is never closed, so the rest of the file is not read"
                records.problems.append((start.line, reason))
            yield Parsed(records, start, None)

    def _records(self, rows: _Rows, has_bad_bytes: bool) -> Records:
        header, lines, cells, problems = self._header, rows.lines, rows.cells, list[Problem]()
        is_plain = not has_bad_bytes and set(map(len, cells)) == {len(header.cells)}
        # Most blocks hold only good rows, and a look at each would cost as much as parsing it.
        if not is_plain or lines[0] <= header.line or header.cells in cells:
            is_record = list(self._mend(rows, has_bad_bytes, problems))
            lines, cells = list(compress(lines, is_record)), list(compress(cells, is_record))
        hashes = list(map(hash_of, map(_NO_SEPARATOR.join, cells)))
        columns = [list(map(itemgetter(place), cells)) for place in self._places]
        return Records(lines, hashes, columns, problems)

    def _mend(self, rows: _Rows, has_bad_bytes: bool, problems: list[Problem]) -> Iterator[bool]:
        """Fill up short rows. Says of each row whether it is a record, and notes why if bad."""
        header, width = self._header, len(self._header.cells)
        for line, cells in zip(rows.lines, rows.cells, strict=True):
            if line <= header.line or cells == header.cells:  # files may have been joined
                yield False
            elif has_bad_bytes and BAD_BYTE in "".join(cells):
                problems.append((line, UNDECODABLE))
                yield False
            elif len(cells) > width and "".join(cells[width:]).strip():
                reason = f"the row has {len(cells)} cells and the header {width}; check its quotes"
                problems.append((line, reason))
                yield False
            else:
                cells += [""] * (width - len(cells))
                yield True

    def _find_header(self, head: str) -> _Header:
        """The first row that names every column we need, under any separator."""
        found, widest = [], ["nothing"]
        for separator in _SEPARATORS:
            rows = _whole_rows(head + "\n", separator, 1, _ROWS_TO_SEARCH)
            for line, cells in zip(rows.lines, rows.cells, strict=True):
                widest = cells if len(cells) > len(widest) or widest == ["nothing"] else widest
                with suppress(KeyError):
                    for name in self.columns:
                        find_column(cells, name)
                    found.append(_Header(line, separator, cells))
        if not found:
            raise UnreadableInputError(no_such_columns(self, widest))
        # A title may be just the name of a column. The header is then the fuller row after it.
        first = min(header.line for header in found)
        full = [h for h in found if h.line <= first + 3 and sum(map(bool, h.cells)) > 1]
        header = min(full or found, key=lambda h: (h.line, -len(h.cells)))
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
    keys = "input.fields, date_field" if reader.recipe.date_field else "input.fields"
    has = ", ".join(name[:40] for name in present[:20])
    return f"it has no column {wanted} ({keys}); its columns seem to be: {has}"


def _whole_rows(text: str, separator: str, first_line: int, most: int | None = None) -> _Rows:
    """The rows of some whole lines, short of one whose quote is open."""
    lines = chain(io.StringIO(text, "\n"), ["end"])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with _FIELD_LIMIT_LOCK:  # the limit is the whole process's
        limit = csv.field_size_limit(2 * MAX_RECORD_CHARS)
        try:
            rows = list(islice(reader, most))
        finally:
            csv.field_size_limit(limit)
    heights = [1] * len(rows)
    if reader.line_num > len(rows):
        heights = [1 + "".join(cells).count("\n") for cells in rows]
    open_lines = 0
    if next(lines, None) is None:  # the last row is "end", by itself or after an open quote
        del rows[-1]
        open_lines = heights.pop() - 1
    *starts, next_line = accumulate(heights, initial=first_line)
    return _Rows(rows, starts, next_line, open_lines)
