"""What a token looks like in normalised text: as a pattern, and as classes for the kernel."""

from typing import NamedTuple

import regex

from glove_stream.text.tokens.normalizing import INVISIBLE

STARTS, GOES_ON, LETTER, DIGIT, JOINS_LETTERS, JOINS_DIGITS, CONNECTS = (1 << n for n in range(7))
TAKES_SIGN = 1 << 7
"""As a whole token, such a letter keeps a "#" or "++" after it."""
SIGNED_LETTERS, SIGN = "[A-GJa-gj]", r"(?:#|\+\+)"


class Shape(NamedTuple):
    token: regex.Pattern[str]
    classes: tuple[tuple[int, str], ...]
    """The same, as the characters that have each of the bits above."""
    unfinished: regex.Pattern[str]
    """Matched on reversed raw text: the end that may form one token with what follows."""


def _run_of(members: str) -> Shape:
    pattern = regex.compile(f"(?V1){members}+")
    return Shape(pattern, ((STARTS | GOES_ON, members),), pattern)


def _unicode_words() -> Shape:
    """The word rules of UAX 29 that join, but no colon, and no underscore at either end."""
    starts, goes_on = r"[\w--\p{Pc}--\p{M}]", r"[\w--\p{Pc}]"
    letter, digit = r"[\p{WB=ALetter}\p{WB=Hebrew_Letter}\p{M}]", r"\p{Nd}"
    joins_letters, joins_digits, connects = "[.'\u00b7\u05f4]", "[.,'\u066b\u066c]", r"\p{Pc}"
    joins = f"(?<={letter}){joins_letters}(?={letter})|(?<={digit}){joins_digits}(?={digit})"
    token = f"(?V1){starts}(?:{goes_on}++|(?:{connects}++|{joins})(?={starts}))*+"
    classes = (
        *((STARTS, starts), (GOES_ON, goes_on), (LETTER, letter), (DIGIT, digit)),
        *((JOINS_LETTERS, joins_letters), (JOINS_DIGITS, joins_digits), (CONNECTS, connects)),
    )
    unfinished = f"(?V1)[.,']?(?:[\\w\u2019{INVISIBLE}]++|{joins})*+"
    return Shape(regex.compile(token), classes, regex.compile(unfinished))


def _with_signs(plain: Shape) -> Shape:
    """C, C# and C++ are three words, and so are the notes F and F#."""
    token, unfinished = (p.pattern.removeprefix("(?V1)") for p in (plain.token, plain.unfinished))
    return Shape(
        regex.compile(f"(?V1){SIGNED_LETTERS}{SIGN}|{token}"),
        (*plain.classes, (TAKES_SIGN, SIGNED_LETTERS)),
        regex.compile(f"(?V1)[#+]{{0,2}}{unfinished}"),
    )


# Control characters, line and paragraph separators, stray surrogates and byte order marks.
_NEVER_IN_A_WORD = r"\p{Cc}\p{Zl}\p{Zp}\p{Cs}\ufeff"

READY = _run_of(f"[^{_NEVER_IN_A_WORD}]")
_UNICODE_WORDS = _unicode_words()
WORDS = {1: _run_of(r"\w"), 2: _UNICODE_WORDS, 3: _UNICODE_WORDS, 4: _with_signs(_UNICODE_WORDS)}
SPACED = {1: _run_of(f"[^ {_NEVER_IN_A_WORD}]"), 2: _run_of(rf"[^\p{{Zs}}{_NEVER_IN_A_WORD}]")}
