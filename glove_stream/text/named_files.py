"""Reading a file that a command names, with the readers that counting uses."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain, groupby, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from glove_stream.config import Input
from glove_stream.errors import GloveStreamError, UnreadableInputError
from glove_stream.text.cursor import START
from glove_stream.text.decoding import BAD_BYTE, UNDECODABLE, TextFile
from glove_stream.text.file_text import FileText
from glove_stream.text.formats import detection
from glove_stream.text.formats.cells import whole_rows
from glove_stream.text.formats.headers import number_columns
from glove_stream.text.formats.pages.markup import strip_markup
from glove_stream.text.formats.reader import Block, complete_spans
from glove_stream.text.formats.records import RecordReader
from glove_stream.text.rules import ReadOptions
from glove_stream.text.tokens.tokenizer import Tokenizer
from glove_stream.text.values import Document

log = logging.getLogger(__name__)

_ANY_OPTIONS = ReadOptions(Input(), Tokenizer("whitespace", lowercase=False))
"""Values are wanted as they are written. Only mixed fields would be tokenized."""


class FileDocument(NamedTuple):
    line: int
    id: str | None
    document: Document


def open_named(path: Path, settings: Input, options: ReadOptions = _ANY_OPTIONS) -> FileText:
    with _naming(path):
        file = TextFile(str(path), settings.encoding)
        return FileText(file, path.name, options._replace(input_config=settings))


def each_document(path: Path, options: ReadOptions) -> Iterator[FileDocument]:
    """One for each record or line, in order. A bad one is reported, and given as empty.

    Its id is that of `input.unique_by`, or else of a field "id".
    """
    settings = replace(options.input_config, tags=options.input_config.unique_by or ("id",))
    settings = replace(settings, unique_by=(), where=(), date_field="", answer_field="")
    text = None
    if settings.format != "auto" or detection.is_named_as_records(path.name):
        text = open_named(path, settings, options)
    else:
        with suppress(GloveStreamError):  # as for HTML, whose lines can still be read
            text = open_named(path, settings, options)
        if text is None or (text.format == "csv" and not settings.fields):
            text = open_named(path, replace(settings, format="text"), options)
    with _naming(path):
        if text.format == "text":
            yield from (
                FileDocument(n, None, line) for n, line in enumerate(_each_line(path, text), 1)
            )
            return
        text.refuse_if_useless(text.listing(text.format))
        numbered = (_numbered(path, block) for block in text.blocks(text.format, START))
        for _, parts in groupby(chain.from_iterable(numbered), itemgetter(0)):
            first, *rest = parts  # a long paragraph has several
            joined = (str(each.document) for each in (first, *rest))
            yield first._replace(document=" ".join(joined)) if rest else first


def each_record(text: FileText, path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line, with the values of the fields that the settings name. A bad record raises."""
    with _naming(path):
        reader = text.reader(text.format)
        assert isinstance(reader, RecordReader)
        for records, _ in reader.parse(text.chunks(), START):
            for line, reason in sorted(records.problems):
                raise GloveStreamError(f"{path}, line {line}: {reason}")
            for line, *values in zip(records.lines, *records.columns, strict=True):
                yield line, dict(zip(reader.columns, values, strict=True))


def each_row(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The cells of a table whose header is not known, without its empty rows."""
    text = open_named(path, Input(format="text"))
    with _naming(path):
        dialect = number_columns(text.head, None).dialect
        rows = whole_rows("".join([*text.chunks(), "\n"]), dialect, 1)
    unclosed = [(rows.next_line, "a quote is never closed")] if rows.open_lines else []
    for line, reason in rows.problems + unclosed:
        raise GloveStreamError(f"{path}, line {line}: {reason}")
    for line, row in zip(rows.lines, rows.cells, strict=True):
        if any(cells := [cell.strip(" \x1a") for cell in row]):
            yield line, cells


def _each_line(path: Path, text: FileText) -> Iterator[str]:
    def whole_lines(text: str) -> int:
        return text.rfind("\n") + 1

    for span, start, _ in complete_spans(text.chunks(), START, whole_lines, lambda rest: rest):
        lines = span.removesuffix("\n").split("\n")
        if text.options.input_config.html:
            # A script may take several lines. But a tag that does would shift the later ones.
            stripped = strip_markup("\n".join(lines)).split("\n")
            lines = stripped if len(stripped) == len(lines) else list(map(strip_markup, lines))
        for number, line in enumerate(lines, start.line):
            if BAD_BYTE in line:
                log.warning("%s, line %d: %s", path, number, UNDECODABLE)
            yield "" if BAD_BYTE in line else line


def _numbered(path: Path, block: Block) -> list[FileDocument]:
    for line, reason in block.problems:
        log.warning("%s, line %d: %s", path, line, reason)
    ids = ["\t".join(value for _, value in tags) or None for tags in block.tags]
    found = list(map(FileDocument, block.lines, ids or repeat(None), block.documents))
    bad = {line: FileDocument(line, None, "") for line, _ in block.problems}
    bad |= {each.line: each._replace(document="") for each in found if each.line in bad}
    return sorted(
        [*(each for each in found if each.line not in bad), *bad.values()], key=itemgetter(0)
    )


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UnreadableInputError as error:
        raise GloveStreamError(f"{path}: {error}") from error
