"""Walking through JSON that is too large to hold, a value at a time."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from glove_stream.text.formats.reader import MAX_RECORD_CHARS

MAX_NESTING = 100
TOO_DEEP = f"the record is nested more than {MAX_NESTING} levels deep"
TOO_LONG = f"the record is longer than {MAX_RECORD_CHARS} characters"
DECODER = json.JSONDecoder(strict=False)

_BLANKS = re.compile(r"[\s,:\ufeff]*")


class JsonStream:
    """Its methods raise ValueError with the reason."""

    def __init__(self, chunks: Iterable[str], offset: int) -> None:
        self._chunks, self._text, self._position, self._start = iter(chunks), "", 0, offset
        self.has_found_array = False

    @property
    def offset(self) -> int:
        return self._start + self._position

    def outer_items(self) -> Iterator[tuple[Any, str]]:
        """Yield the items of the outer arrays, or else the outer values themselves."""
        may_open = not self.offset
        while mark := self._peek():
            if mark == "]" or (mark == "[" and may_open):
                self._position, may_open = self._position + 1, mark == "]"
            else:
                may_open = False
                yield self._value()

    def items_at(self, keys: Sequence[str]) -> Iterator[tuple[Any, str]]:
        """Yield the items of the arrays that a path leads to, in each outer value."""
        while self._peek():
            yield from self._within(keys)

    def _within(self, keys: Sequence[str]) -> Iterator[tuple[Any, str]]:
        if (mark := self._peek()) not in ("[", "{") or (mark == "{" and not keys):
            self._value()
            return
        self._position += 1
        self.has_found_array |= not keys
        while self._peek() != ("]" if mark == "[" else "}"):
            if not keys:
                yield self._value()
            elif mark == "[":
                yield from self._within(keys)
            elif self._value()[0] == keys[0]:
                yield from self._within(keys[1:])
            else:
                self._value()
        self._position += 1

    def _peek(self) -> str:
        """The next character that is no blank or punctuation, or "" at the end."""
        while True:
            if found := _BLANKS.match(self._text, self._position):
                self._position = found.end()
            if self._position < len(self._text) or not self._read_more():
                return self._text[self._position : self._position + 1]

    def _value(self) -> tuple[Any, str]:
        """The next value, and the text that it was written as."""
        self._peek()
        while True:
            try:
                value, stop = DECODER.raw_decode(self._text, self._position)
            except RecursionError:
                raise ValueError(f"cannot be read: {TOO_DEEP}") from None
            except ValueError as error:  # it may be whole once more has been read
                if len(self._text) - self._position > MAX_RECORD_CHARS:
                    advice = "if it holds the records, set input.records"
                    raise ValueError(f"is not valid JSON, or {TOO_LONG}; {advice}") from None
                if not self._read_more():
                    reason = getattr(error, "msg", error)
                    raise ValueError(f"is unfinished or not valid JSON: {reason}") from None
                continue
            may_go_on = isinstance(value, int | float) and len(self._text) - stop <= len("e+")
            if not (may_go_on and self._read_more()):
                source, self._position = self._text[self._position : stop], stop
                return value, source

    def _read_more(self) -> bool:
        if (chunk := next(self._chunks, None)) is None:
            return False
        self._text, self._start, self._position = (
            self._text[self._position :] + chunk,
            self.offset,
            0,
        )
        return True
