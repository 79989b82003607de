"""The part of a text that best shows why it was found."""

import re
from collections.abc import Sequence
from functools import cache

from glove_stream.snapshots.encoding.subwords import buckets_of
from glove_stream.snapshots.guessing import edit_distances
from glove_stream.text.tokens.offsets import token_spans
from glove_stream.text.tokens.tokenizer import Tokenizer

SNIPPET_CHARS = 200
_LEAD_CHARS = 30
_MOST_CHARS_SEARCHED = 1 << 18
_SUBWORD_BITS = 31
_ELLIPSIS = "…"


def snippet(text: str, asked: Sequence[str], tokenizer: Tokenizer) -> list[tuple[str, bool]]:
    """One line, in pieces, each with whether it is a word like one of those `asked`."""
    text = " ".join(text[:_MOST_CHARS_SEARCHED].split())
    wanted = {word: _subwords(word) for word in asked}

    @cache
    def is_match(word: str) -> bool:
        own = _subwords(word)
        return any(
            3 * len(own & theirs) >= len(own | theirs)
            or 4 * edit_distances(word, [other])[0] <= len(word)
            for other, theirs in wanted.items()
            if own & theirs
        )

    spans = list(token_spans(text, tokenizer, is_match))
    start, stop = _best_window(text, spans)
    pieces, done = [(_ELLIPSIS if start else "", False)], start
    for first, last in spans:
        if done <= first and last <= stop:
            pieces += [(text[done:first], False), (text[first:last], True)]
            done = last
    pieces.append((text[done:stop] + (_ELLIPSIS if stop < len(text) else ""), False))
    return [piece for piece in pieces if piece[0]]


def _subwords(word: str) -> set[int]:
    return set(buckets_of([word], _SUBWORD_BITS).buckets.tolist())


def _best_window(text: str, spans: list[tuple[int, int]]) -> tuple[int, int]:
    """The one with the most distinct matches. Longer words weigh more, as they are rarer."""

    def weight(place: int) -> int:
        end = spans[place][0] + SNIPPET_CHARS - _LEAD_CHARS
        within = spans[place : place + SNIPPET_CHARS // 2]
        return sum(len(word) ** 2 for word in {text[a:b].lower() for a, b in within if b <= end})

    first = spans[max(range(len(spans)), key=weight)][0] if spans else 0
    start = max(0, min(first - _LEAD_CHARS, len(text) - SNIPPET_CHARS))
    if start and (space := text.find(" ", start, first)) >= 0:
        start = space + 1
    stop = start + SNIPPET_CHARS
    if stop < len(text) and (cut := re.search(r" \S{0,20}$", text[start : stop + 1])):
        stop = start + cut.start()
    return start, min(stop, len(text))
