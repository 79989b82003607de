"""Comparing a line that was cut short with a known one, by their words. Hashes cannot tell."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

from glove_stream.text.tokens.numbered import Tokenized
from glove_stream.text.tokens.splitter import split
from glove_stream.text.tokens.tokenizer import Tokenizer
from glove_stream.text.values import Document

DOCUMENT_END = "\n"


def spelled(found: Tokenized) -> list[str]:
    """The words in order, with "" for one that has no spelling and "\\n" after each document."""
    words = [*found.words, "", DOCUMENT_END]  # HOLE and BREAK index the last two
    return [words[token] for token in found.tokens.tolist()]


def is_start_of(document: Document, known: list[str], tokenizer: Tokenizer) -> bool:
    return agree(spelled(split([document], tokenizer))[:-1], iter(known))


def agree(words: Iterable[str], known: Iterator[str]) -> bool:
    """Whether some words are the first of the known ones. The last may be cut short."""
    for word, following in pairwise(chain(words, [None])):
        expected = next(known, None)
        if expected is None or word is None:
            return False
        if expected not in (word, ""):
            return following is None and _loosely(expected).startswith(_loosely(word))
    return True


def _loosely(word: str) -> str:
    """Normalise loosely: a cut may part a letter from its accent, or make a sigma look final."""
    return unicodedata.normalize("NFD", word.casefold())
