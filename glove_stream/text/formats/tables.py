"""CSV and TSV, as spreadsheets and programs save them."""

import re
from collections.abc import Iterable, Iterator
from itertools import compress
from operator import itemgetter
from typing import Any

from glove_stream.config import ALL_FIELDS
from glove_stream.errors import UnreadableInputError
from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.decoding import BAD_BYTE, UNDECODABLE
from glove_stream.text.formats.cells import BARE_NA, QUOTING_ADVICE, TableRows, whole_rows
from glove_stream.text.formats.columns import AllValues, Parsed, Records, find_columns, hash_record
from glove_stream.text.formats.headers import find_header, number_columns
from glove_stream.text.formats.reader import MAX_RECORD_CHARS, hash_of
from glove_stream.text.formats.records import OPTIONAL_SETTINGS, RecordReader
from glove_stream.text.rules import ReadOptions
from glove_stream.text.values import Several

_IF_NO_HEADER = "; if it has no header, set input.header = false and name columns by number, from 1"
_MAY_BE_ESCAPE = re.compile(r"\\[nt]")
_ESCAPES_ADVICE = rf"\n and \t in it are read as they stand; if they are escapes, {QUOTING_ADVICE}"


class TableReader(RecordReader):
    def __init__(self, options: ReadOptions, name: str, head: str) -> None:
        super().__init__(options, name)
        input_config = options.input_config
        if input_config.header:
            optional = {*OPTIONAL_SETTINGS, *["input.tags"] * (ALL_FIELDS in self.fields)}
            sought = [name for name, setting in self.settings.items() if setting not in optional]
            self._header = header = find_header(head, sought, input_config.quoting)
        else:
            self._header = header = number_columns(head, input_config.quoting)
        self.filter.has_typed_values = False
        self.filter.may_have_decimal_comma = header.dialect.separator == ";"
        self._places = {name: find_columns(header.cells, name) for name in self.columns}
        self.unseen -= {name for name, places in self._places.items() if places}
        is_nameless = input_config.header and not any(self._places.values())
        self.require_columns(header.cells, _IF_NO_HEADER if is_nameless else "")
        self._first_text = min((n for name in self.fields for n in self._places[name]), default=0)
        if header.dialect[:2] == ("\t", None) and _MAY_BE_ESCAPE.search(head):
            self.warnings.append(_ESCAPES_ADVICE)

    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        text, start, dialect = "", cursor, self._header.dialect
        for chunk in chunks:
            text += chunk
            rows = whole_rows(text[: text.rfind("\n") + 1], dialect, start.line)
            if rows.next_line > start.line:
                rest = "\n".join(text.rsplit("\n", rows.open_lines + 1)[1:])
                start = Cursor(start.offset + len(text) - len(rest), rows.next_line)
                yield Parsed(self._records(rows, BAD_BYTE in text), start)
                text = rest
            if len(text) > MAX_RECORD_CHARS:
                raise UnreadableInputError(
                    f"the row at line {start.line} is longer than {MAX_RECORD_CHARS} characters; "
                    f"if a quote is never closed, {QUOTING_ADVICE}"
                )
        if text:
            yield Parsed(self._last_records(text, start.line), None)

    def _last_records(self, text: str, line: int) -> Records:
        rows = whole_rows(text + "\n", self._header.dialect, line)
        if rows.open_lines:
            lines = text.rstrip("\n").count("\n") + 1 - (rows.next_line - line)
            reason = f"a quote is never closed, so {lines:,} lines are not read"
            if lines > 1 and self._header.dialect[:2] == ("\t", None):
                raise UnreadableInputError(f"at line {rows.next_line}, {reason}; {QUOTING_ADVICE}")
            rows.problems.append((rows.next_line, f"{reason} (input.quoting)"))
        return self._records(rows, BAD_BYTE in text)

    def _records(self, rows: TableRows, has_bad_bytes: bool) -> Records:
        header, lines, cells = self._header, rows.lines, rows.cells
        problems = [each for each in rows.problems if each[0] > header.line]
        is_plain = not has_bad_bytes and set(map(len, cells)) == {len(header.cells)}
        # Most blocks hold only good rows, and a look at each would cost as much as parsing it.
        if (
            not is_plain
            or lines[0] <= header.line
            or header.cells in cells
            or not all(map(any, cells))
        ):
            is_record = list(self._mend(rows, has_bad_bytes, problems))
            lines, cells = list(compress(lines, is_record)), list(compress(cells, is_record))
        raw_hashes = []
        if self.options.with_raw_hashes:
            raw_hashes = [hash_of("\x1f".join(row).replace(BARE_NA, "NA")) for row in cells]
        if header.dialect.quotes_strings:
            cells = [["" if cell == BARE_NA else cell for cell in row] for row in cells]
        names = [name.strip() for name in header.cells]
        hashes = [hash_record(zip(names, row, strict=False)) for row in cells]
        columns = [self._column(name, cells) for name in self.columns]
        return Records(lines, hashes, columns, problems, raw_hashes)

    def _column(self, name: str, cells: list[list[str]]) -> list[Any]:
        if name == ALL_FIELDS:
            names = [each.strip() for each in self._header.cells]
            return [AllValues.of(zip(names, row, strict=False)) for row in cells]
        if not (places := self._places[name]):
            return [self.partitions.get(name)] * len(cells)
        values = map(itemgetter(*places), cells)
        return list(map(Several, values) if len(places) > 1 else values)

    def _mend(
        self, rows: TableRows, has_bad_bytes: bool, problems: list[Problem]
    ) -> Iterator[bool]:
        """Pad short rows. Returns whether each row is a record, and notes why any is bad."""
        header, width = self._header, len(self._header.cells)
        for line, cells in zip(rows.lines, rows.cells, strict=True):
            is_header = (
                self.input_config.header and cells == header.cells
            )  # files may have been joined
            if line <= header.line or is_header or not "".join(cells).strip(" \t\x1a\0"):
                yield False
            elif has_bad_bytes and BAD_BYTE in "".join(cells):
                problems.append((line, UNDECODABLE))
                yield False
            elif len(cells) <= self._first_text or "".join(cells[width:]).strip():
                reason = f"the row has {len(cells)} cells and the table {width} columns"
                problems.append((line, f"{reason}; check its quotes (input.quoting)"))
                yield False
            else:
                cells += [""] * (width - len(cells))
                yield True
