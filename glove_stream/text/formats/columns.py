"""Some records in memory, and where in their file they lie."""

import operator
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from glove_stream.text.cursor import Cursor, Problem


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

    def __add__(self, other: "Records") -> "Records":
        columns = list(map(operator.add, self.columns, other.columns))
        problems = self.problems + other.problems
        return Records(self.lines + other.lines, self.hashes + other.hashes, columns, problems)

    def values(self, columns: slice) -> Iterator[tuple[Any, ...]]:
        """Record by record."""
        return zip(*self.columns[columns], strict=True)

    def append(self, line: int, hash: int, values: Iterable[Any]) -> None:
        self.lines.append(line)
        self.hashes.append(hash)
        for column, value in zip(self.columns, values, strict=True):
            column.append(value)

    def split(self, line: int) -> tuple["Records", "Records"]:
        """Those before a line, and the rest."""
        cut = bisect_left(self.lines, line)
        before, after = self._part(slice(cut)), self._part(slice(cut, None))
        for problem in self.problems:
            (before if problem[0] < line else after).problems.append(problem)
        return before, after

    def _part(self, some: slice) -> "Records":
        return Records(self.lines[some], self.hashes[some], [each[some] for each in self.columns])


class Parsed(NamedTuple):
    records: Records
    start: Cursor
    end: Cursor | None
    """None if more text could change its records."""
