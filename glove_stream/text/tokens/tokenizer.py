"""The rule that turns text into tokens. The daemon and the snapshot reader share it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import regex

from glove_stream.errors import UnknownWordError, import_extra
from glove_stream.text.tokens import normalizing, shapes
from glove_stream.text.tokens.shapes import Shape

RULES = (1, 2, 3)
MAX_TOKEN_CHARS = 1000
UNSEGMENTED_ADVICE = (
    "it looks like Chinese, Japanese or Thai with no spaces, so whole phrases count as words; "
    'set tokens.mode = "icu" and count into a new state folder'
)

_IDEOGRAPHS = r"\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}"
_UNSPACED_ALPHABETS = r"\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_UNSPACED_RUN = regex.compile(rf"(?V1)[[{_IDEOGRAPHS}{_UNSPACED_ALPHABETS}]&&[\p{{L}}\p{{M}}]]+")
_SENTENCE_LIKE = regex.compile(
    rf"(?V1)[[{_IDEOGRAPHS}]&&\w]{{6,}}|[[{_UNSPACED_ALPHABETS}]&&\w]{{16,}}"
)
_UNSPACED_LETTER = regex.compile(rf"(?V1)[[{_IDEOGRAPHS}{_UNSPACED_ALPHABETS}]&&\p{{Lo}}]")


@dataclass(frozen=True)
class Tokenizer:
    mode: str
    lowercase: bool
    rule: int = 1
    drop: str = ""

    @property
    def shape(self) -> Shape:
        """What a token looks like in prepared text."""
        return (shapes.SPACED if self.mode == "whitespace" else shapes.WORDS)[min(2, self.rule)]

    @property
    def unifies_numbers(self) -> bool:
        return self.rule >= 3

    def normalize(self, text: str) -> str:
        return normalizing.BY_RULE[self.rule](text, self.lowercase)

    def normalize_ready(self, text: str) -> str:
        """Ready tokens are normalised by rule 1, whatever the rule for text is."""
        return normalizing.BY_RULE[1](text, self.lowercase)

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
        return list(filter(None, self.with_holes(text)))

    def with_holes(self, text: str) -> list[str]:
        """Tokenize. A token that is dropped or too long keeps its place, as the empty string."""
        tokens = self.shape.token.findall(self.prepare(text))
        return [t if len(t) <= MAX_TOKEN_CHARS and not self.drops(t) else "" for t in tokens]

    def tokens_of(self, document: str | list[str]) -> list[str]:
        """The tokens of a text, with holes, or of a list of ready tokens."""
        if isinstance(document, str):
            return self.with_holes(document)
        return [self.normalize_ready(clean_ready_token(each)) for each in document]

    def drops(self, token: str) -> bool:
        return bool(self.drop and re.fullmatch(self.drop, token))

    def spell(self, typed: str, is_known: Callable[[str], bool]) -> str:
        """The token that a user means: a ready one that is known, or else the one in the text."""
        for spelling in (self.normalize_ready(typed.strip()), self.normalize(typed).strip()):
            if is_known(spelling):
                return spelling
        tokens: list[str] = self.shape.token.findall(self.prepare(typed))
        if len(tokens) != 1 or tokens[0] != spelling:
            raise UnknownWordError(
                typed, f"is not one word to the tokenizer, which makes it {tokens}"
            )
        return spelling


def clean_ready_token(token: str) -> str:
    """A ready token stays whole, but control characters become spaces."""
    return (token if token.isprintable() else " ".join(shapes.READY.token.findall(token))).strip()


def looks_unsegmented(text: str) -> bool:
    sample = text[:8192]
    return not sample.isascii() and 4 * sum(map(len, _SENTENCE_LIKE.findall(sample))) > len(sample)
