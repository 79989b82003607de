"""Records to documents: what tables, JSON and lists from Python have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from glove_stream.config import Input
from glove_stream.display import printable
from glove_stream.errors import UnreadableInputError
from glove_stream.text.cursor import START, Cursor
from glove_stream.text.dates import read_day
from glove_stream.text.formats.columns import Parsed, Records
from glove_stream.text.formats.markup import strip_markup
from glove_stream.text.formats.reader import Block
from glove_stream.text.tokens.tokenizer import Tokenizer
from glove_stream.text.values import Document, as_document, as_token, is_gap

MAX_RECORD_CHARS = 32 << 20
MAX_GROUP_RECORDS = 1_000_000

_Faults = dict[int, str]
"""By a record's place, the first reason why it cannot be counted."""


def key_of(values: Iterable[Any]) -> str:
    """From a record's values for `input.unique_by`. It is empty if all of them are."""
    texts = list(map(_text, values))
    return "\x1f".join(texts) if any(texts) else ""


class RecordReader(ABC):
    def __init__(self, tokenizer: Tokenizer, recipe: Input) -> None:
        self._tokenizer, self.recipe = tokenizer, recipe
        self.fields = recipe.fields or (recipe.json_field,)
        others = filter(None, [recipe.date_field, recipe.group_by])
        self.columns = (*self.fields, *recipe.unique_by, *others)
        self._texts = slice(len(self.fields))
        self._keys = slice(len(self.fields), len(self.fields) + len(recipe.unique_by))
        self.fields_key = "input.fields" if recipe.fields else "input.json_field"

    @abstractmethod
    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        """The records from the cursor's offset on, a bounded number at a time."""

    def blocks(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Block]:
        parsed = (_from_line(each, cursor.from_line) for each in self.parse(chunks, cursor))
        for records, _, end in self._whole_groups(parsed) if self.recipe.group_by else parsed:
            yield self._block(records, end)

    def _whole_groups(self, parsed: Iterable[Parsed]) -> Iterator[Parsed]:
        """The last group may go on in the next block, so it is held back, with the way to it."""
        held, held_at = Records.empty(len(self.columns)), START
        for records, start, end in parsed:
            if end is None:
                held += records
                continue
            first_line = records.lines[0] if records.lines else end.line
            records, held = self._without_last_group(held + records, end.line)
            if not held.lines or held.lines[0] >= first_line:
                line = held.lines[0] if held.lines else end.line
                held_at = Cursor(start.offset, start.line, from_line=line)
            yield Parsed(records, start, held_at)
        if held.lines or held.problems:
            yield Parsed(held, held_at, None)

    def _without_last_group(self, records: Records, end_line: int) -> tuple[Records, Records]:
        size, last = 0, ""
        for place, key in enumerate(map(_text, reversed(records.columns[-1])), 1):
            if key and last not in ("", key):
                break
            size, last = place, last or key
        if size > MAX_GROUP_RECORDS:
            raise UnreadableInputError(
                f'more than {MAX_GROUP_RECORDS:,} records in a row have one "{self.columns[-1]}", '
                "which is the limit for input.group_by"
            )
        return records.split(records.lines[-size] if size else end_line)

    def _block(self, records: Records, end: Cursor | None) -> Block:
        recipe, faults = self.recipe, _Faults()
        block = Block(records.hashes, records.lines, [], records.problems, end)
        if recipe.date_field:
            block.days = self._days(records.columns[self._keys.stop], faults)
        if recipe.group_by:
            block.groups = _required(map(_text, records.columns[-1]), "input.group_by", faults)
        if recipe.unique_by:
            keys = map(key_of, records.values(self._keys))
            block.keys = _required(keys, "input.unique_by", faults)
        block.documents, block.bad = self._documents(records, faults), sorted(faults)
        for place, reason in faults.items():
            if any(_text(column[place]) for column in records.columns[self._texts]):
                block.problems.append((records.lines[place], reason))
        block.problems = sorted((line, printable(reason)) for line, reason in block.problems)
        return block

    def _days(self, dates: list[Any], faults: _Faults) -> list[int]:
        days = [0] * len(dates)
        for place, date in enumerate(dates):
            try:
                days[place] = read_day(date, self.recipe.date_format)
            except ValueError as error:
                faults[place] = f"{error} (input.date_field, date_format)"
        return days

    def _documents(self, records: Records, faults: _Faults) -> list[Document]:
        if not self.recipe.html and not self.recipe.group_by:
            try:
                return list(map(" ".join, records.values(self._texts)))
            except TypeError:
                pass  # not all are strings
        documents: list[Document] = []
        for place, values in enumerate(records.values(self._texts)):
            try:
                documents.append(self._document(values))
            except TypeError as error:
                faults.setdefault(place, f"{error} ({self.fields_key})")
                documents.append("")
        return documents

    def _document(self, values: Sequence[Any]) -> Document:
        parts = [as_document(v) if isinstance(v, list | dict) else _text(v) for v in values]
        if self.recipe.html:
            parts = [strip_markup(part) if isinstance(part, str) else part for part in parts]
        if self.recipe.group_by:
            return [t for part in parts for t in ([part] if isinstance(part, str) else part)]
        texts = [part for part in parts if isinstance(part, str)]
        if len(texts) == len(parts):
            return " ".join(texts)
        tokenize = self._tokenizer.tokenize
        return [t for part in parts for t in (tokenize(part) if isinstance(part, str) else part)]


def _from_line(parsed: Parsed, line: int) -> Parsed:
    if parsed.start.line >= line:
        return parsed
    return parsed._replace(records=parsed.records.split(line)[1])


def _required(values: Iterable[str], setting: str, faults: _Faults) -> list[str]:
    found = list(values)
    for place in () if all(found) else (n for n, value in enumerate(found) if not value):
        faults.setdefault(place, f"the record has no value for {setting}")
    return found


def _text(value: Any) -> str:
    """The same for a value from any format."""
    if isinstance(value, str):
        return value.strip()
    if is_gap(value):
        return ""
    try:
        return as_token(value)
    except TypeError:
        return str(value)
