"""From the lines of a table to its rows, under each way of quoting."""

import csv
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import accumulate, chain
from typing import Any, NamedTuple

from glove_stream.errors import UnreadableInputError
from glove_stream.text.cursor import Problem
from glove_stream.text.formats.reader import MAX_RECORD_CHARS

QUOTING_ADVICE = (
    'set input.quoting to "double" (Excel, pandas), "backslash" (Spark, PostgreSQL\'s text) or '
    '"none" (plain TSV)'
)

BARE_NA = "\udffe"
QUOTED = r'"[^"]*+(?:"|\Z)'
_FIELD_LIMIT_LOCK = threading.Lock()
_IN_QUOTES = {'\\"': '""', "\\\\": "\\"}
_POSTGRES = {**dict.fromkeys((r"\n", r"\t", r"\r", r"\b", r"\f", r"\v"), " "), r"\N": ""}
_ESCAPE = re.compile(r"\\.")
_POSTGRES_GAP = re.compile(r"\\N(?<![^\t\n]\\N)[\t\n]")


class Dialect(NamedTuple):
    separator: str
    quoting: str | None
    """None is "double", but refuses a file that shows signs of another."""
    width: int = 0
    """The header's number of cells, once that is known."""
    quotes_strings: bool = False
    """Whether every string is quoted, as R does it. A bare NA is then read as BARE_NA."""


class TableRows(NamedTuple):
    cells: list[list[str]]
    lines: list[int]
    """The line on which each row begins."""
    problems: list[Problem]
    next_line: int
    open_lines: int
    """How many further lines belong to a row whose quote is still open."""


def whole_rows(text: str, dialect: Dialect, first_line: int) -> TableRows:
    """The rows of some whole lines. A row whose quotes are amiss costs only its first line."""
    if dialect.width and dialect[:2] == ("\t", None) and (gap := _POSTGRES_GAP.search(text)):
        raise _unclear(first_line + text.count("\n", 0, gap.start()), r"\N may be a gap")
    lines = _with_na_marked(_unescaped(text, dialect), dialect).split("\n")[:-1]
    cells, starts, problems, done = list[list[str]](), list[int](), list[Problem](), 0
    with _long_cells():
        while done < len(lines):
            rows, is_open, read = _until_fault(lines, done, dialect)
            heights = [1] * len(rows)
            if read > len(rows):
                heights = [1 + "".join(row).count("\n") for row in rows]
            *firsts, stop = accumulate(heights, initial=first_line + done)
            if stop - first_line - done > len(rows):
                _refuse_if_swallowing(lines, first_line, zip(firsts, heights, strict=True), dialect)
            cells += rows
            starts += firsts
            culprit, done = lines[stop - first_line : done + read], stop - first_line
            if is_open or not culprit:
                break
            if row := _as_one_line(culprit, stop, dialect):
                cells.append(row)
                starts.append(stop)
            else:
                problems.append((stop, f"a quote is out of place; if many are, {QUOTING_ADVICE}"))
            done += 1
    return TableRows(cells, starts, problems, first_line + done, len(lines) - done)


def _until_fault(
    lines: list[str], first: int, dialect: Dialect
) -> tuple[list[list[str]], bool, int]:
    """Parse rows up to the first fault. Also returns whether one is open, and the lines read."""
    source = chain((lines[n] + "\n" for n in range(first, len(lines))), [""])
    reader, rows = _reader(source, dialect, strict=True), list[list[str]]()
    try:
        rows.extend(reader)
    except csv.Error:
        return rows, next(source, None) is None, reader.line_num
    return rows[:-1], False, reader.line_num - 1


def _reader(lines: Iterator[str], dialect: Dialect, strict: bool) -> Any:
    is_postgres = dialect[:2] == ("\t", "backslash")
    return csv.reader(
        lines,
        delimiter=dialect.separator,
        quoting=csv.QUOTE_NONE if is_postgres or dialect.quoting == "none" else csv.QUOTE_MINIMAL,
        escapechar="\\" if is_postgres else None,
        skipinitialspace=dialect.separator != " ",
        strict=strict,
    )


def _as_one_line(culprit: list[str], line: int, dialect: Dialect) -> list[str] | None:
    """Parse a line with a stray quote, if it has exactly as many cells as the header."""
    if dialect.quoting is None and dialect.width and '\\"' in culprit[-1]:
        raise _unclear(line, "a backslash stands before a quote")
    if dialect.separator == "\t":
        row = culprit[0].split("\t")
    else:
        row = next(_reader(iter(culprit), dialect, strict=False)) if len(culprit) == 1 else []
    return row if len(row) == (dialect.width or len(row)) else None


def _refuse_if_swallowing(
    lines: list[str], first_line: int, rows: Iterator[tuple[int, int]], dialect: Dialect
) -> None:
    for line, height in rows if dialect[:2] == ("\t", None) and dialect.width > 1 else ():
        own = lines[line - first_line : line - first_line + height]
        if height > 1 and all(each.count("\t") == dialect.width - 1 for each in own):
            raise _unclear(line, "a quote may open a cell of several lines, or be part of the text")


def _unescaped(text: str, dialect: Dialect) -> str:
    """Rewrite backslash escapes in the form that `csv` reads, keeping the line numbers."""
    if dialect.quoting != "backslash":
        return text
    if dialect.separator == "\t":
        return _ESCAPE.sub(lambda found: _POSTGRES.get(found[0], found[0]), text)

    def doubled(cell: re.Match[str]) -> str:
        return _ESCAPE.sub(lambda found: _IN_QUOTES.get(found[0], found[0]), cell[0])

    return _quoted_cell(dialect.separator).sub(doubled, text)


def _with_na_marked(text: str, dialect: Dialect) -> str:
    """`csv` does not say which cells were quoted."""
    if not dialect.quotes_strings or "NA" not in text:
        return text
    within_cell = f"[^\\n{re.escape(dialect.separator)}]"
    pattern = f"({QUOTED})|(?<!{within_cell})NA(?!{within_cell})"
    return re.sub(pattern, lambda found: found[1] or BARE_NA, text)


@cache
def _quoted_cell(separator: str) -> re.Pattern[str]:
    return re.compile(rf'(?<![^\n{re.escape(separator)}]) *"(?:[^"\\]++|\\.)*+(?:"|\Z)', re.DOTALL)


def _unclear(line: int, sign: str) -> UnreadableInputError:
    return UnreadableInputError(f"its quoting is unclear: at line {line}, {sign}; {QUOTING_ADVICE}")


@contextmanager
def _long_cells() -> Iterator[None]:
    with _FIELD_LIMIT_LOCK:  # the limit is the whole process's
        limit = csv.field_size_limit(2 * MAX_RECORD_CHARS)
        try:
            yield
        finally:
            csv.field_size_limit(limit)
