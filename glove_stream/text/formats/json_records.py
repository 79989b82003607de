"""JSON Lines, with a record on each line, and JSON, whose outer array holds the records."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from glove_stream.config import ALL_FIELDS
from glove_stream.errors import UnreadableInputError
from glove_stream.text.cursor import Cursor
from glove_stream.text.decoding import BAD_BYTE, UNDECODABLE
from glove_stream.text.formats.columns import (
    MISSING,
    AllValues,
    Parsed,
    Records,
    hash_record,
    value_at,
)
from glove_stream.text.formats.json_stream import (
    DECODER,
    MAX_NESTING,
    TOO_DEEP,
    TOO_LONG,
    JsonStream,
)
from glove_stream.text.formats.reader import MAX_RECORD_CHARS, complete_spans, hash_of
from glove_stream.text.formats.records import RecordReader

_CHARS_AT_ONCE = 1 << 20


class _JsonReader(RecordReader):
    def _take(self, records: Records, line: int, record: Any, source: str) -> None:
        try:
            if BAD_BYTE in source:
                raise ValueError(UNDECODABLE)
            if source.count("{") + source.count("[") > MAX_NESTING and _is_too_deep(record):
                raise ValueError(TOO_DEEP)
            named = record.items() if isinstance(record, dict) else [("", record)]
            records.append(line, hash_record(named), self._values(record))
            if self.options.with_raw_hashes:
                records.raw_hashes.append(hash_of(source))
        except ValueError as error:
            records.problems.append((line, str(error)))

    def _values(self, record: Any) -> list[Any]:
        if not isinstance(record, dict):
            if not isinstance(record, str | list):
                raise ValueError("the record is not an object, a string or an array of tokens")
            record = {self.fields[0]: record}
        values = {name: _value_at(record, name) for name in self.columns}
        if self.unseen:
            self.unseen -= {name for name, value in values.items() if value is not MISSING}
        if MISSING in values.values():
            if all(values[name] is MISSING for name in self.fields):
                raise ValueError(self._why_no_text(record))
            values |= {n: self.partitions.get(n) for n, value in values.items() if value is MISSING}
        if isinstance(values[self.fields[0]], dict | bool) and not self.input_config.fields:
            raise ValueError(
                f'"{self.fields[0]}" (input.json_field) is neither a string nor an array of tokens'
            )
        return list(values.values())

    def _why_no_text(self, record: dict[str, Any]) -> str:
        present = ", ".join(name[:40] for name in list(record)[:10])
        reason = f'no field "{self.fields[0]}" ({self.fields_key}); the record has: {present}'
        for name, value in record.items():
            if isinstance(value, list) and value and isinstance(value[0], dict):
                return f'{reason}; if the array "{name[:40]}" holds the records, set input.records'
        return reason


class JsonLinesReader(_JsonReader):
    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        for text, start, end in complete_spans(chunks, cursor, _whole_lines, _bounded):
            yield Parsed(self._records(text.split("\n"), start.line), end)

    def _records(self, lines: list[str], first_line: int) -> Records:
        records = Records.empty(len(self.columns))
        for number, line in enumerate(lines, first_line):
            try:
                if len(line) > MAX_RECORD_CHARS:
                    raise ValueError(TOO_LONG)
                if line := line.lstrip("\0\ufeff\x1e").strip():
                    self._take(records, number, DECODER.decode(line), line)
            except json.JSONDecodeError as error:
                reason = f"not valid JSON: {error.msg}: column {error.colno}"
                records.problems.append((number, reason))
            except RecursionError:
                records.problems.append((number, TOO_DEEP))
            except ValueError as error:
                records.problems.append((number, str(error)))
        return records


class JsonArrayReader(_JsonReader):
    """Objects that follow one another with no array around them are read too."""

    def parse(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Parsed]:
        stream, path = JsonStream(chunks, cursor.offset), self.input_config.records
        records, number, end = Records.empty(len(self.columns)), cursor.line, cursor.offset
        first = end
        try:
            for record, source in (
                stream.items_at(path.split(".")) if path else stream.outer_items()
            ):
                self._take(records, number, record, source)
                number, end = number + 1, stream.offset
                if end - first >= _CHARS_AT_ONCE:
                    yield Parsed(records, Cursor(end, number))
                    records, first = Records.empty(len(self.columns)), end
        except ValueError as error:
            raise UnreadableInputError(f"record {number} {error}") from error
        if path and stream.offset and not stream.has_found_array:
            raise UnreadableInputError(f'it has no array at "{path}" (input.records)')
        if end > first:
            yield Parsed(records, Cursor(end, number))


def _whole_lines(text: str) -> int:
    return text.rfind("\n") + 1


def _bounded(open_end: str) -> str:
    # A log that was truncated under its writer starts with any number of zero bytes.
    return open_end.lstrip("\0")[: MAX_RECORD_CHARS + 1]


def _value_at(record: dict[str, Any], path: str) -> Any:
    if path == ALL_FIELDS:
        return AllValues.of(record.items())
    return record[path] if path in record else value_at(record, path.split("."))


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
