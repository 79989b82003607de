"""Prepared text to numbered tokens, many times faster than the pattern itself finds them."""

import threading
from bisect import bisect
from functools import cache
from typing import NamedTuple

import numpy as np
import regex

from glove_stream.machine.arrays import Array, Bytes, Ids
from glove_stream.text.tokens import scan_kernel
from glove_stream.text.tokens.normalizing import fold_table
from glove_stream.text.tokens.numbered import WordList
from glove_stream.text.tokens.segmenting import UNSPACED_LETTER, split_elisions, split_unspaced
from glove_stream.text.tokens.shapes import Shape
from glove_stream.text.tokens.tokenizer import MAX_TOKEN_CHARS, Tokenizer

_CACHED_SLOTS = 1 << 17
_MOST_SPANS = 4096
_KEPT = threading.local()
_TABLE_SIZES = (0x3000, 0x20000, 0x110000)  # the whole of Unicode takes a while to classify


class Scanned(NamedTuple):
    words: WordList
    tokens: Ids
    """Indexes into `words`, with a BREAK for each newline and a HOLE for each overlong token."""


def scan_raw(text: str, tokenizer: Tokenizer) -> Scanned:
    """Prepare and scan raw text. From rule 2 on, a lookup table prepares most lines far faster."""
    if tokenizer.rule == 1:
        return scan(tokenizer.prepare(text), tokenizer.shape)
    text = split_elisions(text) if tokenizer.splits_elisions else text
    codes, spans = _codes(text), np.empty((_MOST_SPANS, 2), np.int32)
    used = scan_kernel.fold(codes, _folded(tokenizer.lowercase, tokenizer.rule), spans)
    parts, done = [], 0
    for start, stop in spans[:used].tolist():
        lines = tokenizer.normalize(text[start:stop])
        normal = _codes(split_unspaced(lines) if tokenizer.splits_unspaced else lines)
        normal = normal if stop == len(codes) else normal[:-1]
        if len(normal) <= stop - start:  # spaces before it change nothing, and spare a copy
            codes[start:stop] = ord(" ")
            codes[stop - len(normal) : stop] = normal
        else:
            parts += [codes[done:start], normal]
            done = stop
    return _scan_codes(np.concatenate([*parts, codes[done:]]) if parts else codes, tokenizer.shape)


def scan(text: str, shape: Shape) -> Scanned:
    return _scan_codes(_codes(text), shape)


def _codes(text: str) -> Array:
    """The text's code points, with a zero after the last, at which the kernels stop."""
    return np.array([text], f"U{len(text) + 1}").view(np.uint32)


def _scratch(size: int) -> tuple[Array, Ids]:
    """A buffer that each thread reuses, since fresh pages cost a fifth of the scan."""
    if len(getattr(_KEPT, "tokens", ())) < size:
        _KEPT.spellings, _KEPT.tokens = np.empty(2 * size, np.uint32), np.empty(2 * size, np.int32)
    return _KEPT.spellings, _KEPT.tokens


@cache
def _folded(lowercase: bool, rule: int) -> Ids:
    table = fold_table(_TABLE_SIZES[0], lowercase, rule)
    table = [-1 if code >= 0 and UNSPACED_LETTER.match(chr(code)) else code for code in table]
    return np.array([*table, -1], np.int32)


def _scan_codes(codes: Array, shape: Shape) -> Scanned:
    spellings, tokens = _scratch(len(codes))
    classes = _classes(shape, _TABLE_SIZES[bisect(_TABLE_SIZES, codes.max())])
    # Real text repeats itself, and a table that stays in cache is several times faster.
    enough = 2 << len(codes).bit_length()
    for slots in (min(_CACHED_SLOTS, enough), enough):
        size, spelled = scan_kernel.scan(
            codes,
            classes,
            MAX_TOKEN_CHARS,
            np.zeros(slots, np.int32),
            np.empty(slots // 2, np.int32),
            spellings,
            tokens,
        )
        if size >= 0:
            break
    return Scanned(WordList(str(spellings[:spelled].data, "utf-32-le")), tokens[:size].copy())


@cache
def _classes(shape: Shape, size: int) -> Bytes:
    characters = str(np.arange(size, dtype=np.uint32).data, "utf-32-le", "surrogatepass")
    table = np.zeros(size, np.uint8)
    for bits, members in shape.classes:
        for run in regex.finditer(f"(?V1){members}+", characters):
            table[run.start() : run.end()] |= bits
    return table
