"""Files that are one document, or in Markdown one for each section."""

from collections.abc import Iterable, Iterator
from typing import Any

from msgspec.structs import replace

from glove_stream.config import ALL_FIELDS, Input
from glove_stream.display import printable
from glove_stream.errors import UnreadableInputError
from glove_stream.text.cursor import Cursor
from glove_stream.text.dates import read_day
from glove_stream.text.decoding import BAD_BYTE, UNDECODABLE
from glove_stream.text.formats.columns import (
    MISSING,
    AllValues,
    Parsed,
    Records,
    hash_record,
    value_at,
)
from glove_stream.text.formats.pages.markdown import (
    MarkdownSection,
    sections_of,
    split_front_matter,
)
from glove_stream.text.formats.pages.markup import strip_markup
from glove_stream.text.formats.reader import MAX_RECORD_CHARS, Block
from glove_stream.text.formats.records import RecordReader
from glove_stream.text.rules import ReadOptions
from glove_stream.text.values import as_text

_TEXT = "\0text"
"""A name that no field of the front matter has."""


class WholeFileReader(RecordReader):
    """Each document is a record, whose other fields are those of the front matter."""

    def __init__(self, options: ReadOptions, name: str, *, is_markdown: bool) -> None:
        given = self._given = options.input_config
        own = Input(json_field=_TEXT, tags=given.tags, where=given.where if is_markdown else ())
        super().__init__(options._replace(input_config=own), name)
        self.unseen.clear()
        self.filter.has_typed_values = False
        self._is_markdown, self._day = is_markdown, 0
        self._headings: dict[int, list[str]] = {}

    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        """It always reads from the start. An append is an edit, and no cut line that is mended."""
        problems: list[tuple[int, str]] = []
        fields, sections = self._split(_whole_text(chunks, problems))
        title = [as_text(fields["title"])] if "title" in fields else []
        self._headings = {each.line: title + each.headings for each in sections}
        records = self._records(sections, fields)
        records.problems = problems
        yield Parsed(records, replace(cursor, line=max([1, *records.lines])))

    def blocks(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Block]:
        for block in super().blocks(chunks, cursor):
            block.days = [self._day] * len(block.lines) if self._day else ()
            for details, line in zip(block.details, block.lines, strict=False):
                details.headings = self._headings[line]
            yield block

    def _split(self, text: str) -> tuple[dict[str, Any], list[MarkdownSection]]:
        fields = dict[str, Any]()
        if self._is_markdown:
            try:
                fields, text = split_front_matter(text)
            except ValueError as error:
                self.warnings.append(printable(f"its front matter is read as text: {error}"))
            fields = {str(name).strip().casefold(): value for name, value in fields.items()}
            self._note_day(fields)
        sections = sections_of(text) if self._is_markdown else [MarkdownSection(1, text, [])]
        if self._given.html:
            sections = [each._replace(text=_without_markup(each.text)) for each in sections]
        sections = [each._replace(text=each.text.strip()) for each in sections if each.text.strip()]
        return fields, sections or [MarkdownSection(1, "", [])] * bool(fields)

    def _note_day(self, fields: dict[str, Any]) -> None:
        """A note with a bad date is still worth finding."""
        if (date := _field(fields, self._given.date_field or "date")) not in (None, ""):
            try:
                self._day = read_day(date, self._given.date_format)
            except ValueError as error:
                self.warnings.append(
                    printable(f"the date in its front matter is not used: {error}")
                )

    def _records(self, sections: list[MarkdownSection], fields: dict[str, Any]) -> Records:
        records, shared = Records.empty(len(self.columns)), hash_record(fields.items())
        values = [self.partitions.get(name) or _field(fields, name) for name in self.columns[1:]]
        for line, text, headings in sections:
            named = [("text", text), ("headings", headings), ("front matter", shared)]
            records.append(line, hash_record(named), [text, *values])
        records.raw_hashes = records.hashes if self.options.with_raw_hashes else []
        return records


def _field(fields: dict[str, Any], name: str) -> Any:
    if name == ALL_FIELDS:
        return AllValues.of(fields.items())
    found = value_at(fields, name.casefold().split("."))
    return None if found is MISSING else found


def _whole_text(chunks: Iterable[str], problems: list[tuple[int, str]]) -> str:
    text = ""
    for chunk in chunks:
        if len(text := text + chunk) > MAX_RECORD_CHARS:
            raise UnreadableInputError(
                f"it is longer than {MAX_RECORD_CHARS:,} characters, the limit for a file that is "
                'read whole; name it in a rule ([[input.rules]]) with format = "paragraphs"'
            )
    if BAD_BYTE not in text:
        return text
    lines = text.split("\n")
    problems += [(n, UNDECODABLE) for n, line in enumerate(lines, 1) if BAD_BYTE in line]
    return "\n".join("" if BAD_BYTE in line else line for line in lines)


def _without_markup(text: str) -> str:
    lines = (" ".join(line.split()) for line in strip_markup(text).split("\n"))
    return "\n".join(filter(None, lines))
