"""The rule that turns text into tokens. The daemon and the snapshot reader share it."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from glove_stream.errors import UnknownWordError
from glove_stream.text.tokens import normalizing, segmenting, shapes
from glove_stream.text.tokens.shapes import Shape

RULES = (1, 2, 3, 4)
MAX_TOKEN_CHARS = 1000
UNSEGMENTED_ADVICE = (
    "it looks like Chinese, Japanese or Thai with no spaces, so whole phrases count as words; "
    "count into a new state folder, with tokens.mode and tokens.rule at their defaults"
)


@dataclass(frozen=True)
class Tokenizer:
    mode: str
    lowercase: bool
    rule: int = 1
    drop: str = ""

    @property
    def shape(self) -> Shape:
        """What a token looks like in prepared text."""
        if self.mode == "whitespace":
            return shapes.SPACED[min(2, self.rule)]
        return shapes.WORDS[self.rule]

    @property
    def splits_elisions(self) -> bool:
        return self.rule >= 4 and self.mode != "whitespace"

    @property
    def splits_unspaced(self) -> bool:
        return self.mode == "icu" or self.splits_elisions

    @property
    def unifies_numbers(self) -> bool:
        return self.rule >= 3

    def normalize(self, text: str) -> str:
        return normalizing.BY_RULE[self.rule](text, self.lowercase)

    def normalize_ready(self, text: str) -> str:
        """Ready tokens are normalised by rule 1, whatever the rule for text is."""
        return normalizing.BY_RULE[1](text, self.lowercase)

    def prepare(self, text: str) -> str:
        """Normalise, and put spaces between the words that lack them."""
        text = self.normalize(segmenting.split_elisions(text) if self.splits_elisions else text)
        return segmenting.split_unspaced(text) if self.splits_unspaced else text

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
