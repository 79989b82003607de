"""Documents to numbered tokens, by the rule that is fixed for a store."""

from collections.abc import Iterator, Sequence
from itertools import chain, compress, groupby
from typing import Any

import numpy as np

from glove_stream.machine.arrays import Ids
from glove_stream.text.tokens import shapes
from glove_stream.text.tokens.numbered import (
    BREAK,
    HOLE,
    Tokenized,
    WordList,
    count_tokens,
    renumbering,
)
from glove_stream.text.tokens.scan import Scanned, scan, scan_raw
from glove_stream.text.tokens.stretches import stretches
from glove_stream.text.tokens.tokenizer import MAX_TOKEN_CHARS, Tokenizer, clean_ready_token
from glove_stream.text.values import CHARS_A_READY_TOKEN, Document, size_of

TOO_LONG = f"a token is longer than {MAX_TOKEN_CHARS} characters; it alone is skipped"

_LONG_CHARS = 1 << 20
"""A scan takes many bytes a character, so a longer document is scanned in parts."""


def split(documents: Sequence[Document], tokenizer: Tokenizer) -> Tokenized:
    scans = list(_scans(documents, tokenizer))
    words, tokens = _joined_scans([scanned for scanned, _ in scans])
    ready = sum(count for _, count in scans)
    is_hole = tokens == HOLE
    overlong = np.cumsum(tokens == BREAK)[is_hole].tolist() if is_hole.any() else []
    if tokenizer.drop:
        is_kept = np.array([not tokenizer.drops(word) for word in words], np.bool_)
        tokens = renumbering(np.where(is_kept, np.cumsum(is_kept) - 1, HOLE))[tokens]
        words = WordList.of(compress(words, is_kept))
    sizes = np.diff(np.flatnonzero(tokens == BREAK), prepend=-1).astype(np.int32) - 1
    return Tokenized(words, tokens, sizes, overlong, ready and ready / count_tokens(tokens))


def _scans(documents: Sequence[Document], tokenizer: Tokenizer) -> Iterator[tuple[Scanned, int]]:
    """Yield scans, each with its number of ready tokens."""
    if max(map(len, documents), default=0) <= _LONG_CHARS // CHARS_A_READY_TOKEN:
        yield _scan_short(documents, tokenizer)  # most need no closer look
        return
    for is_long, run in groupby(documents, lambda each: size_of(each) > _LONG_CHARS):
        if is_long:
            yield from chain.from_iterable(_scan_long(each, tokenizer) for each in run)
        else:
            yield _scan_short(list(run), tokenizer)


def _scan_short(documents: Sequence[Document], tokenizer: Tokenizer) -> tuple[Scanned, int]:
    if list not in set(map(type, documents)):
        return scan_raw(_as_lines(documents), tokenizer), 0
    text = _as_lines([each if isinstance(each, str) else "" for each in documents])
    lists = ["" if isinstance(each, str) else _with_tabs(each) for each in documents]
    ready = _scan_ready("\n".join([*lists, ""]), tokenizer)
    return _interleave(scan_raw(text, tokenizer), ready), count_tokens(ready.tokens)


def _scan_long(document: Document, tokenizer: Tokenizer) -> Iterator[tuple[Scanned, int]]:
    if isinstance(document, str):
        for stretch in stretches(document, tokenizer.shape):
            yield scan_raw(stretch.replace("\n", " "), tokenizer), 0
    else:
        step = _LONG_CHARS // CHARS_A_READY_TOKEN
        for start in range(0, len(document), step):
            ready = _scan_ready(_with_tabs(document[start : start + step]), tokenizer)
            yield ready, len(ready.tokens)
    yield scan_raw("\n", tokenizer), 0


def _scan_ready(text: str, tokenizer: Tokenizer) -> Scanned:
    return scan(tokenizer.normalize_ready(text), shapes.READY)


def _as_lines(texts: Sequence[Any]) -> str:
    """Each string on a line of its own."""
    text = "\n".join(chain(texts, [""]))
    if text.count("\n") > len(texts):
        return "\n".join([*(each.replace("\n", " ") for each in texts), ""])
    return text


def _with_tabs(tokens: list[str]) -> str:
    return "\t".join(map(clean_ready_token, tokens))


def _shifted(scanned: Scanned, first: int) -> Ids:
    """A scan's tokens, renumbered for a word list in which its words start at `first`."""
    return renumbering(np.arange(len(scanned.words), dtype=np.int32) + first)[scanned.tokens]


def _joined_scans(scans: list[Scanned]) -> Scanned:
    if len(scans) == 1:
        return scans[0]
    firsts = np.cumsum([0, *(len(each.words) for each in scans)]).tolist()
    words = WordList("".join(each.words.lines for each in scans))
    return Scanned(words, np.concatenate(list(map(_shifted, scans, firsts))))


def _interleave(first: Scanned, second: Scanned) -> Scanned:
    """Join two scans of the same lines, each of which is empty in at least one of them."""
    is_token = second.tokens != BREAK
    line_ends = np.flatnonzero(first.tokens == BREAK)[np.cumsum(~is_token)[is_token]]
    tokens = np.insert(first.tokens, line_ends, _shifted(second, len(first.words))[is_token])
    return Scanned(WordList(first.words.lines + second.words.lines), tokens)
