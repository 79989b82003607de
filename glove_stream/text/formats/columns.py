"""Records in memory: finding a field's value, and hashing a record by its content."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, NamedTuple, Self

from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.formats.reader import hash_of
from glove_stream.text.values import Several, as_text, flattened, is_gap

MISSING = object()


@dataclass
class Records:
    """Records, held by column: a loop over each record would cost as much as parsing it."""

    lines: list[int]
    """Each record's line, in rising order. A format without lines numbers its records."""
    hashes: list[int]
    columns: list[list[Any]]
    """The values for each of `RecordReader.columns`."""
    problems: list[Problem] = field(default_factory=list)
    raw_hashes: list[int] = field(default_factory=list)

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls([], [], [[] for _ in range(width)])

    def append(self, line: int, hash: int, values: Iterable[Any]) -> None:
        self.lines.append(line)
        self.hashes.append(hash)
        for column, value in zip(self.columns, values, strict=True):
            column.append(value)


class Parsed(NamedTuple):
    records: Records
    end: Cursor | None
    """Where reading can resume. None if appended text could change these records."""


class AllValues(tuple[tuple[str, Any], ...]):
    """What the field "*" holds: every value of a record, each with its dotted name."""

    @classmethod
    def of(cls, fields: Iterable[tuple[str, Any]]) -> Self:
        return cls(_leaves(fields, ""))


def _leaves(fields: Iterable[tuple[str, Any]], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in fields:
        if isinstance(value, dict):
            yield from _leaves(value.items(), f"{prefix}{name}.")
        elif isinstance(value, list | tuple):
            yield from _leaves(((name, item) for item in value), prefix)
        elif value is not MISSING and value != "" and not is_gap(value):
            yield f"{prefix}{name}", value


def shown_fields(name: str, value: Any) -> dict[str, str | list[str]]:
    """A field's value as text. An object gives a field for each of its own, and a gap none."""
    found = dict[str, list[str]]()
    for inner, each in value if type(value) is AllValues else AllValues.of([(name, value)]):
        found.setdefault(inner, []).append(each if isinstance(each, str) else as_text(each))
    is_list = isinstance(value, list)
    return {
        inner: texts if is_list or len(texts) > 1 else texts[0] for inner, texts in found.items()
    }


def find_columns(names: Sequence[str], wanted: str) -> list[int]:
    """Letter case and outer spaces do not matter, unless they alone tell two columns apart."""
    loose = [n for n, name in enumerate(names) if name.strip().casefold() == wanted.casefold()]
    return [n for n in loose if names[n] == wanted] or loose


def value_at(value: Any, keys: Sequence[str]) -> Any:
    """Follow a dotted path, through each item of any array on the way. It may lead to MISSING.

    A key may itself hold dots, so a.b.c is also found in {"a.b": {"c": 1}}.
    """
    if not keys:
        return value
    if isinstance(value, list):
        found = [each for item in value if (each := value_at(item, keys)) is not MISSING]
        return Several(flattened(found)) if found else MISSING
    for size in range(len(keys), 0, -1) if isinstance(value, dict) else ():
        key = ".".join(keys[:size])
        if key in value and (inner := value_at(value[key], keys[size:])) is not MISSING:
            return inner
    return MISSING


def hash_record(fields: Iterable[tuple[str, Any]]) -> int:
    """The same for the same named values, whatever their format, order, spacing and quoting.

    Stores keep these hashes, so the result must never change.
    """
    return hash_of("\x1e".join(sorted(_named_values(fields, ""))))


def _named_values(fields: Iterable[tuple[str, Any]], prefix: str) -> list[str]:
    """A gap is left out, since writers differ in whether they name it."""
    found = []
    for name, value in fields:
        if type(value) is dict:
            found += _named_values(value.items(), f"{prefix}{name}.")
        elif text := value.strip() if type(value) is str else _written(value):
            found.append(f"{prefix}{name}\x1f{text}")
    return found


def _written(value: Any) -> str:
    if type(value) is int:
        return str(value)
    if isinstance(value, list | bool):
        return _JSON.encode(value)
    if isinstance(value, datetime) and value.tzinfo:
        return (value.replace(tzinfo=None) - (value.utcoffset() or timedelta())).isoformat()
    if isinstance(value, datetime):
        return value.isoformat()
    return "" if value is MISSING else as_text(value)


_JSON = json.JSONEncoder(ensure_ascii=False, sort_keys=True, default=_written)
