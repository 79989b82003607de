"""Some records in memory, and where in their file they lie."""

import operator
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress
from typing import Any, NamedTuple, Self

from glove_stream.text.cursor import Cursor, Problem


@dataclass
class Records:
    """Held by column: most need no look of their own, which would cost as much as parsing them."""

    lines: list[int]
    """Rising. In a format without lines, these are the records' numbers."""
    columns: list[list[Any]]
    """The values for each of `RecordReader.columns`."""
    problems: list[Problem] = field(default_factory=list)

    @classmethod
    def empty(cls, width: int) -> Self:
        return cls([], [[] for _ in range(width)])

    def __add__(self, other: "Records") -> "Records":
        columns = list(map(operator.add, self.columns, other.columns))
        return Records(self.lines + other.lines, columns, self.problems + other.problems)

    def values(self, columns: slice) -> Iterator[tuple[Any, ...]]:
        """Record by record."""
        return zip(*self.columns[columns], strict=True)

    def append(self, line: int, values: Iterable[Any]) -> None:
        self.lines.append(line)
        for column, value in zip(self.columns, values, strict=True):
            column.append(value)

    def split(self, line: int) -> tuple["Records", "Records"]:
        """Those before a line, and the rest."""
        cut = bisect_left(self.lines, line)
        before = Records(self.lines[:cut], [column[:cut] for column in self.columns])
        after = Records(self.lines[cut:], [column[cut:] for column in self.columns])
        for problem in self.problems:
            (before if problem[0] < line else after).problems.append(problem)
        return before, after

    def keep(self, wanted: list[bool]) -> None:
        self.lines = list(compress(self.lines, wanted))
        self.columns = [list(compress(column, wanted)) for column in self.columns]


class Block(NamedTuple):
    records: Records
    start: Cursor
    end: Cursor | None
    """None if more text could change its records."""
