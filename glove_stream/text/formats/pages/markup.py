"""The text inside HTML."""

import html
import re
from html.parser import HTMLParser

_HIDDEN = {"script", "style", "template"}
_INLINE = {
    *("a", "abbr", "b", "bdi", "cite", "code", "del", "em", "font", "i", "ins", "kbd", "mark"),
    *("q", "s", "small", "span", "strong", "tt", "u", "var", "wbr"),
}
_ESCAPED_TWICE = re.compile(r"&#?\w{1,32};")
_CDATA_MARKS = re.compile(r"<!\[CDATA\[|]]>")
"""What lies between is text or, as in a feed, more markup."""
_MARKED_SECTION = re.compile(r"<!\[")
"""Before Python 3.13, one with an unknown word raises. Browsers take it for a comment."""
_OPENING = re.compile(r"<(script|style|template)\b|(<!--)|<(?!!\[CDATA\[)[a-z/!?]", re.IGNORECASE)


class _TextOnly(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.is_hidden = False

    def handle_starttag(self, tag: str, _attributes: object) -> None:
        self.is_hidden |= tag in _HIDDEN
        self.parts.append("" if tag in _INLINE else " ")

    def handle_endtag(self, tag: str) -> None:
        self.is_hidden &= tag not in _HIDDEN
        self.parts.append("" if tag in _INLINE else " ")

    def handle_data(self, data: str) -> None:
        self.parts.append("\n" * data.count("\n") if self.is_hidden else data)


def strip_markup(text: str) -> str:
    """Remove tags. All but inline tags separate words. Line breaks outside tags stay."""
    if "<" not in text and "&" not in text and "]]>" not in text:
        return text
    parser = _TextOnly()
    # Not `close`, which takes quadratic time over what never closes. That is kept as text.
    parser.feed(text := _MARKED_SECTION.sub("<!", _CDATA_MARKS.sub("", text)))
    line, offset = parser.getpos()
    parser.handle_data(text.split("\n", line - 1)[-1][offset:])
    return _ESCAPED_TWICE.sub(lambda found: html.unescape(found[0]), "".join(parser.parts))


def closed_length(text: str) -> int:
    """The length of `text` up to the first tag, comment or script that it leaves open."""
    position = 0
    while found := _OPENING.search(text, position):
        ending = f"</{found[1]}[^>]*>" if found[1] else "-->" if found[2] else ">"
        if not (end := re.compile(ending, re.IGNORECASE).search(text, found.start())):
            return found.start()
        position = end.end()
    return len(text)
