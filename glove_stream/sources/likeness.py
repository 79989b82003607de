"""Comparing texts by their words, where hashes of their characters cannot tell."""

import unicodedata
import zlib
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise

from glove_stream.text.piece import Piece

DOCUMENT_END = "\n"
_GROUP_WORDS = 8
_ANY = 0
_WORDS_TO_COMPARE = 20_000
_PHRASE_WORDS = 6
_EDIT_SHARE = 0.6


def words_of(pieces: Iterable[Piece]) -> Iterator[str]:
    """The words in order, with "" for one that has no spelling and "\\n" after each document."""
    last = DOCUMENT_END
    for piece in pieces:
        spelled = [*piece.words, "", DOCUMENT_END]  # HOLE and BREAK index the last two
        words = map(spelled.__getitem__, piece.tokens.tolist())
        for word in words if piece.continues else chain([DOCUMENT_END], words):
            if word != DOCUMENT_END or last != DOCUMENT_END:
                yield (last := word)


def is_start_of(words: Iterable[str], known: Iterator[str], is_whole: bool) -> bool:
    """The last word may be cut short. Unless `known` is whole, what lies past it agrees."""
    for word, following in pairwise(chain(words, [None])):
        expected = next(known, None)
        if expected is None or word is None:
            return not is_whole or (word == DOCUMENT_END and following is None)
        if expected not in (word, ""):
            return following is None and _loosely(expected).startswith(_loosely(word))
    return True


def make_checks(words: Iterable[str]) -> bytes:
    """Two bytes for every few words: enough to know a text again, too little to read it."""
    return array("H", _checks(words)).tobytes()


def passes_checks(words: Iterable[str], checks: bytes, is_whole: bool) -> bool:
    """Like `is_start_of`, except that the last few words of an unfinished line go unchecked."""
    known = iter(array("H", checks))
    for check in _checks(words):
        if (expected := next(known, None)) is None:
            return not is_whole
        if expected not in (check, _ANY):
            return False
    return True


def looks_edited(old: Iterable[str], new: Iterable[str]) -> bool:
    """Whether most of the shorter text, judged by its start, is also in the other."""
    texts = [
        list(islice(filter(DOCUMENT_END.__ne__, words), _WORDS_TO_COMPARE)) for words in (old, new)
    ]
    size = max(1, min(_PHRASE_WORDS, min(map(len, texts)) // 8))
    first, second = ({*zip(*(text[n:] for n in range(size)), strict=False)} for text in texts)
    return len(first & second) >= max(1, _EDIT_SHARE * min(len(first), len(second)))


def _checks(words: Iterable[str]) -> Iterator[int]:
    """One for each group of words that is complete, whatever may follow it."""
    group: list[str] = []
    for word in words:
        if len(group) == _GROUP_WORDS or word == DOCUMENT_END:
            check = zlib.crc32("\t".join(group).encode(), word == DOCUMENT_END) % 0xFFFF + 1
            yield _ANY if "" in group else check
            group = []
        if word != DOCUMENT_END:
            group.append(word)


def _loosely(word: str) -> str:
    """A cut may fall between a letter and its accent, or make a sigma look final."""
    return unicodedata.normalize("NFD", word.casefold())
