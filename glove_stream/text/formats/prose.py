"""Plain text, in which each line is a document, or else each run of lines between empty ones."""

import re
import sys
from collections.abc import Iterable, Iterator
from functools import partial

from glove_stream.text.cursor import Cursor
from glove_stream.text.decoding import BAD_BYTE, UNDECODABLE
from glove_stream.text.formats import markup
from glove_stream.text.formats.reader import Claim, Reader, Stretch, settled_spans
from glove_stream.text.piece import MAX_FLAT_TOKENS
from glove_stream.text.tokens.splitter import Parsed, Splitter

_MAX_UNBROKEN_CHARS = 1 << 20
_LAST_EMPTY_LINE = re.compile(r".*\n[^\S\n]*\n", re.DOTALL)
_PARAGRAPH_END = re.compile(r"(\n\s*\n)")


class ProseReader(Reader):
    def __init__(
        self, splitter: Splitter, *, is_html: bool = False, is_wrapped: bool = False
    ) -> None:
        super().__init__(splitter.map)
        self._splitter, self._is_html, self._is_wrapped = splitter, is_html, is_wrapped

    def stretches(self, chunks: Iterable[str], cursor: Cursor, claim: Claim) -> Iterator[Stretch]:
        for text, start, end in settled_spans(chunks, cursor, self._settled_length, self._bounded):
            yield partial(self._split, text, start.line), end

    def split_whole(self, text: str) -> Parsed | None:
        return None if self._is_html or self._is_wrapped else self._split(text, 0)

    def _split(self, text: str, first_line: int) -> Parsed:
        problems = []
        if BAD_BYTE in text:
            lines = list(enumerate(text.split("\n"), first_line))
            problems = [(number, UNDECODABLE) for number, line in lines if BAD_BYTE in line]
            # In a paragraph, an empty line would part the lines around it.
            text = "\n".join("\0" if BAD_BYTE in line else line for _, line in lines)
        if self._is_html:
            text = markup.strip_markup(text)
        if self._is_wrapped:
            text = _unwrapped(text)
        parsed = self._splitter.split_lines(text, range(first_line, sys.maxsize))
        return parsed._replace(problems=sorted(problems + parsed.problems))

    def _settled_length(self, text: str) -> int:
        cut = self._cut(text)
        while self._is_html and (closed := markup.closed_length(text[:cut])) < cut:
            if len(text) - closed > _MAX_UNBROKEN_CHARS // 2:
                break  # it will never close
            cut = self._cut(text[:closed])
        return cut

    def _cut(self, text: str) -> int:
        """After the last document or, if the next is long, after its last whole token."""
        if self._is_wrapped:
            cut = found.end() if (found := _LAST_EMPTY_LINE.match(text)) else 0
        else:
            cut = text.rfind("\n") + 1
        if self._splitter.is_flat or len(text) - cut <= _MAX_UNBROKEN_CHARS // 16:
            return cut
        # Not inside white space, which may yet prove to hold an empty line.
        words = text.rstrip() if self._is_wrapped else text
        cut = max(words.rfind(" "), words.rfind("\n"), cut - 1) + 1
        if len(text) - cut <= _MAX_UNBROKEN_CHARS // 16:
            return cut
        backwards = self._splitter.tokenizer.shape.unfinished.match(text[cut:][::-1])
        # The separator stays behind, since a combining mark after it may merge with it.
        return max(cut, len(text) - 1 - (backwards.end() if backwards else 0))

    def _bounded(self, open_end: str) -> str:
        """A stand-in that is as far past the limit as the real text is."""
        if len(open_end) <= _MAX_UNBROKEN_CHARS:
            return open_end
        if self._splitter.is_flat:
            return "x " * MAX_FLAT_TOKENS + "x" + open_end[-1]
        return open_end[0] + "x" * _MAX_UNBROKEN_CHARS


def _unwrapped(text: str) -> str:
    """Each paragraph on its first line. The others stay, empty, so that line numbers hold."""
    parts = _PARAGRAPH_END.split(text)
    for place in range(0, len(parts), 2):
        is_ended, breaks = place + 1 < len(parts), parts[place].count("\n")
        parts[place] = parts[place].replace("\n", " ") + "\n" * (breaks * is_ended)
    return "".join(parts)
