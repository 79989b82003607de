"""Documents to numbered tokens, by the settings that are fixed for a store."""

from collections.abc import Sequence
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from glove_stream.machine.workers import Mapper
from glove_stream.text.cursor import Problem
from glove_stream.text.piece import (
    BREAK,
    HOLE,
    MAX_FLAT_TOKENS,
    WordList,
    count_tokens,
    renumbering,
)
from glove_stream.text.tokens import shapes
from glove_stream.text.tokens.scan import Scanned, scan, scan_raw
from glove_stream.text.tokens.tokenizer import (
    MAX_TOKEN_CHARS,
    Tokenizer,
    clean_ready_token,
    looks_unsegmented,
)
from glove_stream.text.values import Document

TOO_MANY = (
    f"the document has more than {MAX_FLAT_TOKENS} tokens, the limit under flat weighting; "
    "it is skipped"
)
_TOO_LONG = f"a token is longer than {MAX_TOKEN_CHARS} characters; it alone is skipped"


class Parsed(NamedTuple):
    scanned: Scanned
    problems: list[Problem]
    looks_unsegmented: bool = False
    days: Sequence[int] = ()
    """Of each document, if they have their own."""
    ready_share: float = 0.0


NOTHING = Scanned(WordList(""), np.empty(0, np.int32))


class Splitter:
    def __init__(self, tokenizer: Tokenizer, is_flat: bool = False, mapper: Mapper = map) -> None:
        """`mapper` may spread the stretches of a long text over threads."""
        self.tokenizer, self.is_flat, self.map = tokenizer, is_flat, mapper

    def split_lines(self, text: str, lines: Sequence[int]) -> Parsed:
        """Each line is a document, and the last may be unfinished. `lines` has their numbers."""
        return self._finish(self._scan(text), text, lines)

    def split_ready(self, tokens: list[str], line: int) -> Parsed:
        """Some tokens of an unfinished document."""
        return self._finish(self._scan_ready(_joined(tokens)), "", [line])._replace(ready_share=1.0)

    def split_documents(self, documents: Sequence[Document], lines: Sequence[int]) -> Parsed:
        """Each document gives its tokens and one BREAK. `lines` has the line of each."""
        text = as_lines([each if isinstance(each, str) else "" for each in documents])
        lists = ["" if isinstance(each, str) else _joined(each) for each in documents]
        ready = self._scan_ready("\n".join([*lists, ""]))
        both = _interleave(self._scan(text), ready)
        share = count_tokens(ready.tokens) / max(1, count_tokens(both.tokens))
        return self._finish(both, text, lines)._replace(ready_share=share)

    def _scan(self, text: str) -> Scanned:
        return scan_raw(text, self.tokenizer)

    def _scan_ready(self, text: str) -> Scanned:
        return scan(self.tokenizer.normalize_ready(text), shapes.READY)

    def _finish(self, scanned: Scanned, prose: str, lines: Sequence[int]) -> Parsed:
        words, tokens = scanned
        problems: list[Problem] = []
        if (holes := tokens == HOLE).any():
            problems += [(lines[n], _TOO_LONG) for n in np.cumsum(tokens == BREAK)[holes].tolist()]
        if self.is_flat:
            is_word = tokens != BREAK
            document = np.cumsum(~is_word) - ~is_word
            is_too_large = np.bincount(document, is_word, 1) > MAX_FLAT_TOKENS
            problems += [(lines[n], TOO_MANY) for n in np.flatnonzero(is_too_large).tolist()]
            tokens = tokens[~(is_too_large[document] & is_word)]
        if self.tokenizer.drop:
            is_kept = np.array([not self.tokenizer.drops(word) for word in words], np.bool_)
            tokens = renumbering(np.where(is_kept, np.cumsum(is_kept) - 1, HOLE))[tokens]
            words = WordList.of(compress(words, is_kept))
        unsegmented = self.tokenizer.mode != "icu" and looks_unsegmented(prose)
        return Parsed(Scanned(words, tokens), problems, unsegmented)


def as_lines(texts: Sequence[Any]) -> str:
    """Each on a line of its own. Raises TypeError unless all are strings."""
    text = "\n".join(chain(texts, [""]))
    if text.count("\n") > len(texts):
        return "\n".join([*(each.replace("\n", " ") for each in texts), ""])
    return text


def _joined(tokens: list[str]) -> str:
    return "\t".join(map(clean_ready_token, tokens))


def _interleave(first: Scanned, second: Scanned) -> Scanned:
    """Join two scans of the same lines, each of which is empty in at least one of them."""
    is_token = second.tokens != BREAK
    line_ends = np.flatnonzero(first.tokens == BREAK)[np.cumsum(~is_token)[is_token]]
    numbers = np.arange(len(second.words), dtype=np.int32) + len(first.words)
    tokens = np.insert(first.tokens, line_ends, renumbering(numbers)[second.tokens[is_token]])
    return Scanned(WordList(first.words.lines + second.words.lines), tokens)
