"""The rule that turns text into tokens. The daemon and the snapshot reader share it."""

import unicodedata
from dataclasses import dataclass

import regex

from glove_stream.errors import import_extra

RULE_VERSION = 1
MAX_TOKEN_CHARS = 1000
UNSEGMENTED_ADVICE = (
    "it looks like Chinese, Japanese or Thai with no spaces, so whole phrases count as words; "
    'set tokens.mode = "icu" and count into a new state folder'
)

# Control characters, line and paragraph separators, stray surrogates and byte order marks.
_NEVER_IN_A_WORD = r"\p{Cc}\p{Zl}\p{Zp}\p{Cs}\ufeff"
WORD = regex.compile(r"\w+")
SPACED_TOKEN = regex.compile(rf"[^ {_NEVER_IN_A_WORD}]+")
GIVEN_TOKEN = regex.compile(rf"[^{_NEVER_IN_A_WORD}]+")

_IDEOGRAPHS = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}"
_UNSPACED_ALPHABETS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED_RUN = regex.compile(rf"(?V1)[[{_IDEOGRAPHS}{_UNSPACED_ALPHABETS}]&&[\p{{L}}\p{{M}}]]+")
_SENTENCE_LIKE = regex.compile(
    rf"(?V1)[[{_IDEOGRAPHS}]&&\w]{{6,}}|[[{_UNSPACED_ALPHABETS}]&&\w]{{16,}}"
)
_UNSPACED_LETTER = regex.compile(rf"(?V1)[[{_IDEOGRAPHS}{_UNSPACED_ALPHABETS}]&&\p{{Lo}}]")
# Ordering marks takes quadratic time. A token with this many is too long, with or without more.
_EXCESS_MARKS = regex.compile(rf"(?<!\p{{M}})(\p{{M}}{{{MAX_TOKEN_CHARS + 24}}})\p{{M}}+")


@dataclass(frozen=True)
class Tokenizer:
    mode: str
    lowercase: bool

    @property
    def pattern(self) -> regex.Pattern[str]:
        """What a token looks like in prepared text."""
        return SPACED_TOKEN if self.mode == "whitespace" else WORD

    def normalize(self, text: str) -> str:
        if text.isascii():
            return text.lower() if self.lowercase else text
        # Line by line, because both calls have a fast path that one accent turns off.
        lines = text.split("\n")
        cased = map(str.lower, lines) if self.lowercase else lines
        return "\n".join(map(_composed, cased))

    def prepare(self, text: str) -> str:
        text = self.normalize(text)
        if self.mode != "icu":
            return text
        breaker = import_extra("icu4py.breakers", "icu").WordBreaker

        def spaced(run: regex.Match[str]) -> str:
            # Some combining marks are shared with these scripts and with Latin.
            if not _UNSPACED_LETTER.search(run[0]):
                return run[0]
            return f" {' '.join(breaker(run[0], 'und'))} "

        return _UNSPACED_RUN.sub(spaced, text)

    def tokenize(self, text: str) -> list[str]:
        tokens = self.pattern.findall(self.prepare(text))
        return [token for token in tokens if len(token) <= MAX_TOKEN_CHARS]


def _composed(line: str) -> str:
    if unicodedata.is_normalized("NFC", line):
        return line
    return unicodedata.normalize("NFC", _EXCESS_MARKS.sub(r"\1", line))


def clean_given_token(token: str) -> str:
    """A token from a JSON array stays whole, but control characters become spaces."""
    return (token if token.isprintable() else " ".join(GIVEN_TOKEN.findall(token))).strip()


def looks_unsegmented(text: str) -> bool:
    sample = text[:8192]
    return not sample.isascii() and 4 * sum(map(len, _SENTENCE_LIKE.findall(sample))) > len(sample)
