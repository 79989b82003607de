"""Cutting a long document between tokens, at places that depend on nothing but its own text."""

import re
from collections.abc import Iterator

from glove_stream.text.tokens.shapes import Shape

STRETCH_CHARS = 1 << 16
_LAST_OF_SPACES = re.compile(r"[ \n](?=\S)")


def stretches(text: str, shape: Shape) -> Iterator[str]:
    """Split a long text. Each stretch but the last is final, and has at least STRETCH_CHARS."""
    start = 0
    while (end := _end_of_stretch(text, start, shape)) is not None:
        yield text[start:end]
        start = end
    yield text[start:]


def _end_of_stretch(text: str, start: int, shape: Shape) -> int | None:
    for low in range(start + STRETCH_CHARS, len(text), STRETCH_CHARS):
        high = low + STRETCH_CHARS
        if found := _LAST_OF_SPACES.search(text, low, high):
            return found.end()
        if high <= len(text):
            last_token = shape.unfinished.match(text[low:high][::-1])
            # The separator stays behind, since a combining mark after it may merge with it.
            if (end := high - 1 - (last_token.end() if last_token else 0)) > low:
                return end
    return None
