"""JSON Lines, with a record on each line, and JSON, whose outer array holds the records."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from glove_stream.errors import UnreadableInputError
from glove_stream.text.cursor import Cursor
from glove_stream.text.decoding import BAD_BYTE, UNDECODABLE
from glove_stream.text.formats.columns import Parsed, Records
from glove_stream.text.formats.reader import hash_of, settled_spans
from glove_stream.text.formats.records import MAX_RECORD_CHARS, RecordReader

MAX_NESTING = 100
_TOO_DEEP = f"the record is nested more than {MAX_NESTING} levels deep"
_TOO_LONG = f"the record is longer than {MAX_RECORD_CHARS} characters"
_ARRAY_START = re.compile(r"\s*\[?")
_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*(?:\][\s\ufeff]*(?:\[[\s,]*|\Z))*")
_DECODER = json.JSONDecoder(strict=False)
_MISSING = object()


class _JsonReader(RecordReader):
    def _take(self, records: Records, line: int, record: Any, source: str) -> None:
        try:
            if BAD_BYTE in source:
                raise ValueError(UNDECODABLE)
            if source.count("{") + source.count("[") > MAX_NESTING and _is_too_deep(record):
                raise ValueError(_TOO_DEEP)
            records.append(line, hash_of(source), self._values(record))
        except ValueError as error:
            records.problems.append((line, str(error)))

    def _values(self, record: Any) -> list[Any]:
        if not isinstance(record, dict):
            if not isinstance(record, str | list):
                raise ValueError("the record is not an object, a string or an array of tokens")
            record = {self.fields[0]: record}
        values = [_value_at(record, path) for path in self.columns]
        if _MISSING in values:
            if all(value is _MISSING for value in values[: len(self.fields)]):
                present = ", ".join(name[:40] for name in list(record)[:10])
                raise ValueError(
                    f'no field "{self.fields[0]}" ({self.fields_key}); the record has: {present}'
                )
            values = [None if value is _MISSING else value for value in values]
        if not (isinstance(values[0], str | list) or self.recipe.fields or self.recipe.group_by):
            raise ValueError(
                f'"{self.fields[0]}" (input.json_field) is neither a string nor an array of tokens'
            )
        return values


class JsonLinesReader(_JsonReader):
    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        for text, start, end in settled_spans(chunks, cursor, _whole_lines, _bounded):
            yield Parsed(self._records(text.split("\n"), start.line), start, end)

    def _records(self, lines: list[str], first_line: int) -> Records:
        records = Records.empty(len(self.columns))
        for number, line in enumerate(lines, first_line):
            try:
                if len(line) > MAX_RECORD_CHARS:
                    raise ValueError(_TOO_LONG)
                if line := line.lstrip("\0\ufeff\x1e").strip():
                    self._take(records, number, _DECODER.decode(line), line)
            except json.JSONDecodeError as error:
                reason = f"not valid JSON: {error.msg}: column {error.colno}"
                records.problems.append((number, reason))
            except RecursionError:
                records.problems.append((number, _TOO_DEEP))
            except ValueError as error:
                records.problems.append((number, str(error)))
        return records


class JsonArrayReader(_JsonReader):
    """Objects that follow one another with no array around them are read too."""

    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        text, start = "", Cursor(cursor.offset, cursor.line)
        for chunk in chain(chunks, [None]):
            text += chunk or ""
            records, number, done, fault = Records.empty(len(self.columns)), start.line, 0, None
            position = 0 if start.offset else _end_of(_ARRAY_START, text, 0)
            while (position := _end_of(_BETWEEN_RECORDS, text, position)) < len(text):
                try:
                    record, stop = _DECODER.raw_decode(text, position)
                except RecursionError as error:
                    raise UnreadableInputError(f"record {number}: {_TOO_DEEP}") from error
                except ValueError as error:  # it may be whole once more has been read
                    fault = getattr(error, "msg", error)
                    break
                self._take(records, number, record, text[position:stop])
                number, position, done = number + 1, stop, stop
            if done:
                end = Cursor(start.offset + done, number)
                yield Parsed(records, start, end)
                text, start = text[done:], end
            if len(text) > MAX_RECORD_CHARS:
                raise UnreadableInputError(f"record {number} is not valid JSON, or {_TOO_LONG}")
        if fault:
            raise UnreadableInputError(f"record {number} is unfinished or not valid JSON: {fault}")


def _end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    return found.end() if (found := pattern.match(text, position)) else position


def _whole_lines(text: str) -> int:
    return text.rfind("\n") + 1


def _bounded(open_end: str) -> str:
    # A log that was truncated under its writer starts with any number of zero bytes.
    return open_end.lstrip("\0")[: MAX_RECORD_CHARS + 1]


def _value_at(record: dict[str, Any], path: str) -> Any:
    """Follow a dotted path. A key that itself holds the dots comes first."""
    if path in record:
        return record[path]
    value: Any = record
    for key in path.split("."):
        if not isinstance(value, dict) or key not in value:
            return _MISSING
        value = value[key]
    return value


def _is_too_deep(record: Any) -> bool:
    level = [record]
    for _ in range(MAX_NESTING):
        level = [
            child
            for node in level
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
        if not level:
            return False
    return True
