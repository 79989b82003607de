"""JSON Lines, in which one field of each record is a document."""

import json
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from glove_stream.display import printable
from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.piece import BREAK, Origin, renumbering
from glove_stream.text.prose import ProseReader
from glove_stream.text.reader import Parsed, Reader, overlong_tokens
from glove_stream.text.scan import Scanned, scan
from glove_stream.text.tokenizer import GIVEN_TOKEN, Tokenizer, clean_given_token

MAX_RECORD_CHARS = 32 << 20
MAX_NESTING = 100
_CHARS_AT_ONCE = 1 << 20
_TOKENS_AT_ONCE = 1 << 16
_TOO_DEEP = f"the record is nested more than {MAX_NESTING} levels deep"

Document = str | list[str | int]
"""Text to tokenize, or ready tokens."""


class JsonLinesReader(Reader):
    def __init__(self, tokenizer: Tokenizer, field: str) -> None:
        self._tokenizer, self._field = tokenizer, field
        self._prose = ProseReader(tokenizer)

    def settled_length(self, text: str) -> int:
        return text.rfind("\n") + 1

    def bounded(self, open_end: str) -> str:
        # A log that was truncated under its writer starts with any number of zero bytes.
        return open_end.lstrip("\0")[: MAX_RECORD_CHARS + 1]

    def parse(self, text: str, first_line: int) -> Iterator[Parsed]:
        documents: list[Document] = []
        problems: list[Problem] = []
        for number, line in enumerate(text.split("\n")):
            try:
                document = self._document(line)
            except ValueError as error:
                problems.append((first_line + number, printable(str(error))))
                document = ""
            if len(line) > _CHARS_AT_ONCE:
                yield self._scan(documents, first_line + number - len(documents), [])
                yield from self._scan_in_slices(document, first_line + number)
                documents = []
            else:
                documents.append(document)
        yield self._scan(documents, first_line + number + 1 - len(documents), problems)

    def _scan(self, documents: list[Document], first_line: int, problems: list[Problem]) -> Parsed:
        prose = (each.replace("\n", " ") if isinstance(each, str) else "" for each in documents)
        scanned, _, unsegmented = next(self._prose.parse("\n".join([*prose, ""]), first_line))
        if any(isinstance(each, list) for each in documents):
            given = ("" if isinstance(each, str) else _joined(each) for each in documents)
            scanned = _interleave(scanned, self._scan_given("\n".join([*given, ""])))
        return Parsed(scanned, sorted(problems + overlong_tokens(scanned, first_line)), unsegmented)

    def _scan_in_slices(self, document: Document, line: int) -> Iterator[Parsed]:
        if isinstance(document, str):
            starts = range(0, len(document), _CHARS_AT_ONCE)
            slices = (document[n : n + _CHARS_AT_ONCE].replace("\n", " ") for n in starts)
            for part in self._prose.read(chain(slices, "\n"), Cursor(line=line), Origin()):
                scanned = Scanned(part.piece.words, part.piece.tokens)
                yield Parsed(scanned, part.problems, part.looks_unsegmented)
        else:
            starts = range(0, len(document), _TOKENS_AT_ONCE)
            for text in chain((_joined(document[n : n + _TOKENS_AT_ONCE]) for n in starts), "\n"):
                scanned = self._scan_given(text)
                yield Parsed(scanned, overlong_tokens(scanned, line))

    def _scan_given(self, text: str) -> Scanned:
        return scan(self._tokenizer.normalize(text), GIVEN_TOKEN)

    def _document(self, line: str) -> Document:
        if len(line) > MAX_RECORD_CHARS:
            raise ValueError(f"the record is longer than {MAX_RECORD_CHARS} characters")
        if not (line := line.lstrip("\0\ufeff\x1e").strip()):
            return ""
        try:
            record = json.loads(line, strict=False)
        except RecursionError as error:
            raise ValueError(_TOO_DEEP) from error
        except json.JSONDecodeError as error:
            raise ValueError(f"not valid JSON: {error.msg}: column {error.colno}") from error
        if line.count("{") + line.count("[") > MAX_NESTING and _is_too_deep(record):
            raise ValueError(_TOO_DEEP)
        value = _field_of(record, self._field)
        if isinstance(value, str) or (
            isinstance(value, list) and set(map(type, value)) <= {str, int}
        ):
            return value
        raise ValueError(
            f'"{self._field}" (input.json_field) is neither a string nor an array of tokens'
        )


def _joined(tokens: list[str | int]) -> str:
    return "\t".join(clean_given_token(str(token)) for token in tokens)


def _interleave(first: Scanned, second: Scanned) -> Scanned:
    """Join two scans of the same lines, each of which is empty in at least one of them."""
    is_token = second.tokens != BREAK
    line_ends = np.flatnonzero(first.tokens == BREAK)[np.cumsum(~is_token)[is_token]]
    numbers = np.arange(len(second.words), dtype=np.int32) + len(first.words)
    tokens = np.insert(first.tokens, line_ends, renumbering(numbers)[second.tokens[is_token]])
    return Scanned(first.words + second.words, tokens)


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
