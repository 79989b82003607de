"""Plain text, in which each line is a document, or else each run of lines between empty ones."""

import re
from collections.abc import Iterable, Iterator

from glove_stream.text.cursor import Cursor
from glove_stream.text.decoding import BAD_BYTE, UNDECODABLE
from glove_stream.text.formats.pages import markup
from glove_stream.text.formats.reader import PADDING, Block, Details, complete_spans, hash_of
from glove_stream.text.rules import ReadOptions
from glove_stream.text.tokens.numbered import MAX_FLAT_TOKENS
from glove_stream.text.tokens.stretches import STRETCH_CHARS, stretches

_MAX_UNBROKEN_CHARS = 1 << 20
_LAST_EMPTY_LINE = re.compile(r".*\n[^\S\n]*\n", re.DOTALL)
_PARAGRAPH_END = re.compile(r"(\n\s*\n)")


class ProseReader:
    """A long document is given in stretches, each with a hash that follows from the last one's."""

    def __init__(self, options: ReadOptions, *, is_wrapped: bool) -> None:
        self._shape, self._is_flat = options.tokenizer.shape, options.is_flat
        self._is_html, self._is_wrapped = options.input_config.html, is_wrapped
        self._keeps_text = options.search.searchable

    def blocks(self, chunks: Iterable[str], cursor: Cursor) -> Iterator[Block]:
        chain = cursor.chain
        for text, start, end in complete_spans(
            chunks, cursor, self._complete_length, self._bounded
        ):
            block = Block([], [], [], [], end)
            chain = self._fill(block, self._lines(text, start.line, block), start.line, chain)
            if end and chain:
                block.end = Cursor(end.offset, end.line, chain=chain)
            yield block

    def _lines(self, text: str, first_line: int, block: Block) -> list[str]:
        """Each document on the line where it starts."""
        if BAD_BYTE in text:
            lines = list(enumerate(text.split("\n"), first_line))
            block.problems += [(number, UNDECODABLE) for number, line in lines if BAD_BYTE in line]
            # In a paragraph, an empty line would part the lines around it.
            text = "\n".join("\0" if BAD_BYTE in line else line for _, line in lines)
        if self._is_html:
            text = markup.strip_markup(text)
        return (_unwrapped(text) if self._is_wrapped else text).split("\n")

    def _fill(self, block: Block, lines: list[str], first_line: int, chain: int) -> int:
        """Fill a block. Returns the last line's hash, which its next stretch builds on."""
        block.continuing = continuing = []
        block.details = details = []
        for number, line in enumerate(lines, first_line):
            if number > first_line:
                chain = 0
            is_long = len(line) > STRETCH_CHARS and not self._is_flat
            for stretch in stretches(line, self._shape) if is_long else (line,):
                if document := stretch.strip(PADDING):
                    if chain:
                        continuing.append(len(block.hashes))
                    block.hashes.append(chain := hash_of(document, chain))
                    block.lines.append(number)
                    block.documents.append(document)
                    if self._keeps_text:
                        details.append(Details(stretch))
        return chain

    def _complete_length(self, text: str) -> int:
        cut = self._cut(text)
        while self._is_html and (closed := markup.closed_length(text[:cut])) < cut:
            if len(text) - closed > _MAX_UNBROKEN_CHARS // 2:
                break  # it will never close
            cut = self._cut(text[:closed])
        return cut

    def _cut(self, text: str) -> int:
        """Where to cut: after the last document, or the last whole stretch of a long one."""
        if self._is_wrapped:
            cut = found.end() if (found := _LAST_EMPTY_LINE.match(text)) else 0
        else:
            cut = text.rfind("\n") + 1
        # Stretches of HTML are those of its text, which is known only once the line is whole.
        most = _MAX_UNBROKEN_CHARS // 4 if self._is_html else STRETCH_CHARS
        if self._is_flat or len(text) - cut <= most:
            return cut
        *_, last = stretches(text[cut:], self._shape)
        return len(text) - len(last)

    def _bounded(self, open_end: str) -> str:
        """A stand-in that is as far past the limit as the real text is."""
        if len(open_end) <= _MAX_UNBROKEN_CHARS:
            return open_end
        if self._is_flat:
            return "x " * MAX_FLAT_TOKENS + "x" + open_end[-1]
        return open_end[: _MAX_UNBROKEN_CHARS // 2] + open_end[-_MAX_UNBROKEN_CHARS // 4 :]


def _unwrapped(text: str) -> str:
    """Each paragraph on its first line. The others stay, empty, so that line numbers hold."""
    parts = _PARAGRAPH_END.split(text)
    for place in range(0, len(parts), 2):
        is_ended, breaks = place + 1 < len(parts), parts[place].count("\n")
        parts[place] = parts[place].replace("\n", " ") + "\n" * (breaks if is_ended else 0)
    return "".join(parts)
