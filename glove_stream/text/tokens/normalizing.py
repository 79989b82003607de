"""Making one spelling of the forms of a word. A released rule never changes."""

import re
import unicodedata
from collections.abc import Callable
from typing import Literal

import regex

# Ordering marks takes quadratic time. A token with this many is too long, with or without more.
_MARK = r"[\p{M}\uff9e\uff9f]"
_EXCESS_MARKS = regex.compile(rf"(?<!{_MARK})({_MARK}{{1024}}){_MARK}+")

TERMINAL_CODE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(\a|\x1b\\)|\([AB0])")
INVISIBLE = (
    "\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200c-\u200f\u202a-\u202e\u2060-\u206f"
    "\u20e3\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
"""Unicode's default ignorable code points, less the zero-width space and plus the keycap."""
REPLACEMENTS = {
    **dict.fromkeys("\u2018\u2019\u02bc\u00b4\u05f3", "'"),
    # Blanks that part words, and signs that NFKC would turn into a part of the word before.
    **dict.fromkeys("\u200b\u2800\u2122\u2120\u00bc\u00bd\u00be", " "),
}
_SPECIAL = re.compile(f"[{INVISIBLE}{''.join(REPLACEMENTS)}]")
QUOTE_FOR_GERSHAYIM = re.compile('"(?<=[\u05d0-\u05ea]")(?=[\u05d0-\u05ea])')
# Strokes that stretch a word, the optional vowel marks of Arabic and Hebrew, and Cyrillic stress.
ORNAMENT = re.compile(
    "[\u0640\u07fa\u180a\u064b-\u0652\u0670\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7]"
    "|\u0301(?<=[\u0400-\u04ff]\u0301)"
)
PERSIAN_FORMS = dict(zip("\u06cc\u06a9۰۱۲۳۴۵۶۷۸۹", "\u064a\u0643٠١٢٣٤٥٦٧٨٩", strict=True))
"""Yeh, kaf and the digits are typed either way, depending on the keyboard."""
_PERSIAN_FORM = re.compile(f"[{''.join(PERSIAN_FORMS)}]")
# Terminal codes, marks, Hangul letters that compose, a sigma that may be final, and Hebrew letters.
_NEEDS_CONTEXT = regex.compile(r"[\x1b\p{M}\p{Cn}\u1100-\u11ff\u03a3\u03f9\u05d0-\u05ea]")


def _rule_1(text: str, lowercase: bool) -> str:
    if text.isascii():
        return text.lower() if lowercase else text
    # Line by line, because both calls have a fast path that one accent turns off.
    lines = text.split("\n")
    return "\n".join([_in_form("NFC", line.lower() if lowercase else line) for line in lines])


def _rule_2(text: str, lowercase: bool) -> str:
    if "\x1b" in text:
        text = TERMINAL_CODE.sub("", text)
    lines = [line if line.isascii() else _as_read(line, lowercase) for line in text.split("\n")]
    return "\n".join(map(str.lower, lines) if lowercase else lines)


def _rule_3(text: str, lowercase: bool) -> str:
    text = _rule_2(text, lowercase)
    return text if text.isascii() else ORNAMENT.sub("", text)


def _rule_4(text: str, lowercase: bool) -> str:
    text = _rule_3(text, lowercase)
    return text if text.isascii() else _PERSIAN_FORM.sub(lambda each: PERSIAN_FORMS[each[0]], text)


def _as_read(line: str, lowercase: bool) -> str:
    line = _SPECIAL.sub(lambda found: REPLACEMENTS.get(found[0], ""), line)
    line = _in_form("NFKC", line)
    if '"' in line:
        line = QUOTE_FOR_GERSHAYIM.sub("\u05f4", line)
    return line.replace("\u0130", "i") if lowercase else line  # `lower` would leave it its dot


def fold_table(size: int, lowercase: bool, rule: int) -> list[int]:
    """By code, the one character that a rule from 2 on makes of it wherever it stands; else -1."""
    characters = "".join(map(chr, range(size)))
    table = [-1] * size
    for code, character in enumerate(_NEEDS_CONTEXT.sub("\x1b", characters)):
        new = BY_RULE[rule](character, lowercase) if character != "\x1b" else ""
        if len(new) == 1 and (new == character or not _NEEDS_CONTEXT.match(new)):
            table[code] = ord(new)
    return table


def _in_form(form: Literal["NFC", "NFKC"], line: str) -> str:
    if unicodedata.is_normalized(form, line):
        return line
    return unicodedata.normalize(form, _EXCESS_MARKS.sub(r"\1", line))


BY_RULE: dict[int, Callable[[str, bool], str]] = {1: _rule_1, 2: _rule_2, 3: _rule_3, 4: _rule_4}
