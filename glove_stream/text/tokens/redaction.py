"""Taking blocked words out of text that is kept."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from glove_stream.text.tokens.numbered import BREAK
from glove_stream.text.tokens.offsets import token_spans
from glove_stream.text.tokens.splitter import split
from glove_stream.text.tokens.tokenizer import Tokenizer
from glove_stream.text.values import Document

BLANK = "_"


class Redactor:
    def __init__(self, tokenizer: Tokenizer, is_blocked: Callable[[str], bool]) -> None:
        self._tokenizer, self._is_blocked = replace(tokenizer, drop=""), is_blocked

    def holders(self, documents: Sequence[Document]) -> list[int]:
        """The indexes of those that hold a blocked word. This is far quicker than redacting."""
        found = split(documents, self._tokenizer)
        # HOLE and BREAK index the last two.
        is_blocked = np.array([*map(self._is_blocked, found.words), False, False])
        ends = np.flatnonzero(found.tokens == BREAK)
        return np.unique(ends.searchsorted(np.flatnonzero(is_blocked[found.tokens]))).tolist()

    def document(self, document: Document) -> Document:
        if isinstance(document, str):
            return self.text(document)
        tokens = zip(document, self._tokenizer.tokens_of(document), strict=True)
        return [BLANK if self._is_blocked(token) else self.text(raw) for raw, token in tokens]

    def text(self, text: str) -> str:
        """In unspaced scripts, what is left may be split otherwise, and so is looked at again."""
        while True:
            parts, done = [], 0
            for start, stop in token_spans(text, self._tokenizer, self._is_blocked):
                parts.append(text[done:start])
                done = stop
            if (redacted := BLANK.join([*parts, text[done:]])) == text:
                return text
            text = redacted
