"""Some records in memory, and the ways to a field's value."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from glove_stream.text.cursor import Cursor, Problem
from glove_stream.text.values import Several, flattened

MISSING = object()


@dataclass
class Records:
    """Held by column: most need no look of their own, which would cost as much as parsing them."""

    lines: list[int]
    """Rising. In a format without lines, these are the records' numbers."""
    hashes: list[int]
    columns: list[list[Any]]
    """The values for each of `RecordReader.columns`."""
    problems: list[Problem] = field(default_factory=list)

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
    """None if more text could change its records."""


def find_columns(names: Sequence[str], wanted: str) -> list[int]:
    """Letter case and outer spaces do not matter, unless they alone tell two columns apart."""
    loose = [n for n, name in enumerate(names) if name.strip().casefold() == wanted.casefold()]
    return [n for n in loose if names[n] == wanted] or loose


def value_at(value: Any, keys: Sequence[str]) -> Any:
    """Follow a path, through each item of any array on the way. It may lead to MISSING."""
    for place, key in enumerate(keys):
        if isinstance(value, list):
            found = [
                each for item in value if (each := value_at(item, keys[place:])) is not MISSING
            ]
            return Several(flattened(found)) if found else MISSING
        if not isinstance(value, dict) or key not in value:
            return MISSING
        value = value[key]
    return value
