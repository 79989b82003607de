"""Plain text, in which each line is a document."""

from collections.abc import Iterator

from glove_stream.text.reader import Parsed, Reader, overlong_tokens
from glove_stream.text.scan import scan
from glove_stream.text.tokenizer import Tokenizer, looks_unsegmented

_MAX_UNBROKEN_CHARS = 1 << 20


class ProseReader(Reader):
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer

    def settled_length(self, text: str) -> int:
        cut = max(text.rfind(" "), text.rfind("\n")) + 1
        if len(text) - cut <= _MAX_UNBROKEN_CHARS // 16:
            return cut
        backwards = self._tokenizer.pattern.match(text[cut:][::-1])
        # The separator stays behind, since a combining mark after it may merge with it.
        return max(cut, len(text) - 1 - (backwards.end() if backwards else 0))

    def bounded(self, open_end: str) -> str:
        if len(open_end) > _MAX_UNBROKEN_CHARS:
            return open_end[0] + "x" * _MAX_UNBROKEN_CHARS
        return open_end

    def parse(self, text: str, first_line: int) -> Iterator[Parsed]:
        scanned = scan(self._tokenizer.prepare(text), self._tokenizer.pattern)
        unsegmented = self._tokenizer.mode != "icu" and looks_unsegmented(text)
        yield Parsed(scanned, overlong_tokens(scanned, first_line), unsegmented)
