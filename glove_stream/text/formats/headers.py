"""A table's header, and with it the separator."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from glove_stream.config import ALL_FIELDS
from glove_stream.text.formats.cells import QUOTED, Dialect, TableRows, whole_rows
from glove_stream.text.formats.columns import find_columns

_SEPARATORS = "\t,;|"
_NO_SEPARATOR = "\x1f"
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t]*\n', re.IGNORECASE)  # as Excel reads it
_LINES_TO_SEARCH, _ROWS_TO_SEARCH = 200, 30
_TITLE_LINES = 3
_NO_STRING = re.compile(rf"{QUOTED}|\b(?:NA|NaN|Inf|TRUE|FALSE)\b|(?<=\d)[eETZ]")
_LETTER = re.compile(r"[^\W\d_]")


class TableHeader(NamedTuple):
    line: int
    """The header's last line. Records begin after it."""
    dialect: Dialect
    cells: list[str]
    fit: float = 1.0
    """The share of the next rows that have as many cells."""


def find_header(head: str, wanted: Sequence[str], quoting: str | None) -> TableHeader:
    """The first row that names the most of the wanted columns, under any separator."""
    if list(wanted) == [ALL_FIELDS]:
        return _first_full_row(head, quoting)
    found = []
    for dialect, rows in _readings(head, quoting):
        for place, cells in enumerate(rows.cells[:_ROWS_TO_SEARCH]):
            named = sum(bool(find_columns(cells, name)) for name in wanted)
            widths = [len(row) for row in rows.cells[place + 1 :] if any(row)]
            fit = widths.count(len(cells)) / max(1, len(widths))
            found.append((named, TableHeader(rows.lines[place], dialect, cells, fit)))
    most = max((named for named, _ in found), default=0)
    best = [header for named, header in found if named == most]
    if not most:  # it is only shown
        return max(
            best,
            key=lambda h: (len(h.cells), -h.line),
            default=TableHeader(0, Dialect(",", None), []),
        )
    header = min(best, key=lambda h: (h.line, -len(h.cells)))
    if sum(map(bool, header.cells)) == 1:  # perhaps a title that is just the name of a column
        near = (h for h in best if h.line <= header.line + _TITLE_LINES and h.fit > 0.5)
        fuller = [h for h in near if sum(map(bool, h.cells)) > 1]
        header = min(fuller or [header], key=lambda h: (h.line, -len(h.cells)))
    return _completed(header, head)


def number_columns(head: str, quoting: str | None) -> TableHeader:
    """For a table with no header. Its separator is the one that gives most rows the same width."""
    found = [TableHeader(0, Dialect(_NO_SEPARATOR, quoting), ["1"], 0.5)]
    for dialect, rows in _readings(head, quoting):
        widths = Counter(len(row) for row in rows.cells if any(row))
        for width, times in widths.most_common(1):
            if width > 1:
                names = [str(number + 1) for number in range(width)]
                found.append(TableHeader(0, dialect, names, times / widths.total()))
    header = max(found, key=lambda each: each.fit)
    return _completed(header._replace(line=int(bool(_SEPARATOR_LINE.match(head)))), head)


def _first_full_row(head: str, quoting: str | None) -> TableHeader:
    """With no name to go by, the header is the first row in which most cells are filled."""
    numbered = number_columns(head, quoting)
    width, separator = len(numbered.cells), numbered.dialect.separator
    rows = whole_rows(head + "\n", Dialect(separator, quoting), 1)
    for line, cells in islice(zip(rows.lines, rows.cells, strict=True), _ROWS_TO_SEARCH):
        filled = sum(bool(cell.strip()) for cell in cells)
        if (
            line > numbered.line
            and len(cells) >= width
            and (2 * filled > width or cells[-1].strip())
        ):
            return _completed(TableHeader(line, Dialect(separator, quoting), cells), head)
    return numbered


def _readings(head: str, quoting: str | None) -> list[tuple[Dialect, TableRows]]:
    named = _SEPARATOR_LINE.match(head)
    lines = head[named.end() if named else 0 :].split("\n", _LINES_TO_SEARCH)[:_LINES_TO_SEARCH]
    text = "\n".join([*lines, ""])
    dialects = [Dialect(each, quoting) for each in (named[1] if named else _SEPARATORS)]
    return [(each, whole_rows(text, each, 2 if named else 1)) for each in dialects]


def _completed(header: TableHeader, head: str) -> TableHeader:
    """Fill in the separator. With one column it cannot be told, and does not matter."""
    separator = header.dialect.separator if len(header.cells) > 1 else _NO_SEPARATOR
    quoting, lines = header.dialect.quoting, head.split("\n")[:-1]
    table = "\n".join(lines[max(0, header.line - 1) : _LINES_TO_SEARCH])
    quotes_strings = (
        quoting != "none" and '"' in table and not _LETTER.search(_NO_STRING.sub("", table))
    )
    return header._replace(dialect=Dialect(separator, quoting, len(header.cells), quotes_strings))
