"""Decoded text to documents of tokens: lines of prose, or the records of JSON Lines."""

import json
from typing import Any, NamedTuple

import numpy as np

from glove_stream.text.marks import BREAK, HOLE
from glove_stream.text.scan import Scanned, scan
from glove_stream.text.tokenizer import (
    GIVEN_TOKEN,
    MAX_TOKEN_CHARS,
    Tokenizer,
    clean_given_token,
    looks_unsegmented,
)

MAX_RECORD_CHARS = 32 << 20
MAX_NESTING = 100
_MAX_UNBROKEN_CHARS = 1 << 20
_TOO_DEEP = f"the record is nested more than {MAX_NESTING} levels deep"


class Parsed(NamedTuple):
    scans: list[Scanned]
    problems: list[tuple[int, str]]
    looks_unsegmented: bool


class Parser:
    def __init__(self, tokenizer: Tokenizer, json_field: str | None) -> None:
        """With no `json_field`, the text is prose."""
        self._tokenizer = tokenizer
        self._field = json_field

    def settled_length(self, text: str) -> int:
        """How much of `text` reads the same whatever follows it."""
        if self._field:
            return text.rfind("\n") + 1
        cut = max(text.rfind(" "), text.rfind("\n")) + 1
        if len(text) - cut <= _MAX_UNBROKEN_CHARS // 16:
            return cut
        backwards = self._tokenizer.pattern.match(text[cut:][::-1])
        # The separator stays behind, since a combining mark after it may merge with it.
        return max(cut, len(text) - 1 - (backwards.end() if backwards else 0))

    def bounded(self, open_end: str) -> str:
        """Shorten an unfinished word or record that is already past its limit."""
        if self._field:
            return open_end[: MAX_RECORD_CHARS + 1]
        if len(open_end) > _MAX_UNBROKEN_CHARS:
            return open_end[0] + "x" * _MAX_UNBROKEN_CHARS
        return open_end

    def parse(self, text: str, first_line: int) -> Parsed:
        problems: list[tuple[int, str]] = []
        prose, given = self._records(text, first_line, problems) if self._field else (text, "")
        scans = [scan(self._tokenizer.prepare(prose), self._tokenizer.pattern)] if prose else []
        if given:
            scans.append(scan(self._tokenizer.normalize(given), GIVEN_TOKEN))
        for _, tokens in scans:
            if len(holes := np.flatnonzero(tokens == HOLE)):
                lines = first_line + np.searchsorted(np.flatnonzero(tokens == BREAK), holes)
                reason = f"a token is longer than {MAX_TOKEN_CHARS} characters; it alone is skipped"
                problems += [(line, reason) for line in lines.tolist()]
        unsegmented = self._tokenizer.mode != "icu" and looks_unsegmented(prose)
        return Parsed(scans, sorted(problems), unsegmented)

    def _records(
        self, text: str, first_line: int, problems: list[tuple[int, str]]
    ) -> tuple[str, str]:
        """The records' strings and their token arrays, each on the line that it came from."""
        lines = text.removesuffix("\n").split("\n")
        prose, given = [""] * len(lines), [""] * len(lines)
        for number, line in enumerate(lines):
            try:
                value = self._value(line)
            except ValueError as error:
                problems.append((first_line + number, str(error)))
                continue
            if isinstance(value, str):
                prose[number] = value.replace("\n", " ")
            else:
                given[number] = "\t".join(clean_given_token(str(token)) for token in value)
        return _joined(prose), _joined(given)

    def _value(self, line: str) -> str | list[str | int]:
        if len(line) > MAX_RECORD_CHARS:
            raise ValueError(f"the record is longer than {MAX_RECORD_CHARS} characters")
        if not (line := line.lstrip("\ufeff\x1e").strip()):
            return ""
        try:
            record = json.loads(line, strict=False)
        except RecursionError as error:
            raise ValueError(_TOO_DEEP) from error
        except json.JSONDecodeError as error:
            raise ValueError(f"not valid JSON: {error.msg}: column {error.colno}") from error
        if line.count("{") + line.count("[") > MAX_NESTING and _is_too_deep(record):
            raise ValueError(_TOO_DEEP)
        value = _field_of(record, self._field or "")
        if isinstance(value, str) or (
            isinstance(value, list) and set(map(type, value)) <= {str, int}
        ):
            return value
        raise ValueError(
            f'"{self._field}" (input.json_field) is neither a string nor an array of tokens'
        )


def _joined(lines: list[str]) -> str:
    return "\n".join(lines) + "\n" if any(lines) else ""


def _field_of(record: Any, field: str) -> Any:
    """Follow a dotted path. A key that itself holds the dots comes first."""
    if not isinstance(record, dict):
        raise ValueError("the record is not a JSON object")
    value: Any = record
    for key in [field] if field in record else field.split("."):
        if not isinstance(value, dict) or key not in value:
            present = ", ".join(name[:40] for name in list(record)[:10])
            raise ValueError(f'no field "{field}" (input.json_field); the record has: {present}')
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
