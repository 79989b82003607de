"""Where tokens lie in raw text, which normalising may have made longer or shorter."""

import re
from collections.abc import Callable, Iterator
from functools import cache

import regex

from glove_stream.text.tokens.tokenizer import Tokenizer

Span = tuple[int, int]

_BETWEEN_SPACES = re.compile(r"[^ \n]+")
_CHARACTER = regex.compile(r"\X")


def token_spans(
    text: str, tokenizer: Tokenizer, is_wanted: Callable[[str], bool]
) -> Iterator[Span]:
    """The start and end of each stretch of the text that becomes a wanted token."""

    @cache
    def spans_in(piece: str) -> list[Span]:
        tokens = tokenizer.shape.token.findall(tokenizer.prepare(piece))
        return _locate(piece, tokens, tokenizer, is_wanted) if any(map(is_wanted, tokens)) else []

    for found in _BETWEEN_SPACES.finditer(text):
        for start, stop in spans_in(found[0]):
            yield found.start() + start, found.start() + stop


def _locate(
    piece: str, tokens: list[str], tokenizer: Tokenizer, is_wanted: Callable[[str], bool]
) -> list[Span]:
    """Normalise letter by letter, and find the tokens in that. If that fails, all of it is one."""
    letters, origins = list[str](), list[Span]()
    for found in _CHARACTER.finditer(piece):
        letters.append(_loosely(tokenizer.normalize(found[0])))
        origins += [found.span()] * len(letters[-1])
    normal, done, spans = "".join(letters), 0, []
    for token in tokens:
        if (start := normal.find(_loosely(token), done)) < 0:
            return [(0, len(piece))]
        done = start + len(token)
        if is_wanted(token):
            spans.append((origins[start][0], origins[done - 1][1]))
    return spans


def _loosely(text: str) -> str:
    """Only its neighbours tell whether a sigma is final, or a quote is a gershayim."""
    return text.replace("ς", "σ").replace("\u05f4", '"')
